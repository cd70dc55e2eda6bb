"""Run with pytest in this folder. The `sandbox` fixture is a real API server."""

import base64
import signal
import subprocess
import sys
from pathlib import Path
from uuid import uuid4

import pytest

from specstatus.sandbox import wait_for

HERE = Path(__file__).parent
OPERATOR = [sys.executable, HERE / "replicator_operator.py"]
SPECSTATUS = Path(sys.executable).with_name("specstatus")
REPLICATIONS = "/apis/example.com/v1/replications"
NAMESPACES = "/api/v1/namespaces"
pytest_plugins = ["specstatus.sandbox.fixtures"]


@pytest.fixture(scope="module")
def manifests(sandbox, tmp_path_factory):
    folder = tmp_path_factory.mktemp("manifests")
    for word in ("crd", "rbac"):
        (folder / f"{word}.yaml").write_bytes(subprocess.check_output([*OPERATOR, word]))
    sandbox.install(folder)
    return folder


@pytest.fixture(scope="module", autouse=True)
def operator(sandbox, manifests):
    """Runs it with the permissions that it prints, and no others."""
    kubeconfig = sandbox.kubeconfig_for("default", "replicator-operator")
    process = sandbox.spawn("replicator", OPERATOR, {"KUBECONFIG": str(kubeconfig)})
    yield process
    process.terminate()
    print(sandbox.output("replicator"))


class Team:
    """A Replication of the Secret `token`. The source's namespace matches its selector too."""

    def __init__(self, api):
        self.api, self.name = api, f"team-{uuid4().hex[:8]}"
        self.path = f"{REPLICATIONS}/{self.name}"
        self.home = self.add_namespace()
        self.add_secret(self.home, "one")
        source = {"namespace": self.home, "name": "token"}
        spec = {"source": source, "namespaceSelector": f"team={self.name}"}
        header = {"apiVersion": "example.com/v1", "kind": "Replication"}
        api.create(REPLICATIONS, header | {"metadata": {"name": self.name}, "spec": spec})

    def add_namespace(self, matches=True):
        metadata = {"generateName": "test-", "labels": {"team": self.name} if matches else {}}
        return self.api.create(NAMESPACES, {"metadata": metadata})["metadata"]["name"]

    def add_copy(self):
        namespace = self.add_namespace()
        self.wait_for_value(namespace, "one")
        return namespace

    def set_matching(self, namespace, matches):
        labels = {"team": self.name if matches else None}
        self.api.merge(f"{NAMESPACES}/{namespace}", {"metadata": {"labels": labels}})

    def add_secret(self, namespace, value, name="token"):
        body = {"metadata": {"name": name}, "type": "example.com/key", "stringData": {"a": value}}
        return self.api.create(f"{NAMESPACES}/{namespace}/secrets", body)

    def edit(self, **spec):
        self.api.merge(self.path, {"spec": spec})

    def value(self, namespace, name="token"):
        secret = self.api.find(secret_path(namespace, name))
        return secret and base64.b64decode(secret["data"]["a"]).decode()

    def wait_for_value(self, namespace, expected, name="token"):
        wait_for(lambda: self.value(namespace, name) == expected, f"{expected} in {namespace}")

    def wait_for_reason(self, reason):
        def status_with_reason():
            body = self.api.get(self.path)
            status = body["status"]
            is_current = status["observedGeneration"] == body["metadata"]["generation"]
            return is_current and status["conditions"][0]["reason"] == reason and status

        return wait_for(status_with_reason, reason)


def secret_path(namespace, name="token"):
    return f"{NAMESPACES}/{namespace}/secrets/{name}"


@pytest.fixture
def team(sandbox):
    return Team(sandbox.api)


def test_copies_reach_new_namespaces_and_follow_the_source(team):
    team.wait_for_reason("Copied")
    outside, inside = team.add_namespace(matches=False), team.add_copy()
    assert team.api.get(secret_path(inside))["type"] == "example.com/key"

    team.api.merge(secret_path(team.home), {"stringData": {"a": "two"}})
    team.wait_for_value(inside, "two")
    assert team.value(outside) is None

    team.api.delete(team.path)
    team.wait_for_value(inside, None)
    assert team.value(team.home) == "two"


def test_a_name_conflict_harms_nothing_and_holds_up_no_other_namespace(team):
    leaving, taken = team.add_copy(), team.add_namespace(matches=False)
    theirs = team.add_secret(taken, "theirs")
    team.set_matching(taken, True)
    assert team.wait_for_reason("NameTaken")["blockedNamespaces"] == [taken]

    team.set_matching(leaving, False)
    team.wait_for_value(leaving, None)
    team.add_copy()

    team.set_matching(taken, False)
    assert "blockedNamespaces" not in team.wait_for_reason("Copied")
    assert team.api.get(secret_path(taken)) == theirs


def test_without_the_source_the_copies_stay_where_they_are_allowed(team):
    staying, leaving = team.add_copy(), team.add_copy()
    team.api.delete(secret_path(team.home))
    team.wait_for_reason("SourceMissing")
    team.set_matching(leaving, False)
    team.wait_for_value(leaving, None)
    assert team.value(staying) == "one"

    team.add_secret(team.home, "two")
    team.wait_for_value(staying, "two")


def test_a_copy_under_the_old_name_stays_until_the_new_one_is_there(team):
    namespace = team.add_copy()
    team.edit(source={"name": "renamed"})
    team.wait_for_reason("SourceMissing")
    assert team.value(namespace) == "one"

    team.add_secret(team.home, "two", "renamed")
    team.wait_for_value(namespace, None)
    assert team.value(namespace, "renamed") == "two"


@pytest.mark.parametrize("edit_is_seen", [True, False])
def test_a_copy_that_becomes_the_source_outlives_the_replication(operator, team, edit_is_seen):
    source, other = team.add_copy(), team.add_copy()
    team.set_matching(team.home, False)
    if not edit_is_seen:
        operator.send_signal(signal.SIGSTOP)
    team.edit(source={"namespace": source})
    if edit_is_seen:
        team.wait_for_reason("Copied")
    team.api.delete(team.path, propagationPolicy="Foreground" if edit_is_seen else "Background")
    operator.send_signal(signal.SIGCONT)

    team.wait_for_value(other, None)
    assert team.value(source) == "one"
    assert "ownerReferences" not in team.api.get(secret_path(source))["metadata"]


def test_an_earlier_source_stays_unless_it_becomes_a_copy_again(team):
    namespace = team.add_copy()
    team.set_matching(team.home, False)
    team.edit(source={"namespace": namespace})
    team.wait_for_reason("Copied")
    team.set_matching(namespace, False)
    team.edit(source={"namespace": team.home})
    team.wait_for_reason("Copied")
    assert team.value(namespace) == "one"

    team.api.merge(secret_path(team.home), {"stringData": {"a": "two"}})
    team.set_matching(namespace, True)
    team.wait_for_value(namespace, "two")
    team.set_matching(namespace, False)
    team.wait_for_value(namespace, None)


def test_a_bad_selector_is_reported_and_deletes_nothing(team):
    namespace = team.add_copy()
    team.edit(namespaceSelector="team in (a")
    assert "team in (a" in team.wait_for_reason("BadSelector")["conditions"][0]["message"]
    assert team.value(namespace) == "one"


def test_a_terminating_namespace_needs_no_copy(team):
    namespace = team.add_copy()
    held = {"metadata": {"name": "held", "finalizers": ["example.com/hold"]}}
    team.api.create(f"{NAMESPACES}/{namespace}/configmaps", held)
    team.api.delete(f"{NAMESPACES}/{namespace}")
    team.wait_for_value(namespace, None)
    team.edit(namespaceSelector=f"team in ({team.name})")  # So that the status is a new one.
    team.wait_for_reason("Copied")


def test_it_keeps_the_conventions(sandbox, manifests):
    subprocess.run([SPECSTATUS, "lint", "--strict", manifests], check=True)
    sandbox.kubectl("apply", "-f", HERE / "secret.yaml")
    sandbox.kubectl("label", "namespace/kube-public", "example.com/needs-api-token=true")
    change = '{"spec": {"namespaceSelector": "kubernetes.io/metadata.name=kube-node-lease"}}'
    probe = [SPECSTATUS, "probe", HERE / "sample.yaml", "--change", change, "--rest=2", "--strict"]
    subprocess.run(probe, env={"KUBECONFIG": str(sandbox.kubeconfig)}, check=True)
