"""`make e2e-kind`: e2e tests on a kind cluster of its own, with the real image.

Arguments go to pytest. tests/e2e/conftest.py says which tests run here.
"""

import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from specstatus.sandbox import SandboxError
from specstatus.sandbox.programs import fetch, kubernetes_version

ROOT = Path(__file__).parent.parent
LOGS = ROOT / "build/kind-logs"
IMAGE = "registry.invalid/foo-operator:dev"
KIND_VERSION = "0.31.0"


def run(failure, *command):
    if subprocess.run(command, cwd=ROOT).returncode:
        raise SandboxError(failure)


def kind_program():
    return fetch(f"kind-{KIND_VERSION}", [f"kubernetes-kind=={KIND_VERSION}"]) / "kind"


def build_options():
    # A base image of one's own often comes with a package mirror that only the host can reach.
    base = os.environ.get("BASE_IMAGE")
    return ["--network=host", f"--build-arg=BASE_IMAGE={base}"] if base else []


def build_image():
    if not shutil.which("docker"):
        raise SandboxError("Docker is not installed. `make test` runs without it.")
    if subprocess.run(["docker", "info"], capture_output=True).returncode:
        raise SandboxError("Docker does not answer. Start it, and check that `docker info` works.")
    failure = "The image did not build. Docker's output above has the cause."
    run(failure, "docker", "build", *build_options(), "--tag", IMAGE, ".")


def run_suite(kind, name, kubeconfig):
    node = os.environ.get("KIND_NODE_IMAGE") or f"kindest/node:v{kubernetes_version()}"
    create = ["create", "cluster", name, f"--image={node}", "--wait=180s"]
    run("kind could not create the cluster.", kind, *create, f"--kubeconfig={kubeconfig}")
    try:
        run("kind could not load the image.", kind, "load", "docker-image", name, IMAGE)
        pytest = [sys.executable, "-m", "pytest", *(sys.argv[1:] or ["tests/e2e"])]
        run("The e2e suite failed.", *pytest, f"--kind-kubeconfig={kubeconfig}")
    except SandboxError as error:
        shutil.rmtree(LOGS, ignore_errors=True)
        subprocess.run([kind, "export", "logs", name, LOGS])
        raise SandboxError(f"{error} The cluster's logs are in {LOGS}.") from error


def main():
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    build_image()
    kind = kind_program()
    name = f"--name=foo-e2e-{secrets.token_hex(3)}"
    with tempfile.TemporaryDirectory() as folder:
        kubeconfig = Path(folder) / "kubeconfig"
        try:
            run_suite(kind, name, kubeconfig)
        finally:
            subprocess.run([kind, "delete", "cluster", name, f"--kubeconfig={kubeconfig}"])


if __name__ == "__main__":
    try:
        main()
    except SandboxError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
