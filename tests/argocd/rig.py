"""Real Argo CD beside a sandbox, as three processes, and Applications that it syncs from git."""

import json
import os
import socket
import subprocess
from contextlib import suppress

from specstatus import Kind
from specstatus.sandbox import fetch, wait_for
from specstatus.sandbox.processes import free_ports

VERSION = "3.4.3"
NAMESPACE = "argocd"
APPLICATION = Kind("argoproj.io/v1alpha1", "Application", "applications")
PROJECT = Kind("argoproj.io/v1alpha1", "AppProject", "appprojects")
REFRESH = "argocd.argoproj.io/refresh"


def copy_for_loopback(program, folder):
    """No flag sets the address of the controller's metrics, so we change it in the program."""
    everywhere, loopback = b"0.0.0.0:%d", b"[::0:1]:%d"  # They must be of one length.
    code = program.read_bytes()
    assert code.count(everywhere) == 1
    copy = folder / program.name
    copy.write_bytes(code.replace(everywhere, loopback))
    copy.chmod(0o755)
    return copy


def start_argocd(sandbox):
    """The processes end with the sandbox."""
    # This one program holds every part of Argo CD.
    programs = fetch(f"argocd-{VERSION}", [f"argocd-cli=={VERSION}", "redis-server"])
    home = sandbox.folder / "argocd"
    home.mkdir()
    argocd = copy_for_loopback(programs / "argocd", home)
    install_settings(sandbox, home)
    redis, repo_server, repo_metrics, controller_metrics, unused = free_ports(5)

    def start(part, *flags):
        env = {
            "ARGOCD_BINARY_NAME": part,
            "ARGOCD_FAKE_IN_CLUSTER": "true",  # So "in-cluster" means the cluster in KUBECONFIG.
            "ARGOCD_GPG_ENABLED": "false",
            "ARGOCD_PLUGINSOCKFILEPATH": str(home),
            "HOME": str(home),
            "TMPDIR": str(home),
        }
        sandbox.spawn(part, [argocd, f"--redis=127.0.0.1:{redis}", *flags], env)

    flags = ["--bind", "127.0.0.1", "--port", str(redis), "--dir", home, "--save", ""]
    sandbox.spawn("redis", [programs / "redis-server", *flags])
    wait_for(lambda: is_listening(redis), "Redis to listen")
    start(
        "argocd-repo-server",
        "--address=127.0.0.1",
        f"--port={repo_server}",
        "--metrics-address=127.0.0.1",
        f"--metrics-port={repo_metrics}",
    )
    wait_for(lambda: is_listening(repo_server), "Argo CD's repo server to listen")
    start(
        "argocd-application-controller",
        f"--namespace={NAMESPACE}",
        f"--repo-server=127.0.0.1:{repo_server}",
        f"--commit-server=127.0.0.1:{unused}",
        f"--metrics-port={controller_metrics}",
    )


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


def install_settings(sandbox, folder):
    crds = folder / "crds.json"
    items = [crd_without_a_schema(kind) for kind in (APPLICATION, PROJECT)]
    crds.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    sandbox.install(crds)

    def create(plural, name, **body):
        metadata = {"name": name, "labels": {"app.kubernetes.io/part-of": "argocd"}}
        sandbox.api.create(
            f"/api/v1/namespaces/{NAMESPACE}/{plural}", {"metadata": metadata} | body
        )

    sandbox.api.create("/api/v1/namespaces", {"metadata": {"name": NAMESPACE}})
    create("configmaps", "argocd-cm")
    create("secrets", "argocd-secret", stringData={"server.secretkey": "only for this test"})
    everything = {
        "sourceRepos": ["*"],
        "destinations": [{"server": "*", "namespace": "*"}],
        "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
    }
    sandbox.api.create(PROJECT.path(NAMESPACE), manifest_of(PROJECT, "default", everything))


def crd_without_a_schema(kind):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.plural}.{kind.group}"},
        "spec": {
            "group": kind.group,
            "scope": "Namespaced",
            "names": {"kind": kind.name, "plural": kind.plural},
            "versions": [{"name": kind.version, "served": True, "storage": True, "schema": schema}],
        },
    }


def manifest_of(kind, name, spec):
    metadata = {"name": name}
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "spec": spec}


class Application:
    """A git repository that Argo CD syncs into the namespace `default`.

    Argo CD syncs each commit once and repairs nothing, so any difference stays visible.
    """

    def __init__(self, sandbox, name, repository):
        self.api = sandbox.api
        self.name = name
        self.path = APPLICATION.path(NAMESPACE, name)
        self.repository = repository
        self.git("init", "--initial-branch=main")

    def git(self, *arguments):
        author = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        command = ["git", *author, *arguments]
        return subprocess.check_output(command, cwd=self.repository, env=env, text=True).strip()

    def push(self, **files):
        """Commit each text as NAME.yaml, and wait until Argo CD has synced the commit."""
        for name, text in files.items():
            (self.repository / f"{name}.yaml").write_text(text)
        self.git("add", ".")
        self.git("commit", "--message=Change the manifests")
        commit = self.git("rev-parse", "HEAD")
        if self.api.find(self.path):
            self.compare()
        else:
            self.create()

        def is_applied(status):
            operation = status.get("operationState", {})
            revision = operation.get("syncResult", {}).get("revision")
            return (operation.get("phase"), revision) == ("Succeeded", commit)

        self.wait(is_applied, f"the sync of {commit}")
        # Its cache can lack a new CRD for a moment, and a CRD's events start no comparison.
        wait_for(lambda: self.compare() == "Synced", "Argo CD to see what it has applied")

    def create(self):
        spec = {
            "project": "default",
            "source": {"repoURL": self.repository.as_uri(), "path": ".", "targetRevision": "main"},
            "destination": {"name": "in-cluster", "namespace": "default"},
            "syncPolicy": {"automated": {}},
        }
        self.api.create(APPLICATION.path(NAMESPACE), manifest_of(APPLICATION, self.name, spec))

    def compare(self):
        """Make Argo CD compare git with the cluster now, and return its sync status."""
        self.api.merge(self.path, {"metadata": {"annotations": {REFRESH: "hard"}}})
        wait_for(
            lambda: REFRESH not in self.api.get(self.path)["metadata"].get("annotations", {}),
            "Argo CD to compare",
        )
        return self.status()["sync"]["status"]

    def status(self):
        return self.api.get(self.path).get("status", {})

    def wait_until(self, sync, health):
        """It asks for no refresh, so Argo CD must notice each change by itself."""
        self.wait(
            lambda status: (status["sync"]["status"], status["health"]["status"]) == (sync, health),
            f"{sync} and {health}",
        )

    def wait(self, check, what):
        try:
            wait_for(lambda: check(self.status()), what, timeout=90)
        except TimeoutError as error:
            raise AssertionError(f"{error}: {json.dumps(self.status(), indent=1)}") from None
