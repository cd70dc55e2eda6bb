"""The states of StatefulSets, DaemonSets and Jobs, with Kubernetes' own controllers."""

import os
import shlex
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import uuid4

import pytest
import yaml

from specstatus import Kind
from specstatus.conditions import timestamp
from specstatus.sandbox import wait_for
from tests.e2e.support.operators import OperatorProcess
from tests.e2e.support.space import EVENT, POD, ROOT, UNPULLABLE, conditions, is_in

pytestmark = [pytest.mark.sandbox_only("it steers the simulated node"), pytest.mark.slow]

PROGRAM = Path(__file__).with_name("runner_operator.py")
RUNNER = Kind("workloads.example.com/v1", "Runner", "runners")
RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}
ON_DELETE = {"updateStrategy": {"type": "OnDelete"}}


def new_image():
    return f"image:{uuid4().hex[:8]}"


def restricted_pod(image):
    container = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    return {
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [{"name": "main", "image": image, "securityContext": container}],
    }


def set_quota(space, pods):
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}}
    space.kubectl("apply", body=quota | {"spec": {"hard": {"pods": str(pods)}}})
    wait_for(
        lambda: space.api.get(f"{space.path}/resourcequotas/q")["status"].get("used"), "the quota"
    )


def printed(*arguments):
    command, env = [sys.executable, PROGRAM, *arguments], os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.check_output(command, env=env, text=True)


class Runner:
    def __init__(self, space, kind="StatefulSet", image=None, **workload):
        self.space, self.api, self.image = space, space.api, image or new_image()
        self.path = RUNNER.path(space.name, "a")
        spec = {"kind": kind, "image": self.image, "workload": workload}
        body = {"apiVersion": RUNNER.api_version, "kind": "Runner", "metadata": {"name": "a"}}
        self.created = self.api.create(RUNNER.path(space.name), body | {"spec": spec})

    def edit(self, **spec):
        self.api.merge(self.path, {"spec": spec})

    def wait(self, state, reason=None):
        """Returns the message."""
        try:
            found = wait_for(lambda: is_in(r := self.api.get(self.path), state, reason) and r, "")
        except TimeoutError:
            raise AssertionError(f"Not {state} {reason}: {self.api.get(self.path)}") from None
        return conditions(found)["Ready"]["message"]

    def wait_for_message(self, text):
        def says_it():
            return text in str(self.api.get(self.path).get("status"))

        wait_for(says_it, f"the message {text!r}")

    def reasons(self, generation):
        """Every reason that was reported at this generation, in order and without repeats."""
        last, reasons = self.api.get(self.path)["metadata"]["resourceVersion"], []
        since = self.created["metadata"]["resourceVersion"]
        for event in self.api.watch(RUNNER.path(self.space.name), since):
            said = conditions(event["object"]).get("Ready", {})
            if said.get("observedGeneration") == generation and [said["reason"]] != reasons[-1:]:
                reasons.append(said["reason"])
            if event["object"]["metadata"]["resourceVersion"] == last:
                return reasons
        raise AssertionError("The watch ended early.")

    def pod(self, name):
        return self.api.find(POD.path(self.space.name, name))

    def delete_pod(self, name):
        self.api.delete(POD.path(self.space.name, name))

    def requests(self, since=0):
        logged = self.space.cluster.audit.requests(since)
        return [r for r in logged if (r.agent, r.namespace) == ("runner-operator", self.space.name)]

    def lists(self, since=0):
        found = [request.resource for request in self.requests(since) if request.verb == "list"]
        return [resource for resource in found if resource in ("pods", "events")]

    def wait_for_lists(self, count=2):
        """After the second list, the verdict from the first one has been written."""
        mark = self.space.cluster.audit.mark()
        wait_for(lambda: self.lists(mark).count("pods") >= count, "the pods to be listed", 120)


@pytest.fixture(scope="module")
def runner_operator(request, cluster, tmp_path_factory):
    """It runs with the permissions that `rbac` prints."""
    folder = tmp_path_factory.mktemp("manifests")
    for word in ("crd", "rbac"):
        (folder / f"{word}.yaml").write_text(printed(word))
    cluster.install(folder)
    operator = make_operator(request, cluster, "default")
    yield operator
    operator.stop()


def make_operator(request, cluster, home, *flags):
    return OperatorProcess(
        cluster,
        *flags,
        short_timeouts=not request.config.getoption("--default-timing"),
        program=[PROGRAM],
        user={"token": cluster.service_account_token(home, "runner-operator")},
        serves=("runner-operator", "runners"),
    )


@pytest.fixture
def operator(runner_operator):
    runner_operator.start()
    runner_operator.wait_until_ready()
    return runner_operator


def test_a_canary_that_is_rolled_back_is_not_ready_until_it_is_replaced(cluster, space, operator):
    runner = Runner(space, replicas=3, updateStrategy={"rollingUpdate": {"partition": 2}})
    runner.wait("Ready")
    runner.edit(image=(canary := new_image()))
    runner.wait("Ready")
    cluster.node.hold_deletion(canary)
    runner.edit(image=runner.image)
    runner.wait_for_message("2 of 3 pods are updated")
    runner.wait("Reconciling", "RollingOut")
    cluster.node.release(canary)
    runner.wait("Ready")
    assert runner.pod("a-2")["spec"]["containers"][0]["image"] == runner.image
    assert set(runner.reasons(3)[:-1]) <= {"RollingOut", "Scaling"}


def test_on_delete_is_paused_only_while_an_old_pod_is_not_terminating(cluster, space, operator):
    runner = Runner(space, replicas=1, **ON_DELETE)
    runner.wait("Ready")
    runner.edit(image=(second := new_image()))
    runner.wait("Stalled", "RolloutPaused")
    cluster.node.hold_deletion(runner.image)
    runner.delete_pod("a-0")
    runner.wait("Reconciling", "RollingOut")
    cluster.node.release(runner.image)
    runner.wait("Ready")

    cluster.node.hold_deletion(second)
    runner.delete_pod("a-0")
    runner.wait("Reconciling", "PodsLost")
    runner.edit(workload={"minReadySeconds": 1})  # Ready has not held at this generation.
    runner.wait_for_lists()
    cluster.node.release(second)
    runner.wait("Ready")
    assert runner.reasons(2)[-2:] == ["RolloutComplete", "PodsLost"]
    assert "RolloutPaused" not in runner.reasons(3)


def test_an_evicted_pod_whose_replacement_never_starts_is_lost(cluster, space, operator):
    runner = Runner(space, replicas=1)
    runner.wait("Ready")
    cluster.node.hold_deletion(runner.image)
    runner.delete_pod("a-0")
    runner.wait("Reconciling", "PodsLost")
    cluster.node.hold(runner.image)
    space.api.delete(POD.path(space.name, "a-0"), gracePeriodSeconds=0)
    wait_for(lambda: runner.pod("a-0"), "the replacement")
    runner.wait_for_message("0 of 1 pods are available")
    assert runner.reasons(1)[-2:] == ["RolloutComplete", "PodsLost"]
    wait_for(lambda: space.list(EVENT, fieldSelector="reason=PodsLost"), "the Event")


def test_a_quota_stalls_a_stateful_set_also_across_a_restart(cluster, space, operator, timed):
    set_quota(space, pods=1)
    with timed("A StatefulSet's pods are refused", 30):
        runner = Runner(space, replicas=2)
        runner.wait_for_message('pods "a-1" is forbidden: exceeded quota: q')
    runner.wait("Stalled", "QuotaExceeded")
    operator.stop()
    mark = cluster.audit.mark()
    operator.start()
    runner.wait_for_lists()
    assert [r for r in runner.requests(mark) if r.is_write and r.resource != "events"] == []
    runner.edit(workload={"replicas": 1})
    runner.wait("Ready")


@pytest.mark.parametrize("kind", ["StatefulSet", "DaemonSet"])
def test_an_old_refusal_stalls_no_new_spec(new_space, operator, timed, kind):
    space = new_space(**RESTRICTED)
    with timed(f"Pod Security refuses the pods of a {kind}", 30):
        runner = Runner(space, kind, **({"replicas": 2} if kind == "StatefulSet" else {}))
        assert 'violates PodSecurity "restricted' in runner.wait("Stalled", "PodsRejected")
    runner.edit(pod=restricted_pod(UNPULLABLE))
    runner.wait_for_message("pods are updated")
    if kind == "StatefulSet":  # Its second pod is still missing.
        runner.wait_for_lists()
    assert runner.reasons(2) == ["RollingOut"]


def test_a_new_pod_that_does_not_start_may_only_be_slow(space, operator):
    runner = Runner(space, replicas=2)
    runner.wait("Ready")
    runner.edit(image=UNPULLABLE)
    runner.wait_for_lists(3)
    assert runner.reasons(2) == ["RollingOut"]


def test_a_bad_pod_that_blocks_a_good_image_is_named(space, operator, timed):
    runner = Runner(space, replicas=2)
    runner.wait("Ready")
    runner.edit(image=UNPULLABLE)
    runner.wait_for_message("1 of 2 pods are updated")
    with timed("A bad pod blocks a StatefulSet", 60):
        runner.edit(image=new_image())
        command = runner.wait("Stalled", "RolloutBlocked").partition("Run: kubectl ")[2]
    assert command == f"delete pod -n {space.name} a-1"
    space.cluster.kubectl(*shlex.split(command))
    runner.wait("Ready")


def test_a_pod_that_would_come_back_old_is_not_to_be_deleted_yet(cluster, space, operator):
    runner = Runner(space, replicas=2, updateStrategy={"type": "RollingUpdate"})
    runner.wait("Ready")
    cluster.node.fail(runner.image)
    runner.edit(image=new_image())
    advice = runner.wait("Stalled", "RolloutBlocked")
    assert "`rollingUpdate: {partition: 0}`" in advice
    assert "kubectl delete" not in advice
    runner.edit(workload={"updateStrategy": {"rollingUpdate": {"partition": 0}}})
    for name in ("a-0", "a-1"):
        runner.wait_for_message(f"kubectl delete pod -n {space.name} {name}")
        runner.delete_pod(name)
    runner.wait("Ready")


def test_the_pods_of_earlier_ordinals_are_not_ready(space, operator):
    set_quota(space, pods=2)
    runner = Runner(space, replicas=2)
    runner.wait("Ready")
    runner.edit(workload={"ordinals": {"start": 5}})
    assert 'pods "a-5" is forbidden' in runner.wait("Stalled", "QuotaExceeded")
    assert "RolloutComplete" not in runner.reasons(2)
    space.api.delete(f"{space.path}/resourcequotas/q")
    runner.edit(workload={"ordinals": {"start": 6}})
    runner.wait("Ready")
    assert [pod["metadata"]["name"] for pod in space.list(POD)] == ["a-6", "a-7"]


def test_without_the_permission_it_goes_by_the_counts(request, cluster, new_space, runner_operator):
    runner_operator.stop()
    space = new_space()
    documents = printed("rbac", f"--namespace={space.name}", f"--account-namespace={space.name}")
    for document in yaml.safe_load_all(documents):
        if "rules" in document:
            document["rules"] = [r for r in document["rules"] if r["resources"] != ["pods"]]
        space.kubectl("apply", body=document)
    operator = make_operator(request, cluster, space.name, f"--namespace={space.name}")
    request.addfinalizer(operator.stop)
    operator.start()
    runner = Runner(space, replicas=1, **ON_DELETE)
    runner.wait("Ready")
    runner.edit(image=new_image())
    runner.wait("Stalled", "RolloutPaused")
    runner.wait_for_lists()
    assert operator.log().count("Missing permission: list pods") == 1
    assert operator.readyz() == "ok"


def test_a_daemon_set_rolls_out_and_loses_its_pod(cluster, space, operator):
    runner = Runner(space, "DaemonSet")
    assert runner.wait("Ready", "RolloutComplete") == "1 of 1 pods are available."
    cluster.node.fail(runner.image)
    runner.wait("Reconciling", "PodsLost")
    runner.edit(image=new_image())
    runner.wait("Ready")
    assert runner.reasons(2) == ["RollingOut", "RolloutComplete"]
    runner.edit(image=new_image(), workload=ON_DELETE)
    runner.wait("Stalled", "RolloutPaused")


def test_a_daemon_set_whose_surge_is_refused(space, operator):
    set_quota(space, pods=1)
    surge = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
    runner = Runner(space, "DaemonSet", updateStrategy=surge)
    runner.wait("Ready")
    runner.edit(image=UNPULLABLE)
    assert 'pods "a-*" is forbidden' in runner.wait("Stalled", "QuotaExceeded")


def test_a_job_is_suspended_refused_running_and_complete(cluster, space, operator):
    set_quota(space, pods=0)
    runner = Runner(space, "Job", suspend=True)
    runner.wait("Stalled", "JobSuspended")
    runner.edit(workload={"suspend": False})
    assert "exceeded quota: q" in runner.wait("Stalled", "QuotaExceeded")
    space.api.delete(f"{space.path}/resourcequotas/q")
    runner.wait("Reconciling", "JobRunning")
    cluster.node.complete(runner.image)
    runner.wait("Ready", "JobComplete")


def test_a_job_that_backs_off_is_not_stalled_by_the_quota_that_its_pod_has_freed(space, operator):
    set_quota(space, pods=1)
    runner = Runner(space, "Job", parallelism=2, completions=2)
    runner.wait("Reconciling", "JobRunning")
    wait_for(lambda: space.list(EVENT, fieldSelector="reason=FailedCreate"), "the refusal")
    # Not by the node, which dates a failure back. A later date makes the back-off long enough.
    (pod,) = space.list(POD)
    ended = {"exitCode": 1, "finishedAt": timestamp(datetime.now(UTC) + timedelta(minutes=2))}
    container = {"name": "main", "image": runner.image, "state": {"terminated": ended}}
    failed = {"status": {"phase": "Failed", "containerStatuses": [container]}}
    space.api.merge(f"{POD.path(space.name, pod['metadata']['name'])}/status", failed)
    runner.wait_for_lists()
    assert "QuotaExceeded" not in runner.reasons(1)[runner.reasons(1).index("JobRunning") :]
    runner.wait("Reconciling", "JobPending")


def test_a_job_past_its_deadline_has_failed_while_its_pod_terminates(cluster, space, operator):
    cluster.node.hold_deletion(image := new_image())
    runner = Runner(space, "Job", image, activeDeadlineSeconds=3)
    assert "DeadlineExceeded" in runner.wait("Stalled", "JobFailed")
    assert space.list(POD)
    cluster.node.release(image)


def test_a_job_fails_for_good(cluster, space, operator):
    cluster.node.abort(image := new_image())
    runner = Runner(space, "Job", image, backoffLimit=1)
    assert "BackoffLimitExceeded" in runner.wait("Stalled", "JobFailed")


def test_a_subclass_of_metadata_reads_annotations(space, operator):
    runner = Runner(space, replicas=0)
    runner.wait("Ready")
    space.api.merge(runner.path, {"metadata": {"annotations": {"note": "hello"}}})
    runner.wait_for_message("'note': 'hello'")
    assert runner.lists() == []
