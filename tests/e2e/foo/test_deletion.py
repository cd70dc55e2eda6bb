"""The three cascades, and a namespace's end."""

import pytest

from specstatus.sandbox import wait_for
from tests.e2e.support.space import DEPLOYMENT, env

pytestmark = pytest.mark.both_operators


def test_background(space, operator):
    space.create_ready()
    space.kubectl("delete", "foo/a")
    space.wait_gone(space.child_path())
    wait_for(lambda: not space.pods(), "the pods to go")


def test_foreground_waits_for_the_child(space, operator):
    space.create_ready()
    space.hold(kind=DEPLOYMENT)
    space.delete(cascade="Foreground")
    space.wait_child(
        lambda child: (
            child["metadata"]["finalizers"] == ["example.com/hold"]
            and "deletionTimestamp" in child["metadata"]
        )
    )
    space.reconciling("Deleting")
    space.hold(kind=DEPLOYMENT, held=False)
    space.wait_gone(space.foo_path())
    assert space.child() is None


def test_a_foo_that_is_being_deleted_gets_no_new_child(space, operator, recorder):
    space.create_ready()
    space.hold()
    space.delete(cascade="Foreground")
    space.wait_gone(space.child_path())
    space.edit(replicas=2)
    assert space.reconciling("Deleting")["status"]["replicas"] == 0
    recorder.check()
    assert len({child["metadata"]["uid"] for child in recorder.children[space.name, "a"]}) == 1


@pytest.mark.controller_only("it adopts")
def test_orphan_keeps_the_pods_and_a_new_foo_adopts_them(space, operator):
    space.create_ready(env=env(A="1"))
    uid, pods = space.child()["metadata"]["uid"], space.pod_identities()
    space.kubectl("delete", "foo/a", "--cascade=orphan")
    assert "ownerReferences" not in space.child()["metadata"]

    foo = space.create_ready(env=env(A="1"))
    adopted = space.child()["metadata"]
    assert (adopted["uid"], adopted["ownerReferences"][0]["uid"]) == (uid, foo["metadata"]["uid"])
    assert space.pod_identities() == pods


@pytest.mark.controller_only("it adopts")
@pytest.mark.sandbox_only("no pod runs")
def test_an_adopted_deployment_loses_what_only_the_old_foo_had(space, operator):
    space.create_ready(replicas=0)
    plain = space.child()["spec"]
    space.edit(env=env(A="1"), port=80)
    space.ready()
    space.kubectl("delete", "foo/a", "--cascade=orphan")
    space.create_ready(replicas=0)
    assert space.child()["spec"] == plain


@pytest.mark.sandbox_only("no pod runs")
def test_a_namespace_goes_with_no_operator(space, operator):
    space.create_ready(replicas=0)
    operator.stop()
    space.kubectl("delete", "namespace", space.name, "--timeout=120s")
    assert (space.child(), space.api.find(space.foo_path())) == (None, None)


def test_a_namespace_goes_under_a_running_operator(space, operator, recorder):
    foo = space.create_ready()
    space.kubectl("delete", "namespace", space.name, "--timeout=120s")
    assert not any("Stalled" in str(body["status"]) for body in recorder.written(foo))
    operator.wait_until_ready()
