"""When pods and Events are listed, and what is concluded from them. The clock is the test's."""

import asyncio
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import msgspec
import pytest

from specstatus import Model, job_state, rollout_state
from specstatus.controller.children import pod_evidence
from specstatus.controller.settings import Timing
from specstatus.errors import ApiError
from specstatus.kinds import Deployment, Job, StatefulSet

METADATA = {"name": "a", "namespace": "n", "uid": "u", "generation": 2}
PARENT = {"metadata": METADATA}
NOW = datetime.now(UTC)


def ago(seconds):
    return (NOW - timedelta(seconds=seconds)).isoformat()


def stateful_set(existing, updated, ready, model=StatefulSet, revision="old", generation=2, **spec):
    status = {"observedGeneration": generation, "replicas": existing, "updatedReplicas": updated}
    status |= {"readyReplicas": ready, "availableReplicas": ready}
    status |= {"currentRevision": revision, "updateRevision": "new"}
    status |= {"currentReplicas": existing - updated}
    metadata = METADATA | {"generation": generation}
    body = {"metadata": metadata, "spec": {"replicas": 2} | spec, "status": status}
    return msgspec.convert(body, model)


def job(**status):
    return msgspec.convert({"metadata": METADATA, "status": {"startTime": ago(99)} | status}, Job)


def pod(ordinal, revision="new", ready=True, age=100, owner="u", **metadata):
    reference = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "a", "uid": owner}
    metadata |= {"name": f"a-{ordinal}", "namespace": "n", "creationTimestamp": ago(age)}
    metadata |= {"labels": {"controller-revision-hash": revision}, "ownerReferences": [reference]}
    conditions = [{"type": "Ready", "status": str(ready)}]
    return {"metadata": metadata, "status": {"conditions": conditions}}


def failed_pod(seconds_ago):
    container = {"state": {"terminated": {"finishedAt": ago(seconds_ago)}}}
    return pod(0) | {"status": {"phase": "Failed", "containerStatuses": [container]}}


def event(age=50, message="exceeded quota", reason="FailedCreate"):
    seen = {"reason": reason, "message": message, "lastTimestamp": ago(age)}
    return {"metadata": {"name": "e"}} | seen


class Passes:
    """Runs passes over one child, with given answers to the lists."""

    def __init__(self):
        self.pods, self.events, self.error = [], [], None
        self.now, self.lists, self.memory = 100.0, [], pod_evidence.EvidenceMemory()

    async def list_all(self, api, request, take, seconds):
        self.lists.append(plural := request.path.rpartition("/")[2])
        if self.error:
            raise self.error
        for body in getattr(self, plural):
            take(body)

    def run(self, child, after=0):
        self.now += after
        running = pod_evidence.with_pod_evidence(None, child, Timing(), self.memory)
        child, self.outcome = asyncio.run(running)
        return job_state(child) if isinstance(child, Job) else rollout_state(child, PARENT)


@pytest.fixture
def passes(monkeypatch):
    passes = Passes()
    monkeypatch.setattr(pod_evidence, "list_all", passes.list_all)
    monkeypatch.setattr(pod_evidence, "time", SimpleNamespace(monotonic=lambda: passes.now))
    return passes


SHORT, ONE_OLD = stateful_set(1, 1, 1), stateful_set(2, 1, 1)
PARALLEL = {"podManagementPolicy": "Parallel"}
CANARY = {"updateStrategy": {"rollingUpdate": {"partition": 1}}}
ON_DELETE = {"updateStrategy": {"type": "OnDelete"}}
BAD = {"revision": "old", "ready": False}
REFUSALS = {
    "a pod is due": (SHORT, [pod(0)], [event()], True),
    "a pod was created since": (SHORT, [pod(0, age=10)], [event()], False),
    "the next pod must wait": (stateful_set(1, 1, 0), [pod(0, ready=False)], [event()], False),
    "it need not wait": (stateful_set(1, 1, 0, **PARALLEL), [pod(0, ready=False)], [event()], True),
    "a stranger's pod": (SHORT, [pod(0), pod(1, owner="other")], [event()], True),
    "ordinals from 5": (
        stateful_set(1, 1, 0, ordinals={"start": 5}),
        [pod(5, ready=False)],
        [event()],
        False,
    ),
    "a Job": (job(), [], [event()], True),
    "a Job whose pod has come and gone": (
        job(),
        [],
        [event(), event(9, "", "SuccessfulCreate")],
        False,
    ),
    "a Job whose pod has failed since": (job(), [failed_pod(9)], [event()], False),
    "a Job whose pod had failed before": (job(), [failed_pod(60)], [event()], True),
    "a Job that is about to complete": (
        job(conditions=[{"type": "SuccessCriteriaMet", "status": "True"}]),
        [],
        [event()],
        False,
    ),
    "a Job that runs": (job(active=1), [], [event()], False),
}
OLD_PODS = {
    "an old pod is unready": (ONE_OLD, [pod(0), pod(1, **BAD)], "RolloutBlocked"),
    "only since a moment": (ONE_OLD, [pod(0), pod(1, **BAD, age=-86400)], "RollingOut"),
    "it is terminating": (ONE_OLD, [pod(0), pod(1, **BAD, deletionTimestamp=ago(0))], "RollingOut"),
    "a new pod is slow": (ONE_OLD, [pod(0, "old"), pod(1, ready=False)], "RollingOut"),
    "Parallel": (stateful_set(2, 1, 1, **PARALLEL), [pod(0), pod(1, **BAD)], "RollingOut"),
    "deleting would not help": (
        stateful_set(2, 0, 1, **CANARY),
        [pod(0, **BAD), pod(1, "old")],
        "RollingOut",
    ),
    "left below the partition": (
        stateful_set(2, 1, 2, revision="new", **CANARY),
        [pod(0, "other"), pod(1)],
        "RolloutBlocked",
    ),
    "OnDelete": (stateful_set(2, 1, 2, **ON_DELETE), [pod(0, "old"), pod(1)], "RolloutPaused"),
    "OnDelete, a new pod is slow": (
        stateful_set(2, 1, 1, **ON_DELETE),
        [pod(0, "old"), pod(1, ready=False)],
        "RollingOut",
    ),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_an_event_is_believed_only_while_a_pod_is_due(passes, case):
    child, passes.pods, passes.events, is_refused = REFUSALS[case]
    assert (passes.run(child).reason == "QuotaExceeded") == is_refused


@pytest.mark.parametrize("case", OLD_PODS)
def test_old_pods(passes, case):
    child, passes.pods, reason = OLD_PODS[case]
    assert passes.run(child).reason == reason
    assert passes.lists == ["pods"]


def test_the_latest_refusal_is_given_in_words_that_do_not_change(passes):
    latest = '(combined from similar events): Error creating: pods "a-x7k2p" is forbidden: no'
    passes.events = [event(5, latest), event(50)]
    assert passes.run(job()).message == 'Error creating: pods "a-*" is forbidden: no'


@pytest.mark.parametrize(
    "child",
    [
        stateful_set(2, 2, 2, generation=1),
        stateful_set(2, 2, 0),
        stateful_set(2, 1, 2, generation=1, **CANARY),
        job(active=1),
    ],
)
def test_nothing_is_listed_or_timed_when_it_could_show_nothing(passes, child):
    passes.run(child)
    assert (passes.lists, passes.outcome.again_after) == ([], None)


@pytest.mark.parametrize(("before", "after"), [(0, 5), (5, 0), (0, 1)])
def test_complete_counts_are_believed_once_the_pods_have_the_new_ordinals(passes, before, after):
    child = stateful_set(2, 2, 2, ordinals={"start": after})
    passes.pods = [pod(before), pod(before + 1)]
    assert passes.run(child).reason == "RollingOut"
    passes.events = [event()]
    assert passes.run(child).reason == "QuotaExceeded"
    passes.pods = [pod(after), pod(after + 1)]
    assert (passes.run(child).type, passes.outcome.again_after) == ("Ready", None)
    passes.lists.clear()
    assert (passes.run(child, after=60).type, passes.lists) == ("Ready", [])


@pytest.mark.parametrize(("code", "type"), [(503, "Reconciling"), (403, "Ready")])
def test_only_a_missing_permission_lets_complete_counts_go_unconfirmed(passes, code, type):
    message = 'User "a" cannot list resource "pods" in API group "" in the namespace "n"'
    passes.error = ApiError(code, message)
    assert passes.run(stateful_set(2, 2, 2)).type == type


def test_progress_puts_off_the_list_and_an_early_timer_does_not(passes):
    passes.run(stateful_set(0, 0, 0, replicas=0))
    for existing, ready in [(1, 0), (1, 1), (2, 1), (2, 2)]:
        passes.run(stateful_set(existing, existing, ready, replicas=3), after=3)
    assert (passes.lists, passes.outcome.again_after) == ([], 5)
    passes.run(stateful_set(2, 2, 2, replicas=3), after=5 * 0.8)
    passes.run(stateful_set(2, 2, 2, replicas=3))
    assert (passes.lists, passes.outcome.again_after) == (["pods", "events"], 20)


def test_a_finding_outlasts_a_fault_and_a_flapping_pod_but_not_a_new_pod(passes):
    passes.pods, passes.events = [pod(0)], [event()]
    assert passes.run(stateful_set(1, 1, 1, replicas=3)).type == "Stalled"
    passes.error = ApiError(503, "busy")
    assert passes.run(stateful_set(1, 1, 0, replicas=3), after=20).type == "Stalled"
    assert passes.outcome.again_after == 5
    assert passes.run(stateful_set(2, 2, 1, replicas=3)).type == "Reconciling"


def test_a_job_gains_no_condition_without_a_finding(passes):
    running = pod_evidence.with_pod_evidence(None, job(), Timing(), passes.memory)
    assert asyncio.run(running)[0] == job()
    assert passes.lists == ["pods", "events"]


def test_a_deployment_with_a_status_of_its_own_passes_through(passes):
    class Status(Model, frozen=True):
        replicas: int

    class Narrow(Deployment, frozen=True):
        status: Status

    child = stateful_set(1, 1, 1, Narrow)
    running = pod_evidence.with_pod_evidence(None, child, Timing(), passes.memory)
    assert asyncio.run(running)[0] is child


def test_a_subclass_with_a_spec_of_its_own_passes_through(passes):
    class Spec(Model, frozen=True):
        replicas: int

    class Narrow(StatefulSet, frozen=True):
        spec: Spec

    child = stateful_set(1, 1, 1, Narrow)
    running = pod_evidence.with_pod_evidence(None, child, Timing(), passes.memory)
    assert asyncio.run(running)[0] is child
