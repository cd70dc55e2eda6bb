"""Where the sandbox's programs come from on each platform.

One server on loopback stands in for conda-forge and for the makers. Its names and layouts are those
of etcd's scripts/build-binary.sh and release.sh, Kubernetes' dl.k8s.io, controller-tools'
hack/envtest and kind's releases.
"""

import hashlib
import io
import json
import os
import tarfile
import zipfile

import pytest

from specstatus.sandbox import SandboxError, programs, releases
from tests.access.servers import Handler, serving

ETCD = "/etcd-io/etcd/releases/download/v3.6.4"
ENVTEST = "/kubernetes-sigs/controller-tools/releases/download/envtest-v1.34.0"
KIND = "/kubernetes-sigs/kind/releases/download/v0.31.0"
KUBECTL = "/release/v1.34.3/bin/linux/arm64/kubectl"
SERVERS = ("kube-apiserver", "kube-controller-manager")


def packed(files, compression):
    buffer = io.BytesIO()
    if compression == "zip":
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, text in files.items():
                archive.writestr(name, text)
    else:
        with tarfile.open(fileobj=buffer, mode=f"w:{compression}") as archive:
            for name, text in files.items():
                entry = tarfile.TarInfo(name)
                entry.size, entry.mode = len(text), 0o755
                archive.addfile(entry, io.BytesIO(text.encode()))
    return buffer.getvalue()


def makers_files():
    files, sums = {}, ""

    def publish(path, content, suffix, line="{}", algorithm="sha256"):
        files[path] = content
        files[path + suffix] = line.format(hashlib.new(algorithm, content).hexdigest()).encode()

    for system in ("darwin", "linux"):
        for machine in ("amd64", "arm64"):
            target = f"{system}-{machine}"
            stem = f"etcd-v3.6.4-{target}"
            name = f"{stem}.tar.gz" if system == "linux" else f"{stem}.zip"
            content = packed({f"{stem}/etcd": target}, name.rpartition(".")[2])
            files[f"{ETCD}/{name}"] = content
            sums += f"{hashlib.sha256(content).hexdigest()}  {name}\n"
            for program in ("kubectl", *(SERVERS if system == "linux" else ())):
                path = f"/release/v1.34.3/bin/{system}/{machine}/{program}"
                publish(path, target.encode(), ".sha256")
            name = f"envtest-v1.34.0-{target}.tar.gz"
            content = packed({"controller-tools/envtest/kube-apiserver": target}, "gz")
            publish(f"{ENVTEST}/{name}", content, ".sha512", f"{{}}  /{name}\n", "sha512")
            publish(
                f"{KIND}/kind-{target}", target.encode(), ".sha256sum", f"{{}}  kind-{target}\n"
            )
    return files | {f"{ETCD}/SHA256SUMS": sums.encode()}


def channel_files(platform, packages):
    files, index = {"/conda/noarch/repodata.json": b"{}"}, {}
    for name, contents in packages.items():
        about = {"name": name, "version": "1.34.3", "build": "0", "build_number": 0, "depends": []}
        about["subdir"] = platform
        paths = [{"_path": f"bin/{program}", "path_type": "hardlink"} for program in contents]
        members = {path["_path"]: "conda" for path in paths}
        members["info/index.json"] = json.dumps(about)
        members["info/paths.json"] = json.dumps({"paths_version": 1, "paths": paths})
        files[f"/conda/{platform}/{name}-1.34.3-0.tar.bz2"] = packed(members, "bz2")
        index[f"{name}-1.34.3-0.tar.bz2"] = about
    return files | {f"/conda/{platform}/repodata.json": json.dumps({"packages": index}).encode()}


class Files(Handler):
    def do_GET(self):
        self.server.seen.append(self.path)
        if self.path == self.server.broken:
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 99\r\n\r\nlinux")
        elif self.path in self.server.files:
            self.reply(200, self.server.files[self.path])
        else:
            self.reply(404)

    do_HEAD = do_GET


@pytest.fixture
def on(monkeypatch, tmp_path):
    """Pretend to be on a platform for which conda-forge has these packages."""
    with serving(Files) as server:
        monkeypatch.delenv("SPECSTATUS_BINARIES", raising=False)
        monkeypatch.setenv("SPECSTATUS_KUBERNETES", "1.34.3")
        monkeypatch.setattr(programs, "_cache", lambda: tmp_path)
        monkeypatch.setattr(programs, "_CHANNEL", f"{server.url}/conda")
        monkeypatch.setattr(releases, "_GITHUB", server.url)
        monkeypatch.setattr(releases, "_KUBERNETES", server.url)

        def pretend(platform, packages=None):
            monkeypatch.setattr(programs, "_platform", lambda: platform)
            server.files = makers_files() | channel_files(platform, packages or {})
            server.broken = None
            return server

        yield pretend


def runnable(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if os.access(path, os.X_OK)}


def test_linux_on_arm_gets_all_from_the_makers_and_only_once(on):
    server = on("linux-aarch64")
    folder = programs.control_plane_programs()
    assert runnable(folder) == dict.fromkeys(("etcd", "kubectl", *SERVERS), "linux-arm64")
    server.seen.clear()
    assert programs.control_plane_programs() == folder
    assert not server.seen


def test_apple_silicon_gets_only_what_conda_forge_lacks(on):
    on("osx-arm64", {"kubernetes-server": SERVERS, "kubernetes-client": ["kubectl"]})
    from_conda = dict.fromkeys(("kubectl", *SERVERS), "conda")
    assert runnable(programs.control_plane_programs()) == from_conda | {"etcd": "darwin-arm64"}


def test_an_intel_mac_gets_all_but_the_controllers_and_is_told(on):
    on("osx-64")
    with pytest.raises(SandboxError, match=r"kube-controller-manager .* osx-64.*controllers=False"):
        programs.control_plane_programs()
    folder = programs.control_plane_programs(controllers=False)
    assert runnable(folder) == dict.fromkeys(("etcd", "kubectl", "kube-apiserver"), "darwin-amd64")


def test_kind_needs_no_control_plane(on):
    server = on("osx-64")
    assert runnable(programs.fetch("kind", ["kubernetes-kind==0.31.0"])) == {"kind": "darwin-amd64"}
    assert not [path for path in server.seen if "etcd" in path or "envtest" in path]


@pytest.mark.parametrize(
    ("fault", "says"),
    [
        ("a wrong checksum", "kubectl does not match its published checksum"),
        ("no checksum", "SHA256SUMS has no checksum for"),
        ("a broken transfer", "Cannot fetch .*kubectl .*IncompleteRead"),
        ("no such version", "Cannot fetch .*v1.0.99.*404"),
        ("another platform", "no build of etcd.* for linux-s390x. Or set SPECSTATUS_BINARIES"),
    ],
)
def test_a_fault_is_named_and_leaves_no_half_cache(on, tmp_path, fault, says):
    server = on("linux-s390x" if fault == "another platform" else "linux-aarch64")
    if fault == "a wrong checksum":
        server.files[KUBECTL] = b"changed"
    elif fault == "no checksum":
        server.files[f"{ETCD}/SHA256SUMS"] = b"00  another.zip\n"
    elif fault == "a broken transfer":
        server.broken = KUBECTL
    with pytest.raises(SandboxError, match=says):
        programs.control_plane_programs("1.0.99" if fault == "no such version" else None)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("version", ["1.30", "latest", "../1.30.3"])
def test_a_version_must_be_full(on, version):
    with pytest.raises(SandboxError, match="full Kubernetes version"):
        programs.control_plane_programs(version)
