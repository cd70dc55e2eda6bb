"""Brings etcd and the Kubernetes programs into the user's cache, from conda-forge if it can."""

import asyncio
import os
import re
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from specstatus.errors import SandboxError
from specstatus.sandbox.releases import download, releases_for

KUBERNETES_VERSION = "1.34.3"
_CHANNEL = "conda-forge"
_MANAGER = "kube-controller-manager"


def kubernetes_version(version: str | None = None) -> str:
    """The given version, else the one in SPECSTATUS_KUBERNETES, else the default."""
    version = version or os.environ.get("SPECSTATUS_KUBERNETES") or KUBERNETES_VERSION
    if not re.fullmatch(r"v?[0-9]+\.[0-9]+\.[0-9]+", version):
        raise SandboxError(
            f"Give a full Kubernetes version, such as {KUBERNETES_VERSION}, not {version!r}."
        )
    return version.removeprefix("v")


def control_plane_programs(version: str | None = None, *, controllers: bool = True) -> Path:
    """The folder that holds etcd, kube-apiserver, kubectl and, if needed, the controllers."""
    needed = ["etcd", "kube-apiserver", *([_MANAGER] if controllers else []), "kubectl"]
    advice = f"set SPECSTATUS_BINARIES to a folder with {', '.join(needed)}."
    if folder := _given_folder():
        lack = f"SPECSTATUS_BINARIES is {folder}, which lacks"
    else:
        version = kubernetes_version(version)
        packages = [f"kubernetes-{part}=={version}" for part in ("server", "client")]
        try:
            folder = fetch(f"kubernetes-{version}", ["etcd>=3.4.16", *packages])
        except SandboxError as error:
            raise SandboxError(f"{error} Or {advice}") from error
        lack = f"{folder} lacks"
    missing = [name for name in needed if not os.access(folder / name, os.X_OK)]
    if missing == [_MANAGER]:
        cause = f"{lack} {_MANAGER}"
        if not _given_folder():
            cause = f"Nobody publishes {_MANAGER} {version} for {_platform()}"
        raise SandboxError(
            f"{cause}. Sandbox(controllers=False) works without it, as do the operator and the "
            f"checkers on any cluster. For the demo and the controllers, {advice}"
        )
    if missing:
        raise SandboxError(f"{lack} {', '.join(missing)}.")
    return folder


def fetch(name: str, packages: Sequence[str], *, cache: Path | None = None) -> Path:
    """Install programs from conda-forge, such as a database for your tests.

    Args:
        name: The folder in the cache. If it exists, nothing is installed, so use a new name when
            you change `packages`.
        packages: As conda takes them, such as `["postgresql=17"]`.
        cache: The default is the user's cache folder for specstatus.

    Returns:
        The folder that holds the programs.

    Raises:
        SandboxError: If the download fails, or a package has no build for this platform.
    """
    prefix = (cache or _cache()) / name
    if not prefix.exists():
        prefix.parent.mkdir(parents=True, exist_ok=True)
        print(f"Fetching {name} into {prefix}", file=sys.stderr)
        # We build it elsewhere and then rename it, so that no run finds a half-built folder.
        with tempfile.TemporaryDirectory(dir=prefix.parent) as temporary:
            scratch = Path(temporary)
            (programs := scratch / "prefix/bin").mkdir(parents=True)
            for package in asyncio.run(_install(packages, scratch, prefix)):
                if not (releases := releases_for(package, _platform())):
                    raise SandboxError(f"conda-forge has no build of {package} for {_platform()}.")
                for release in releases:
                    download(release, scratch / "downloads", programs)
            try:
                programs.parent.rename(prefix)
            except OSError:
                if not prefix.exists():
                    raise
    return prefix / "bin"


async def _install(packages: Sequence[str], scratch: Path, destination: Path) -> list[str]:
    """Install what conda-forge has for this platform, and return the other packages."""
    import rattler
    from rattler.exceptions import SolverError

    gateway = rattler.Gateway(cache_dir=scratch / "index")
    found: list[str] = []
    records = []
    try:
        for package in packages:
            with suppress(SolverError):
                records = await rattler.solve(
                    [_CHANNEL],
                    [*found, package],
                    gateway=gateway,
                    platforms=[rattler.Subdir(_platform()), "noarch"],
                    virtual_packages=rattler.VirtualPackage.detect(),
                )
                found.append(package)
        await rattler.install(
            records,
            scratch / "prefix",
            cache_dir=scratch / "packages",
            show_progress=True,
            alternative_target_prefix=destination,  # Some programs have their paths built in.
        )
    # rattler's network and disk errors share no base class.
    except Exception as error:
        cause = " ".join(str(error).split())
        raise SandboxError(f"Cannot fetch from conda-forge ({cause}). Try again.") from error
    return [package for package in packages if package not in found]


def _given_folder() -> Path | None:
    given = os.environ.get("SPECSTATUS_BINARIES")
    return Path(given).expanduser().absolute() if given else None


def _cache() -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("specstatus", ensure_exists=True)


def _platform() -> str:
    import rattler

    return str(rattler.Subdir.current())
