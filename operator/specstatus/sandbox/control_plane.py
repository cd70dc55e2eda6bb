"""Starts and stops etcd, kube-apiserver and kube-controller-manager."""

import json
import os
import secrets
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Self

from specstatus.errors import ApiError, SandboxError
from specstatus.resources import Kind
from specstatus.sandbox.audit import AuditLog, policy
from specstatus.sandbox.cluster import Cluster, write_kubeconfig
from specstatus.sandbox.node import Node
from specstatus.sandbox.processes import Workspace, free_ports
from specstatus.sandbox.programs import control_plane_programs, kubernetes_version
from specstatus.sandbox.wait import wait_for

CONTROLLERS = (
    "clusterrole-aggregation",
    "cronjob",
    "daemonset",
    "deployment",
    "disruption",
    "garbagecollector",
    "horizontalpodautoscaling",
    "job",
    "namespace",
    "pvc-protection",
    "replicaset",
    "resourcequota",
    "serviceaccount",
    "statefulset",
    "ttl-after-finished",
)


class Sandbox(Cluster):
    """A real etcd, API server and controller manager on loopback, with a simulated node.

    It starts when you construct it. It stops at `close`, or at the end of a `with` block. It also
    has `api`, `kubeconfig` and `kubectl`, like every `Cluster`.

    Args:
        controllers: With False, only etcd and the API server run. Then a Deployment gets no pods,
            and no garbage is collected.
        version: A Kubernetes version, such as "1.30.3". The default is the one in
            `SPECSTATUS_KUBERNETES`, or else the pinned one.

    Attributes:
        node: The `Node`, with which a test decides what becomes of pods.
        audit: The `AuditLog` of the requests that the server has seen.
        server: The URL of the API server.
        programs: The folder that holds kubectl and the servers.
        folder: A temporary folder, which `close` removes.

    Raises:
        SandboxError: If the programs cannot be fetched or started, and always on Windows.
    """

    audit: AuditLog

    def __init__(self, *, controllers: bool = True, version: str | None = None) -> None:
        if sys.platform == "win32":
            raise SandboxError(
                "The sandbox needs Linux or macOS, so use WSL. "
                "specstatus lint, probe and audit work on Windows."
            )
        if not all(map(find_spec, ("platformdirs", "pooch", "rattler", "trustme"))):
            raise SandboxError("The sandbox needs its extra: pip install '.[sandbox]' in a clone.")
        self.programs = control_plane_programs(version, controllers=controllers)
        self._controllers = controllers
        self._running: dict[str, subprocess.Popen[bytes]] = {}
        with ExitStack() as cleanup:
            self._workspace = Workspace()
            cleanup.callback(self._workspace.close)
            self.folder = self._workspace.folder
            self.authority = self.folder / "ca.pem"
            self.certificate = self.folder / "server.pem"  # with its key
            self.audit = AuditLog(self.folder / "audit.jsonl")
            self.port, self._etcd_port, peer_port = free_ports(3)
            self.server = f"https://127.0.0.1:{self.port}"
            super().__init__(self._write_secrets(), self.programs / "kubectl")
            self._start_etcd(peer_port)
            self.start_api_server()
            if version or os.environ.get("SPECSTATUS_KUBERNETES"):
                self._check_version(kubernetes_version(version))
            self.node = Node(self.api)
            cleanup.callback(self.node.stop)
            if controllers:
                self.node.start()
            self._cleanup = cleanup.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End every process, also those from `spawn`, and remove every file."""
        self._cleanup.close()

    def install(self, *manifests: str | Path) -> None:
        """Apply files or folders, and wait for their CRDs. A refusal raises SandboxError."""
        applied = self.kubectl("apply", "-o=name", *(f"--filename={path}" for path in manifests))
        if crds := [name for name in applied.stdout.split() if name.startswith("customresource")]:
            self.kubectl("wait", "--for=jsonpath={.status.acceptedNames.kind}", *crds)
            self.kubectl("wait", "--for=condition=Established", *crds)
            self._restart_controllers()  # The collector would find a new kind only after 30 s.

    def kubeconfig_for(self, namespace: str, service_account: str) -> Path:
        """Write a kubeconfig with the permissions of one ServiceAccount, and return its path.

        The account must exist. Run your operator with it, to test that its RBAC rules are enough.
        """
        user = {"token": self.service_account_token(namespace, service_account)}
        path = self.folder / f"{namespace}.{service_account}.kubeconfig"
        return write_kubeconfig(path, self.server, self.authority, user)

    def spawn(
        self, name: str, command: Sequence[str | Path], env: Mapping[str, str] | None = None
    ) -> subprocess.Popen[bytes]:
        """Start a process that ends with the sandbox, and return it.

        `name` is for `output`. `env` adds to its environment, in which `KUBECONFIG` is the
        administrator's unless you set it.
        """
        env = {"KUBECONFIG": str(self.kubeconfig), **(env or {})}
        return self._workspace.spawn(name, command, env)

    def output(self, name: str) -> str:
        """Return all that the processes with this `name` from `spawn` have printed."""
        return self._workspace.log(name).read_text(errors="replace")

    def audit_bodies_of(self, kind: Kind) -> None:
        """Make `audit` keep the bodies of writes to this kind, and to no other kind.

        This restarts the API server.
        """
        (self.folder / "audit-policy.json").write_text(json.dumps(policy(kind)))
        self.kill_api_server()  # It reads the policy only when it starts.
        self.start_api_server()

    def kill_api_server(self) -> None:
        """Begin an outage. The stored objects stay."""
        self._kill("kube-apiserver")

    def start_api_server(self) -> None:
        """End an outage. This returns when the server is ready, at the same address."""
        self._start(
            "kube-apiserver",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self.port}",
            f"--tls-cert-file={self.certificate}",
            f"--tls-private-key-file={self.certificate}",
            f"--etcd-servers=https://127.0.0.1:{self._etcd_port}",
            f"--etcd-cafile={self.authority}",
            f"--etcd-certfile={self.certificate}",
            f"--etcd-keyfile={self.certificate}",
            f"--token-auth-file={self.folder / 'tokens.csv'}",
            f"--client-ca-file={self.authority}",
            "--authorization-mode=RBAC",
            "--allow-privileged=true",  # As most clusters do. No pod really runs here.
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={self.folder / 'accounts.key'}",
            f"--service-account-signing-key-file={self.folder / 'accounts.key'}",
            "--service-cluster-ip-range=10.96.0.0/24",
            f"--audit-policy-file={self.folder / 'audit-policy.json'}",
            f"--audit-log-path={self.folder / 'audit.jsonl'}",
            "--audit-log-maxsize=10000",
        )
        wait_for(self._api_server_is_ready, "kube-apiserver to be ready", timeout=120)
        self._restart_controllers()  # After an outage they would back off for up to 30 s.

    def _check_version(self, wanted: str) -> None:
        """SPECSTATUS_BINARIES may hold any version, and a test of the wrong one would mislead."""
        running = self.api.get("/version")["gitVersion"]
        if not running.startswith(f"v{wanted.rpartition('.')[0]}."):
            raise SandboxError(f"{self.programs} holds Kubernetes {running}, not {wanted}.")

    def _api_server_is_ready(self) -> bool:
        for name in ("etcd", "kube-apiserver"):
            if self._running[name].poll() is not None:
                raise SandboxError(f"{name} exited: {self.output(name)[-1000:].strip()}")
        try:
            self.api.get("/api/v1/namespaces/default")
        except ApiError:
            return False
        return self.kubectl("get", "--raw=/readyz", check=False).returncode == 0

    def _start_etcd(self, peer_port: int) -> None:
        clients, peers = (f"https://127.0.0.1:{port}" for port in (self._etcd_port, peer_port))
        tls = (
            f"cert-file={self.certificate}",
            f"key-file={self.certificate}",
            f"trusted-ca-file={self.authority}",
            "client-cert-auth",
        )
        self._start(
            "etcd",
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
            *(f"--{side}{flag}" for side in ("", "peer-") for flag in tls),
            "--unsafe-no-fsync",  # The data is thrown away.
        )

    def _restart_controllers(self) -> None:
        if not self._controllers:
            return
        self._kill("kube-controller-manager")
        self._start(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={','.join(CONTROLLERS)}",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=500",
            "--kube-api-burst=1000",
            "--horizontal-pod-autoscaler-sync-period=2s",
        )

    def _start(self, name: str, *flags: str) -> None:
        self._running[name] = self.spawn(name, [self.programs / name, *flags])

    def _kill(self, name: str) -> None:
        if process := self._running.pop(name, None):
            process.kill()
            process.wait()

    def _write_secrets(self) -> Path:
        import trustme

        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.authority)
        authority.private_key_pem.write_to_path(self.folder / "ca.key")
        leaf = authority.issue_cert("127.0.0.1")
        leaf.private_key_and_cert_chain_pem.write_to_path(self.certificate)
        trustme.CA().private_key_pem.write_to_path(self.folder / "accounts.key")
        token = secrets.token_hex(16)
        (self.folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        (self.folder / "audit-policy.json").write_text(json.dumps(policy()))
        path = self.folder / "admin.kubeconfig"
        return write_kubeconfig(path, self.server, self.authority, {"token": token})
