"""Programs from their makers' own releases, for where conda-forge has no build."""

import sys
from dataclasses import dataclass
from pathlib import Path

from specstatus.errors import SandboxError

ETCD_VERSION = "3.6.4"
_GITHUB = "https://github.com"
_KUBERNETES = "https://dl.k8s.io"
# conda's name of a platform, and Go's.
_PLATFORMS = {
    "linux-64": ("linux", "amd64"),
    "linux-aarch64": ("linux", "arm64"),
    "osx-64": ("darwin", "amd64"),
    "osx-arm64": ("darwin", "arm64"),
}


@dataclass(frozen=True)
class Release:
    program: str
    url: str
    checksums: str  # A URL. Its text is one hash, or lines of a hash and a file name.
    member: str | None = None  # Where the program is, if `url` is an archive.
    algorithm: str = "sha256"


def releases_for(package: str, platform: str) -> list[Release]:
    """The releases that replace a conda-forge package, such as kubernetes-client==1.34.3."""
    if platform not in _PLATFORMS:
        return []
    system, machine = _PLATFORMS[platform]
    name, _, version = package.partition("==")

    def kubernetes(program: str) -> Release:
        url = f"{_KUBERNETES}/release/v{version}/bin/{system}/{machine}/{program}"
        return Release(program, url, f"{url}.sha256")

    if name.startswith("etcd>"):
        folder = f"{_GITHUB}/etcd-io/etcd/releases/download/v{ETCD_VERSION}"
        stem = f"etcd-v{ETCD_VERSION}-{system}-{machine}"
        archive = f"{stem}.tar.gz" if system == "linux" else f"{stem}.zip"
        return [Release("etcd", f"{folder}/{archive}", f"{folder}/SHA256SUMS", f"{stem}/etcd")]
    if name == "kubernetes-client":
        return [kubernetes("kubectl")]
    if name == "kubernetes-server" and system == "linux":
        return [kubernetes("kube-apiserver"), kubernetes("kube-controller-manager")]
    if name == "kubernetes-server":
        # Kubernetes releases no server for macOS. Its envtest has one, for a few patch versions.
        tag = f"envtest-v{version.rpartition('.')[0]}.0"
        folder = f"{_GITHUB}/kubernetes-sigs/controller-tools/releases/download/{tag}"
        url, member = f"{folder}/{tag}-{system}-{machine}.tar.gz", "controller-tools/envtest"
        return [
            Release("kube-apiserver", url, f"{url}.sha512", f"{member}/kube-apiserver", "sha512")
        ]
    if name == "kubernetes-kind":
        url = f"{_GITHUB}/kubernetes-sigs/kind/releases/download/v{version}/kind-{system}-{machine}"
        return [Release("kind", url, f"{url}.sha256sum")]
    return []


def download(release: Release, scratch: Path, folder: Path) -> None:
    """Put the program into `folder`, if it matches its published checksum."""
    import pooch

    print(f"Fetching {release.url}", file=sys.stderr)
    pooch.get_logger().setLevel("WARNING")
    try:
        listed = Path(pooch.retrieve(release.checksums, None, path=scratch)).read_bytes()
        checksum = f"{release.algorithm}:{_find_checksum(listed.decode('latin-1'), release)}"
        archive = pooch.Unzip if release.url.endswith(".zip") else pooch.Untar
        unpack = archive([release.member]) if release.member else None
        files = pooch.retrieve(release.url, checksum, path=scratch, processor=unpack)
    except OSError as error:
        raise SandboxError(f"Cannot fetch {release.url} ({error}).") from error
    except ValueError as error:
        raise SandboxError(f"{release.url} does not match its published checksum.") from error
    if not files:
        raise SandboxError(f"{release.url} has no {release.member}.")
    Path(files[0] if unpack else files).rename(folder / release.program).chmod(0o755)


def _find_checksum(text: str, release: Release) -> str:
    for words in map(str.split, text.splitlines()):
        if len(words) == 1 or (words and release.url.endswith(f"/{words[-1].lstrip('*./')}")):
            return words[0]
    raise SandboxError(f"{release.checksums} has no checksum for {release.url}.")
