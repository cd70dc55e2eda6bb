"""`--run`: a sandbox with the user's operator in it."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import Popen
from typing import TYPE_CHECKING
from urllib.parse import parse_qs, urlsplit

from specstatus.check.options import say
from specstatus.check.probe.target import ProbeError, Target, find_target
from specstatus.check.rules.dropped_writes import Write
from specstatus.errors import ApiError, SandboxError
from specstatus.resources import Json

if TYPE_CHECKING:
    from specstatus.sandbox import Sandbox

# With these, some client or other would go to the user's cluster in spite of KUBECONFIG.
_CLUSTER_VARIABLES = ("KUBERNETES_SERVICE_", "KUBERNETES_PORT", "KUBERNETES_MASTER", "HELM_KUBE")
_LINES_SHOWN = 20


@dataclass(frozen=True)
class LocalOperator:
    sandbox: "Sandbox"
    process: Popen[bytes]

    def failure(self) -> str | None:
        code = self.process.poll()
        return None if code is None else f"The operator exited with code {code}."

    def writes_to(self, target: Target) -> list[Write]:
        """Each write to this object or to its status that the server accepted, oldest first."""
        writes = []
        for request in sorted(self.sandbox.audit.requests(), key=lambda one: one.received):
            query = parse_qs(urlsplit(request.uri).query)
            is_ours = (request.namespace or None, request.name) == (target.namespace, target.name)
            if is_ours and request.response and request.code < 300 and "dryRun" not in query:
                writes.append(
                    Write(
                        client=request.agent or "A client with no User-Agent",
                        manager=query.get("fieldManager", [""])[0],
                        is_to_status=request.resource.endswith("/status"),
                        sent=request.body or {},
                        stored=request.response,
                    )
                )
        return writes

    @property
    def has_unlogged_writes(self) -> bool:
        """The server cannot log a body that is not JSON, as that of an apply in YAML."""
        return "Error in audit plugin" in self.sandbox.output("kube-apiserver")


@contextmanager
def operator_in_sandbox(
    command: str, manifests: Sequence[str], sample: Json, namespace: str
) -> Iterator[LocalOperator]:
    from specstatus.sandbox import Sandbox  # It is an extra, and does not run on Windows.

    for name in [name for name in os.environ if name.startswith(_CLUSTER_VARIABLES)]:
        del os.environ[name]
    say("Starting a sandbox")
    try:
        with Sandbox() as sandbox:
            if not sandbox.api.find(f"/api/v1/namespaces/{namespace}"):
                sandbox.api.create("/api/v1/namespaces", {"metadata": {"name": namespace}})
            if manifests:
                sandbox.install(*(Path(path).absolute() for path in manifests))
            sandbox.audit_bodies_of(find_target(sandbox.api, sample, namespace).kind)
            say(f"Running {command}")
            # So that `kopf` is found beside `specstatus`, in a venv that is not activated.
            path = os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])
            environment = {"PATH": path, "PYTHONUNBUFFERED": "1"}
            process = sandbox.spawn("operator", ["/bin/sh", "-c", command], environment)
            operator = LocalOperator(sandbox, process)
            try:
                yield operator
                if reason := operator.failure():
                    raise ProbeError(reason)
            except (ProbeError, ApiError) as error:
                if lines := sandbox.output("operator").splitlines():
                    say("The end of the operator's output:")
                for line in lines[-_LINES_SHOWN:]:
                    say(f"  {line}")
                raise ProbeError(operator.failure() or str(error)) from error
    except (SandboxError, TimeoutError) as error:
        raise ProbeError(str(error)) from error
