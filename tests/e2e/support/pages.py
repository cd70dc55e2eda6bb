"""The code blocks of the docs, and a shell to run them in."""

import os
import re
import subprocess
import sys
from pathlib import Path

from specstatus.sandbox.programs import fetch
from tests.e2e.support.space import ROOT


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def commands_with(text, page):
    [block] = [block for block in blocks(page, "sh") if text in block]
    return block


def run(script, folder, cluster):
    programs = [Path(sys.executable).parent, cluster.kubectl_path.parent, fetch("jq", ["jq"])]
    env = os.environ | {
        "PATH": os.pathsep.join(map(str, [*programs, os.environ["PATH"]])),
        "KUBECONFIG": str(cluster.kubeconfig.absolute()),
        "KUBECACHEDIR": str(folder / "cache"),
    }
    shell = ["bash", "-e", "-o", "pipefail", "-c", script]
    done = subprocess.run(shell, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, f"{script}\n{done.stdout}\n{done.stderr}"
    return done.stdout
