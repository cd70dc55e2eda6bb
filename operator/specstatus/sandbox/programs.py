"""Brings etcd and the Kubernetes programs from conda-forge into the user's cache."""

import asyncio
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

KUBERNETES_VERSION = "1.34.3"
_CONTROL_PLANE = ("etcd", "kube-apiserver", "kube-controller-manager", "kubectl")


class SandboxError(Exception):
    """The sandbox cannot do its job; the message says why."""


def control_plane_programs() -> Path:
    """The folder that holds etcd, kube-apiserver, kube-controller-manager and kubectl."""
    if given := os.environ.get("SPECSTATUS_BINARIES"):
        folder = Path(given).expanduser().absolute()
        if missing := [name for name in _CONTROL_PLANE if not os.access(folder / name, os.X_OK)]:
            raise SandboxError(
                f"SPECSTATUS_BINARIES is {folder}, which lacks {', '.join(missing)}."
            )
        return folder
    packages = [f"kubernetes-{part}=={KUBERNETES_VERSION}" for part in ("server", "client")]
    try:
        return fetch(f"kubernetes-{KUBERNETES_VERSION}", ["etcd>=3.4.16", *packages])
    except SandboxError as error:
        raise SandboxError(
            f"{error} Or set SPECSTATUS_BINARIES to a folder with {', '.join(_CONTROL_PLANE)}."
        ) from error


def fetch(name: str, packages: Sequence[str]) -> Path:
    """Install conda-forge packages once, and return the folder of their programs."""
    from platformdirs import user_cache_path

    prefix = user_cache_path("specstatus", ensure_exists=True) / name
    if not prefix.exists():
        print(f"Fetching {name} from conda-forge into {prefix}", file=sys.stderr)
        # Built aside and renamed, so that neither Ctrl-C nor a second run sees half of it.
        with tempfile.TemporaryDirectory(dir=prefix.parent) as scratch:
            asyncio.run(_install(packages, Path(scratch)))
            try:
                (Path(scratch) / "prefix").rename(prefix)
            except OSError:
                if not prefix.exists():
                    raise
    return prefix / "bin"


async def _install(packages: Sequence[str], scratch: Path) -> None:
    import rattler
    from rattler.exceptions import SolverError

    target = rattler.Subdir.current()
    try:
        records = await rattler.solve(
            ["conda-forge"],
            packages,
            gateway=rattler.Gateway(cache_dir=scratch / "index"),
            platforms=[target, "noarch"],
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records, scratch / "prefix", cache_dir=scratch / "packages", show_progress=True
        )
    except SolverError as error:
        raise SandboxError(
            f"conda-forge has no build of {', '.join(packages)} for {target}."
        ) from error
    # rattler's network and disk errors share no base class.
    except Exception as error:
        cause = " ".join(str(error).split())
        raise SandboxError(f"Cannot fetch from conda-forge ({cause}). Try again.") from error
