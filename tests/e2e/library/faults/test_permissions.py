"""Permissions and credentials go, and come back."""

import json

import pytest
import yaml

from specstatus.sandbox import wait_for
from tests.e2e.support.space import DEPLOY

pytestmark = [pytest.mark.sandbox_only("it runs under accounts of its own"), pytest.mark.slow]

PERMISSIONS = [
    (rule["apiGroups"][0], resource, verb)
    for document in yaml.safe_load_all((DEPLOY / "rbac/operator.yaml").read_bytes())
    for rule in document.get("rules", [])
    for resource in rule["resources"]
    for verb in rule["verbs"]
]


class Account:
    """Like the shipped ServiceAccount, but a permission can go without harm to other tests."""

    def __init__(self, space):
        self.space, self.name = space, space.name
        self.user = f"system:serviceaccount:foo-system:{self.name}"
        space.cluster.kubectl("create", "serviceaccount", "-n=foo-system", self.name)
        binding = ("create", "clusterrolebinding", self.name, f"--clusterrole={self.name}")
        space.kubectl(*binding, f"--user={self.user}")
        self.grant()

    def grant(self, *, but=None):
        kept = [permission for permission in PERMISSIONS if permission != but]
        role = {
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRole",
            "metadata": {"name": self.name},
            "rules": [{"apiGroups": [g], "resources": [r], "verbs": [v]} for g, r, v in kept],
        }
        self.space.kubectl("apply", body=role)

    def revocable_token(self, secret):
        self.space.cluster.kubectl("create", "secret", "generic", "-n=foo-system", secret)
        bound = ("--bound-object-kind=Secret", f"--bound-object-name={secret}")
        return self.space.cluster.kubectl(
            "create", "token", "-n=foo-system", self.name, *bound
        ).stdout

    def revoke(self, secret):
        self.space.cluster.kubectl("delete", "secret", "-n=foo-system", secret)


def named(permission):
    group, resource, verb = permission
    plural, slash, subresource = resource.partition("/")
    return f"{verb} {plural}{'.' if group else ''}{group}{slash}{subresource}"


# Without this one it only words a status less well: see test_errors_of_old_pods.py.
NEEDED = [each for each in PERMISSIONS if each != ("apps", "replicasets", "list")]


@pytest.mark.parametrize("permission", NEEDED, ids=named)
def test_each_shipped_permission_is_needed_named_and_noticed_again(
    space, start_operator, permission
):
    account = Account(space)
    account.grant(but=permission)
    labels = {"try.com/foo": "orphan", "app.kubernetes.io/managed-by": "foo-operator"}
    space.create_stranger("orphan", labels=labels)
    space.create("orphan", replicas=0)
    space.create(replicas=0)
    space.create_stranger("taken")
    space.create("taken")
    operator = start_operator(*space.election, account=account.name, ready=False)
    if named(permission) == "patch events":  # Only a repeat patches an Event.
        for _ in range(2):
            space.ready()
            space.write_status()
            space.event("StatusRepaired")

    operator.wait_until_unready(f"Missing permission: {named(permission)}")
    account.grant()
    space.ready()
    space.ready("orphan")
    operator.wait_until_ready()
    assert space.api.find(space.lease_path)


@pytest.mark.parametrize(
    "permission", [("try.com", "foos", "watch"), ("try.com", "foos/status", "patch")], ids=named
)
def test_a_permission_is_revoked_while_running(space, start_operator, timed, permission):
    account = Account(space)
    operator = start_operator(account=account.name)
    space.create_ready()
    with timed(f"A revoked permission to {named(permission)} is named", 35):
        account.grant(but=permission)
        replicas = iter(range(10**6))

        def is_named():
            space.edit(progressDeadlineSeconds=1000 + next(replicas))
            return f"Missing permission: {named(permission)}" in operator.readyz()

        wait_for(is_named, "/readyz to name the permission")
    space.create("b")
    with timed(f"The permission to {named(permission)} is restored"):
        account.grant()
        space.ready()
        space.ready("b")
    operator.wait_until_ready()


@pytest.mark.parametrize("source", ["token file", "exec plugin"])
def test_credentials_are_replaced(cluster, space, start_operator, tmp_path, timed, source):
    account, file = Account(space), tmp_path / "credential"
    version = "client.authentication.k8s.io/v1"
    plugin = {"apiVersion": version, "command": "cat", "args": [str(file)]}

    def issue(number):
        token = account.revocable_token(f"{space.name}-{number}")
        credential = {"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}}
        file.write_text(json.dumps(credential) if source == "exec plugin" else f"{token}\n")

    issue(0)
    operator = start_operator(
        user={"exec": plugin} if source == "exec plugin" else {"tokenFile": str(file)}
    )
    space.create_ready()

    # First a clean rotation, then one with a spell in which there is no good credential at all.
    mark = cluster.audit.mark()
    issue(1)
    account.revoke(f"{space.name}-0")
    wait_for(lambda: any(r.code == 401 for r in cluster.audit.requests(mark)), "a 401")
    space.edit(replicas=2)
    space.ready()

    file.unlink()
    account.revoke(f"{space.name}-1")
    operator.wait_until_unready("rejects our credentials")
    space.edit(replicas=3)
    with timed(f"A working {source} is back"):
        issue(2)
        assert space.ready()["status"]["replicas"] == 3
    operator.wait_until_ready()


def test_a_token_logs_in_without_pykube(space, start_operator):
    hide = "import sys; sys.modules['pykube'] = None; from foo_operator.cli import main; main()"
    start_operator(program=["-c", hide, "run"])
    assert space.create_ready()["status"]["availableReplicas"] == 1


def test_without_replica_sets_it_stays_ready_and_goes_by_the_counts(new_space, start_operator):
    space = new_space(**{"pod-security.kubernetes.io/enforce": "restricted"})
    account = Account(space)
    account.grant(but=("apps", "replicasets", "list"))
    operator = start_operator(account=account.name)
    space.create(progressDeadlineSeconds=3)
    space.stalled("PodsRejected")
    space.edit(port=80)
    space.stalled("PodsRejected")
    assert operator.log().count("list replicasets.apps") == 1
    assert operator.readyz() == "ok"
