"""The Deployment: what is in it, its repair, and whose it is."""

import json

import pytest

from specstatus.errors import ApiError
from tests.e2e.support.space import APPLY, DEPLOYMENT, JSON_PATCH, container, env, is_in

pytestmark = [pytest.mark.both_operators, pytest.mark.sandbox_only("hardly a pod runs")]
EVERYTHING = {
    "command": ["sh", "-c", "echo '$(A)' \"; rm\"\n"],
    "env": env(A="1", EMPTY="", Z="ünï: {x}"),
    "resources": {"requests": {"cpu": "0.5"}, "limits": {"memory": "1024Mi", "cpu": 1}},
    "port": 8080,
    "runAsUser": 1000,
}


def test_it_carries_the_spec_and_loses_what_leaves_it(space, operator):
    foo = space.create_ready(replicas=0)
    plain = space.child()
    assert plain["metadata"]["labels"] == {
        "try.com/foo": "a",
        "app.kubernetes.io/managed-by": "foo-operator",
    }
    [owner] = plain["metadata"]["ownerReferences"]
    assert (owner["uid"], owner["controller"]) == (foo["metadata"]["uid"], True)
    assert plain["spec"]["template"]["spec"]["automountServiceAccountToken"] is False

    space.edit(**EVERYTHING)
    space.ready()
    main = container(space.child())
    assert main["command"] == EVERYTHING["command"]
    assert main["env"] == [*env(A="1"), {"name": "EMPTY"}, *env(Z="ünï: {x}")]
    assert main["resources"] == {
        "requests": {"cpu": "500m"},
        "limits": {"memory": "1Gi", "cpu": "1"},
    }
    assert main["readinessProbe"]["tcpSocket"] == {"port": 8080}

    space.edit(**dict.fromkeys(EVERYTHING))
    space.ready()
    assert space.child()["spec"] == plain["spec"]


def test_the_order_of_env_is_followed(space, operator):
    space.create_ready(replicas=0, env=env(A="1", B="$(A)"))
    space.edit(env=env(B="$(A)", A="1"))
    space.ready()
    assert container(space.child())["env"] == env(B="$(A)", A="1")


@pytest.mark.parametrize(
    "drift",
    [
        "scale deploy/a --replicas=2",
        "set image deploy/a main=registry.invalid/other",
        "set env deploy/a A=2",
        "set env deploy/a A-",
        "set env deploy/a EMPTY=filled",
        "label deploy/a try.com/foo-",
        "label deploy/a app.kubernetes.io/managed-by-",
        "label deploy/a try.com/foo- app.kubernetes.io/managed-by-",
        "delete deploy/a",
    ],
)
def test_drift_is_repaired(space, operator, drift):
    def essence(child):
        return child["spec"], child["metadata"].get("labels"), child["metadata"]["ownerReferences"]

    space.create_ready(replicas=0, env=env(A="1", EMPTY=""))
    right = essence(space.child())
    space.kubectl(*drift.split())
    space.wait_child(lambda child: essence(child) == right)
    if operator.posts_events:
        space.event("DriftRepaired")
    assert space.ready()["metadata"]["generation"] == 1


def test_what_others_add_stays(space, operator):
    space.create_ready(replicas=0, env=env(A="1"))
    space.kubectl("set", "env", "deploy/a", "THEIRS=1")
    space.kubectl("label", "deploy/a", "team=blue")
    space.kubectl("rollout", "restart", "deploy/a")
    space.edit(env=env(B="2"))
    space.ready()
    child = space.child()
    assert {entry["name"] for entry in container(child)["env"]} == {"B", "THEIRS"}
    assert child["metadata"]["labels"]["team"] == "blue"
    assert child["spec"]["template"]["metadata"]["annotations"]
    assert space.events() == {}


def test_any_text_arrives_unchanged(space, operator):
    text = "a\x85b \u2028 \u2029 \x7f\x9f\ufeff\uffff\U0001f600 \x1b\\u0085"
    command = [text, "y", "1e3", "0o17", "~", " a  b " * 40]  # To YAML, these may be no text.
    space.create_ready(replicas=0, env=env(A=text), command=command)
    main = container(space.child())
    assert (main["env"], main["command"]) == (env(A=text), command)


@pytest.mark.parametrize("handler", ["httpGet", "exec"])
@pytest.mark.controller_only("it removes fields that came with a drift")
def test_a_field_that_excludes_ours_gives_way(space, operator, handler):
    space.create_ready(replicas=0, port=80)
    right, probe = space.child()["spec"], "/spec/template/spec/containers/0/readinessProbe"
    theirs = {"httpGet": {"port": 80}, "exec": {"command": ["true"]}}[handler]
    swap = [
        {"op": "remove", "path": f"{probe}/tcpSocket"},
        {"op": "add", "path": f"{probe}/{handler}", "value": theirs},
    ]
    if is_down := handler == "exec":
        operator.stop()
    space.api.request("PATCH", space.child_path(), swap, JSON_PATCH, fieldManager="person")
    if is_down:
        operator.start()
    space.event("DriftRepaired")
    assert space.child()["spec"] == right
    space.edit(port=81)
    space.ready()


def test_a_refusal_that_is_not_their_fault_costs_others_nothing(space, operator):
    space.create_ready(replicas=0)
    space.kubectl("set", "resources", "deploy/a", "--limits=memory=1Gi")
    space.edit(resources={"requests": {"cpu": "2"}, "limits": {"cpu": "1"}})
    space.stalled("ChildRejected")
    space.edit(resources=None, port=80)
    space.ready()
    assert container(space.child())["resources"] == {"limits": {"memory": "1Gi"}}


@pytest.mark.parametrize("when", ["running", pytest.param("down", marks=pytest.mark.slow)])
@pytest.mark.controller_only("it removes fields that came with a drift")
def test_a_rollout_undo_is_undone_whole(space, operator, when):
    space.create_ready(replicas=0, image="app:1", **EVERYTHING)
    space.edit(image="app:2", **dict.fromkeys(EVERYTHING))
    space.ready()
    right = space.child()["spec"]
    if when == "down":
        operator.stop()
    space.kubectl("rollout", "undo", "deploy/a")
    operator.start()
    space.wait_child(lambda child: container(child)["image"] == "app:2")
    assert space.child()["spec"] == right


@pytest.mark.controller_only("it removes fields that came with a drift")
def test_what_comes_with_a_change_to_our_fields_goes_and_what_came_before_stays(space, operator):
    def patch(**fields):
        pod = {"containers": [{"name": "main", **fields}]}
        space.kubectl("patch", "deploy/a", "-p", json.dumps({"spec": {"template": {"spec": pod}}}))

    space.create_ready(replicas=0, image="ours")
    patch(env=env(EARLIER="1"))
    space.edit(progressDeadlineSeconds=500)
    space.ready()
    patch(image="theirs", command=["theirs"], env=env(LATER="1"))
    main = container(space.wait_child(lambda child: container(child)["image"] == "ours"))
    assert (main.get("command"), main["env"]) == (None, env(EARLIER="1"))


@pytest.mark.controller_only("it claims fields that have lost their owner")
def test_a_field_can_still_leave_after_managed_fields_were_wiped(space, operator):
    space.create_ready(replicas=0, env=env(A="1", B="2"))
    space.api.merge(space.child_path(), {"metadata": {"managedFields": [{}]}})
    space.event("DriftRepaired")
    space.edit(env=env(A="1"))
    space.ready()
    assert container(space.child())["env"] == env(A="1")


@pytest.mark.parametrize("labels", [{}, {"app.kubernetes.io/managed-by": "foo-operator"}])
def test_a_strangers_deployment_is_left_alone_until_it_goes(space, operator, labels):
    space.create_stranger(labels=labels)
    stranger = space.wait_child(lambda child: "NewReplicaSetAvailable" in str(child["status"]))
    space.create()
    assert space.stalled("NameTaken")["status"]["replicas"] == 0
    assert space.child() == stranger

    space.api.delete(space.child_path())
    space.ready()
    if operator.posts_events:
        assert space.event("Recovered")["message"] == "Ready after NameTaken."


def test_a_labelled_deployment_with_another_owner_is_not_adopted(space, operator):
    owner = space.api.create(f"{space.path}/configmaps", {"metadata": {"name": "boss"}})
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "boss"}
    references = [reference | {"uid": owner["metadata"]["uid"]}]
    labels = {"try.com/foo": "a", "app.kubernetes.io/managed-by": "foo-operator"}
    space.create_stranger(labels=labels, ownerReferences=references)
    space.create()
    space.stalled("NameTaken")
    assert space.child()["metadata"]["ownerReferences"] == references


def test_an_apply_with_resource_version_1_only_creates(space):
    """No document promises this, and the safety of every create rests on it."""
    stranger = space.create_stranger()
    body = {"apiVersion": "apps/v1", "kind": "Deployment", "spec": stranger["spec"]}

    def apply(name):
        metadata = {"name": name, "resourceVersion": "1"}
        query = {"fieldManager": "test", "force": "true"}
        path = space.child_path(name)
        return space.api.request("PATCH", path, body | {"metadata": metadata}, APPLY, **query)

    assert apply("absent")["metadata"]["generation"] == 1
    with pytest.raises(ApiError) as refusal:
        apply("a")
    assert refusal.value.code == 409


def test_a_name_that_is_about_to_be_free_is_no_stall(space, operator, recorder):
    space.create_stranger(finalizers=["example.com/hold"])
    space.api.delete(space.child_path())
    space.create()
    space.reconciling("WaitingForName")
    space.hold(kind=DEPLOYMENT, held=False)
    assert not any(is_in(foo, "Stalled") for foo in recorder.written(space.ready()))


@pytest.mark.parametrize("verb", [["create"], ["apply"], ["apply", "--server-side"]], ids=" ".join)
@pytest.mark.controller_only("it adopts")
def test_a_restored_deployment_is_adopted_whole(space, operator, verb):
    space.create_ready(replicas=0)
    plain = space.child()["spec"]
    space.edit(**EVERYTHING)
    space.ready()
    backup = space.child()
    space.delete()
    space.wait_gone(space.child_path())

    backup["metadata"] = {"name": "a", "labels": backup["metadata"]["labels"] | {"team": "blue"}}
    del backup["status"]
    space.kubectl(*verb, body=backup)
    space.create_ready(replicas=0, **EVERYTHING)
    assert space.child()["spec"] == backup["spec"]
    space.event("Adopted")

    space.edit(**dict.fromkeys(EVERYTHING))
    space.ready()
    assert space.child()["spec"] == plain
    assert space.child()["metadata"]["labels"]["team"] == "blue"
