"""`--run`: a sandbox with the user's operator in it."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from specstatus.check.options import say
from specstatus.check.probe.target import ProbeError
from specstatus.errors import ApiError
from specstatus.sandbox import Sandbox, SandboxError

# With these, some client or other would go to the user's cluster in spite of KUBECONFIG.
_CLUSTER_VARIABLES = ("KUBERNETES_SERVICE_", "KUBERNETES_PORT", "KUBERNETES_MASTER", "HELM_KUBE")
_LINES_SHOWN = 20


@contextmanager
def operator_in_sandbox(
    command: str, manifests: Sequence[str], namespace: str
) -> Iterator[tuple[str, Callable[[], str | None]]]:
    """Yields the sandbox's kubeconfig, and a function that says if the operator has exited."""
    for name in [name for name in os.environ if name.startswith(_CLUSTER_VARIABLES)]:
        del os.environ[name]
    say("Starting a sandbox")
    try:
        with Sandbox() as sandbox:
            if not sandbox.api.find(f"/api/v1/namespaces/{namespace}"):
                sandbox.api.create("/api/v1/namespaces", {"metadata": {"name": namespace}})
            if manifests:
                sandbox.install(*(Path(path).absolute() for path in manifests))
            say(f"Running {command}")
            # So that `kopf` is found beside `specstatus`, in a venv that is not activated.
            path = os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])
            environment = {"PATH": path, "PYTHONUNBUFFERED": "1"}
            process = sandbox.spawn("operator", ["/bin/sh", "-c", command], environment)

            def failure() -> str | None:
                code = process.poll()
                return None if code is None else f"The operator exited with code {code}."

            try:
                yield str(sandbox.kubeconfig), failure
                if reason := failure():
                    raise ProbeError(reason)
            except (ProbeError, ApiError) as error:
                if lines := sandbox.output("operator").splitlines():
                    say("The end of the operator's output:")
                for line in lines[-_LINES_SHOWN:]:
                    say(f"  {line}")
                raise ProbeError(failure() or str(error)) from error
    except (SandboxError, TimeoutError) as error:
        raise ProbeError(str(error)) from error
