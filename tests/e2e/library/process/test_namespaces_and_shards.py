"""--namespace and --selector, and shards."""

import pytest
import yaml

from specstatus.sandbox import wait_for
from tests.e2e.support.space import DEPLOY, DEPLOYMENT
from tests.render_install import kustomize

pytestmark = pytest.mark.sandbox_only("it starts the operator with flags of its own")
SHARD = "try.com/shard"


def test_namespaces_are_served_with_roles_alone(cluster, new_space, start_operator):
    served, other = [new_space(), new_space()], new_space()
    account = f"only-{other.name}"
    cluster.kubectl("create", "serviceaccount", account, "-n=foo-system")
    user = f"system:serviceaccount:foo-system:{account}"
    for space in served:
        space.kubectl("create", "rolebinding", "op", "--clusterrole=foo-operator", f"--user={user}")
    mark = cluster.audit.mark()
    other.create()
    start_operator(*(f"--namespace={space.name}" for space in served * 2), account=account)

    for space in served:
        space.create_ready()
    assert other.get()["status"] == {"observedGeneration": -1}
    requests = [r for r in cluster.audit.requests(mark) if r.user == user]
    assert {r.code for r in requests if r.resource != "leases"} == {200, 201}
    # It has looked for a leader, and needs no permission to.
    assert [(r.verb, r.code) for r in requests if r.resource == "leases"] == [
        ("list", 403),
        ("get", 403),
    ]


@pytest.fixture
def shards(space, start_operator):
    """The two shards, with the selectors and Leases that the overlay gives them."""
    rendered = yaml.safe_load_all(kustomize(DEPLOY / "overlays/two-shards"))
    pods = [item["spec"]["template"]["spec"] for item in rendered if item["kind"] == "Deployment"]
    flags = [
        [flag for flag in pod["containers"][0]["args"][1:] if not flag.startswith("--listen")]
        for pod in pods
    ]
    own = ("--lease-namespace=foo-system", f"--namespace={space.name}")
    started = [start_operator(*each, *own) for each in flags]
    yield started
    for shard in started:
        shard.stop()


def test_each_foo_belongs_to_one_shard_and_moves_without_a_restart(cluster, space, shards):
    def census(*expected):
        wait_for(
            lambda: tuple(s.metric("foos", state="ready") for s in shards) == expected, "census"
        )

    space.create_ready("mistyped", labels={SHARD: "B"})
    space.create_ready("in-b", labels={SHARD: "b"})
    space.create_ready()
    census(2, 1)
    assert [shard.metric("leader") for shard in shards] == [1, 1]
    before, pods = space.child(), space.pod_identities()

    for value, expected in (("b", (1, 2)), (None, (2, 1)), ("b", (1, 2))):
        space.label(**{SHARD: value})
        child = space.wait_child(lambda c, value=value: c["metadata"]["labels"].get(SHARD) == value)
        census(*expected)
        assert (child["metadata"]["uid"], child["spec"]) == (
            before["metadata"]["uid"],
            before["spec"],
        )
    assert space.pod_identities() == pods
    space.edit(replicas=2)
    space.ready()
    assert space.events() == {}
    reads = [
        r
        for r in cluster.audit.requests()
        if r.agent == "foo-operator" and r.namespace == space.name
    ]
    assert all("shard" in r.uri for r in reads if r.verb in ("list", "watch"))


def test_a_child_that_somebody_labels_into_another_shard_is_brought_back(space, shards):
    space.create_ready()
    space.kubectl("label", "deploy/a", f"{SHARD}=b")
    space.wait_child(lambda child: SHARD not in child["metadata"]["labels"])
    space.edit(replicas=2)
    assert space.ready()["status"]["availableReplicas"] == 2
    assert len(space.list(DEPLOYMENT)) == 1
