"""kubectl and a client, both tied to one kubeconfig."""

import json
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from specstatus.access import load_credentials
from specstatus.client import Client
from specstatus.errors import SandboxError


class Cluster:
    """kubectl and a client for a cluster of your own. A `Sandbox` is also a `Cluster`.

    Args:
        kubeconfig: The path of the kubeconfig. Its current context is used.
        kubectl_path: The path of the kubectl program.

    Attributes:
        api: A `Client` for this cluster.
        kubeconfig: The path of the kubeconfig. In a `Sandbox` it is the administrator's.
    """

    def __init__(self, kubeconfig: Path, kubectl_path: Path) -> None:
        self.kubeconfig = kubeconfig
        self.kubectl_path = kubectl_path
        self.api = Client(load_credentials(str(kubeconfig)))

    def kubectl(
        self,
        *arguments: str | Path,
        stdin: str | None = None,
        env: Mapping[str, str] | None = None,
        check: bool = True,
    ) -> subprocess.CompletedProcess[str]:
        """Run kubectl. The user's own kubeconfig, preferences and cache have no effect on it.

        `env` adds to its environment. With `check`, a failure raises SandboxError.
        """
        result = subprocess.run(
            [self.kubectl_path, *arguments],
            input=stdin or "",
            capture_output=True,
            encoding="utf-8",
            env={
                **{name: value for name, value in os.environ.items() if "KUBE" not in name},
                "KUBECONFIG": str(self.kubeconfig),
                "KUBECACHEDIR": str(self.kubeconfig.parent / "kubectl-cache"),
                "KUBERC": "off",
                "TMPDIR": str(self.kubeconfig.parent),
                **(env or {}),
            },
        )
        if check and result.returncode:
            command = " ".join(map(str, arguments))
            raise SandboxError(f"kubectl {command} failed: {result.stderr.strip()}")
        return result

    def service_account_token(self, namespace: str, name: str) -> str:
        """Return a new token for the ServiceAccount `name`, which must exist. It lasts one day."""
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"
        answer = self.api.create(path, {"spec": {"expirationSeconds": 24 * 3600}})
        return str(answer["status"]["token"])


def write_kubeconfig(path: Path, server: str, authority: Path, user: Mapping[str, object]) -> Path:
    cluster = {"server": server, "certificate-authority": str(authority)}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "sandbox",
        "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
        "clusters": [{"name": "sandbox", "cluster": cluster}],
        "users": [{"name": "sandbox", "user": user}],
    }
    path.write_text(json.dumps(config))
    return path
