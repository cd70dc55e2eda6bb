"""`make manifests`: renders deploy/install.yaml."""

import subprocess
from pathlib import Path

from specstatus.sandbox.programs import control_plane_programs

ROOT = Path(__file__).parent.parent
INSTALL = ROOT / "deploy/install.yaml"


def kustomize(folder):
    command = [control_plane_programs(controllers=False) / "kubectl", "kustomize", folder]
    return subprocess.check_output(command, encoding="utf-8")


def render():
    return "# Rendered from deploy/ by `make manifests`. Do not edit.\n" + kustomize(INSTALL.parent)


if __name__ == "__main__":
    INSTALL.write_text(render(), encoding="utf-8")
