"""The three states and the ways between them. The recorder checks each write besides."""

from uuid import uuid4

import pytest

from specstatus.sandbox import wait_for
from tests.e2e.support.space import APPLY, UNPULLABLE, condition, conditions, env, is_in, manifest

pytestmark = pytest.mark.both_operators


def message(foo):
    return conditions(foo)["Ready"]["message"]


def set_quota(space, **hard):
    path = f"{space.path}/resourcequotas"
    space.api.create(path, {"metadata": {"name": "tight"}, "spec": {"hard": hard}})
    wait_for(lambda: space.api.get(f"{path}/tight")["status"].get("used"), "the quota to count")
    return f"{path}/tight"


def test_a_routine_life_has_no_event_and_touches_only_status(space, operator, recorder):
    space.create_ready(replicas=2)
    for change in ({"replicas": 3}, {"env": env(A="1")}, {"replicas": 0}):
        space.edit(**change)
        foo = space.ready()
    assert {name: value for name, value in foo["status"].items() if name != "conditions"} == {
        "observedGeneration": 4,
        "replicas": 0,
        "readyReplicas": 0,
        "updatedReplicas": 0,
        "availableReplicas": 0,
        "selector": "try.com/foo=a",
    }
    assert is_in(recorder.written(foo)[0], "Reconciling", "RollingOut")
    assert not {"annotations", "labels", "finalizers"} & foo["metadata"].keys()
    assert space.events() == {}


def test_the_last_of_a_burst_of_edits_wins(space, operator):
    space.create()
    for number in range(20):
        space.edit(progressDeadlineSeconds=1000 + number)
    assert space.ready()["status"]["observedGeneration"] == 21
    assert space.child()["spec"]["progressDeadlineSeconds"] == 1019


def test_an_image_that_cannot_be_pulled_stalls_and_recovers(space, operator, recorder):
    good = space.create_ready()["spec"]["image"]
    space.edit(image=UNPULLABLE, progressDeadlineSeconds=2)
    stalled = space.stalled("ProgressDeadlineExceeded")
    assert "has timed out progressing" in message(stalled)
    assert stalled["status"]["availableReplicas"] == 1

    space.edit(image=good, progressDeadlineSeconds=600)
    written = recorder.written(space.ready())
    second = [foo for foo in written if foo["status"]["observedGeneration"] == 2]
    assert is_in(second[0], "Reconciling")
    assert not any(is_in(foo, "Ready") for foo in second)
    # The Deployment carries its old timeout into the new generation. That is not ours to repeat.
    third = [foo for foo in written if foo["status"]["observedGeneration"] == 3]
    assert not any(is_in(foo, "Stalled") for foo in third)
    assert len({conditions(foo)["Ready"]["lastTransitionTime"] for foo in second}) == 1
    if operator.posts_events:
        assert space.event("ProgressDeadlineExceeded")["type"] == "Warning"
        assert space.event("Recovered")["type"] == "Normal"


def test_an_edit_that_mends_nothing_stalls_again(space, operator):
    space.create(image=UNPULLABLE, progressDeadlineSeconds=1)
    space.stalled("ProgressDeadlineExceeded")
    space.edit(progressDeadlineSeconds=2)
    assert space.stalled("ProgressDeadlineExceeded")["status"]["observedGeneration"] == 2


def test_a_spec_that_only_the_deployment_api_refuses(space, operator):
    space.create_ready()
    before, pods = space.child(), space.pod_identities()
    space.edit(resources={"requests": {"cpu": "2"}, "limits": {"cpu": "1"}})

    foo = space.stalled("ChildRejected")
    assert "must be less than or equal to cpu limit" in message(foo)
    assert foo["status"]["availableReplicas"] == 1
    assert (space.child(), space.pod_identities()) == (before, pods)
    assert "ChildRejected" in space.kubectl("get", "foo").stdout
    if operator.posts_events:
        space.event("ChildRejected")
        described = space.kubectl("describe", "foo/a").stdout
        assert described.count("less than or equal to cpu limit") == 3

    space.edit(resources=None)
    space.ready()
    assert space.pod_identities() == pods


def test_a_quota_on_deployments_stalls_until_it_is_lifted(space, operator):
    quota = set_quota(space, **{"count/deployments.apps": "0"})
    space.create()
    assert "exceeded quota: tight" in message(space.stalled("QuotaExceeded"))
    space.api.delete(quota)
    assert space.ready()["metadata"]["generation"] == 1


def test_a_quota_on_pods_stalls_a_scale_up_that_no_deadline_covers(space, operator):
    space.create_ready()
    quota = set_quota(space, pods="1")
    space.edit(replicas=2)
    assert "exceeded quota: tight" in message(space.stalled("QuotaExceeded"))
    space.api.delete(quota)
    space.ready()


def test_run_as_user_passes_the_restricted_level(new_space, operator):
    space = new_space(**{"pod-security.kubernetes.io/enforce": "restricted"})
    space.create()
    assert "violates PodSecurity" in message(space.stalled("PodsRejected"))
    space.edit(runAsUser=1000)
    space.ready()
    assert [pod["spec"]["securityContext"]["runAsUser"] for pod in space.pods()] == [1000]


def test_a_paused_child_stalls_only_with_work_pending(space, operator, recorder):
    space.create_ready()
    space.kubectl("rollout", "pause", "deploy/a")
    space.wait_child(lambda child: "DeploymentPaused" in str(child["status"]))
    space.edit(progressDeadlineSeconds=500)
    assert not any(is_in(foo, "Stalled") for foo in recorder.written(space.ready()))

    space.edit(env=env(A="1"))
    _kubectl, *resume = message(space.stalled("RolloutPaused")).partition("Run: ")[2].split()
    space.cluster.kubectl(*resume)
    space.ready()


@pytest.mark.sandbox_only("it makes running pods fail")
def test_lost_pods_have_a_reason_of_their_own(cluster, space, operator):
    image = f"fragile:{uuid4().hex}"
    space.create_ready(image=image, replicas=2)
    cluster.node.fail(image)
    _kubectl, *listing = message(space.reconciling("PodsLost")).partition("See: ")[2].split()
    assert len(cluster.kubectl(*listing, "--no-headers").stdout.splitlines()) == 2
    if operator.posts_events:
        space.event("PodsLost")
    cluster.node.release(image)
    space.ready()
    if operator.posts_events:
        space.event("Recovered")


def test_another_writers_condition_survives_with_its_owner(space, operator):
    space.create_ready()
    audited = condition("example.com/Audited", message="naïve\n✓")
    body = manifest() | {"status": {"conditions": [audited]}}
    space.api.request("PATCH", f"{space.foo_path()}/status", body, APPLY, fieldManager="auditor")
    space.edit(replicas=2)
    assert conditions(space.ready())["example.com/Audited"] == audited

    body["status"] = {"hello": "no more audits"}
    path = f"{space.foo_path()}/status"
    assert conditions(
        space.api.request("PATCH", path, body, APPLY, fieldManager="auditor")
    ).keys() == {"Ready"}


@pytest.mark.parametrize(
    "forgery",
    [
        {},
        {"observedGeneration": 99},
        {"replicas": 7, "selector": "other=pods"},
        {"updatedReplicas": None},
        {"conditions": []},
        {"conditions": [condition("Ready", "False"), condition("Stalled")]},
        {"conditions": [condition("Ready"), condition("Reconciling", "False")]},
    ],
    ids=["wiped", "ahead", "counts", "a zero", "no conditions", "stalled", "false negative"],
)
def test_a_forged_status_is_put_right(space, operator, forgery):
    def timeless(foo):
        kept = [entry | {"lastTransitionTime": 0} for entry in conditions(foo).values()]
        return foo["status"] | {"conditions": kept}

    right = timeless(space.create_ready(replicas=0))
    assert timeless(space.write_status(**forgery)) != right
    space.wait(lambda foo: timeless(foo) == right)
    if operator.posts_events:
        space.event("StatusRepaired")


def test_a_forged_ready_is_withdrawn(space, operator):
    space.create(image=UNPULLABLE)
    space.reconciling("RollingOut")
    space.write_status(conditions=[condition("Ready", observedGeneration=1)])
    assert conditions(space.reconciling("RollingOut"))["Ready"]["status"] == "False"
