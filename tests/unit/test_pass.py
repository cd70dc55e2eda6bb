"""One pass, in process: whatever the author's code does, the outcome and the status say so."""

import asyncio
import dataclasses
import gc
import sys
import warnings
from contextlib import suppress

import pytest

from specstatus import Kind, Metadata, Model, Object, Status, ready, reconciling, stalled
from specstatus.controller.outcome import SUPERSEDED
from specstatus.controller.reconcile.passes import CALLS_AT_ONCE
from specstatus.controller.watch.store import Cache
from specstatus.errors import ApiError, UsageError
from specstatus.kinds import ConfigMap, Secret
from tests.unit.harness import KEY, Harness, Thing, ThingStatus, raising, until

DONE = ready("Done", "")
AWAY = raising(ApiError(503, "away"))


def run(reconcile, before=None, **options):
    harness = Harness(reconcile, **options)
    harness.api.before = before or {}
    return harness, asyncio.run(harness.run_pass())


async def fail():
    await asyncio.sleep(0)
    raise ZeroDivisionError


async def fails_in_a_group(thing, writer):
    async with asyncio.TaskGroup() as group:
        group.create_task(fail())
        group.create_task(writer.apply(ConfigMap, {}))


async def exits(thing, writer):
    sys.exit(3)


async def cancels_itself(thing, writer):
    asyncio.current_task().cancel()
    await asyncio.sleep(0)


async def raises_an_api_error_of_its_own(thing, writer):
    raise ApiError(409, "from the author's own client")


async def reports_what_cannot_be_sent(thing, writer):
    await writer.write_status(DONE, ThingStatus(id=object()))


async def says_nothing(thing, writer):
    pass


async def discards_its_mistake(thing, writer):
    with suppress(Exception):
        writer.event("not a reason", "")
    await writer.write_status(DONE)


@pytest.mark.parametrize(
    "reconcile",
    [
        fails_in_a_group,
        exits,
        cancels_itself,
        raises_an_api_error_of_its_own,
        reports_what_cannot_be_sent,
        says_nothing,
        discards_its_mistake,
    ],
)
def test_a_bug_stalls_its_object_and_backs_off(reconcile):
    harness, outcome = run(reconcile)
    assert harness.said() == "Stalled InternalError"
    assert (outcome.result, outcome.back_off_to) == ("error", 20)


async def reads_in_a_group(thing, writer):
    async with asyncio.TaskGroup() as group:
        group.create_task(writer.read(Secret, "a"))
        group.create_task(asyncio.Event().wait())


async def discards_a_read_and_claims_ready(thing, writer):
    await asyncio.gather(writer.read(Secret, "a"), return_exceptions=True)
    await writer.write_status(DONE)


async def discards_a_read_and_reports_the_obstacle(thing, writer):
    await asyncio.gather(writer.read(Secret, "a"), return_exceptions=True)
    await writer.write_status(writer.obstacle or DONE)


async def discards_a_read_after_ready(thing, writer):
    await writer.write_status(DONE)
    await asyncio.gather(writer.read(Secret, "a"), return_exceptions=True)


@pytest.mark.parametrize(
    "reconcile",
    [
        reads_in_a_group,
        discards_a_read_and_claims_ready,
        discards_a_read_and_reports_the_obstacle,
        discards_a_read_after_ready,
    ],
)
def test_a_failed_call_is_reported_and_tried_again(reconcile):
    harness = Harness(reconcile)
    harness.api.before["secrets"] = AWAY
    harness.context.referenced[Secret].store.set_unwatched({None})  # So every read is live.
    outcome = asyncio.run(harness.run_pass())
    assert (harness.said(), outcome.back_off_to) == ("Reconciling Retrying", 5)


def test_a_superseded_apply_that_is_discarded_ends_the_pass_with_no_write():
    async def reconcile(thing, writer):
        await asyncio.gather(writer.apply(ConfigMap, {}), return_exceptions=True)
        assert writer.obstacle
        await asyncio.gather(writer.prune(), writer.write_status(DONE), return_exceptions=True)

    async def edit_the_parent():
        harness.stored()["metadata"]["generation"] = 2
        harness.api.put(Thing.KIND.path(*KEY), harness.stored())

    harness = Harness(reconcile)
    body = {"metadata": {"uid": "uid", "generation": 1}, "status": {"observedGeneration": 1}}
    harness.context.parents.remember(harness.api.put(Thing.KIND.path(*KEY), body))
    harness.api.before["configmaps"] = edit_the_parent
    assert asyncio.run(harness.run_pass()) is SUPERSEDED
    assert harness.api.writes == []


async def forgets_to_await(thing, writer):
    writer.apply(ConfigMap, {})
    await writer.write_status(DONE)


async def leaves_a_task_behind(thing, writer):
    asyncio.create_task(writer.apply(ConfigMap, {}))  # noqa: RUF006
    await asyncio.sleep(0)
    await writer.write_status(writer.obstacle or DONE)


async def gives_up_on_a_call(thing, writer):
    with suppress(TimeoutError):
        await asyncio.wait_for(writer.apply(ConfigMap, {}), 0.001)
    await writer.write_status(DONE)


@pytest.mark.parametrize("reconcile", [forgets_to_await, leaves_a_task_behind, gives_up_on_a_call])
def test_an_unfinished_call_is_an_obstacle_and_writes_nothing_later(reconcile):
    async def scenario():
        harness, gate = Harness(reconcile), asyncio.Event()
        harness.api.before["configmaps"] = gate.wait
        outcome = await harness.run_pass()
        gate.set()
        await until(lambda: len(asyncio.all_tasks()) == 1)
        assert (harness.said(), outcome.back_off_to) == ("Reconciling Unfinished", 5)
        assert harness.api.writes == [("PATCH", "things/a/status")]

    with warnings.catch_warnings(action="ignore"):  # Python's own, about the forgotten await.
        asyncio.run(scenario())
        gc.collect()


def test_a_writer_refuses_every_call_after_its_pass():
    async def reconcile(thing, writer):
        kept.append(writer)
        await writer.write_status(DONE)

    kept = []
    harness, _ = run(reconcile)
    with pytest.raises(UsageError, match="apply was called after its pass had ended"):
        asyncio.run(kept[0].apply(ConfigMap, {}))
    with pytest.raises(UsageError, match="event was called after its pass had ended"):
        kept[0].event("Late", "")
    assert harness.api.writes == [("PATCH", "things/a/status")]


def test_a_pass_that_ignores_its_timeout_can_write_no_more():
    async def reconcile(thing, writer):
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        await writer.apply(ConfigMap, {})

    harness, _ = run(reconcile, timeout=0.001)
    assert harness.said() == "Reconciling TimedOut"
    assert harness.api.writes == [("PATCH", "things/a/status")]


def test_a_cancelled_pass_waits_for_the_authors_code_and_writes_nothing():
    async def reconcile(thing, writer):
        steps.append("started")
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0)
            steps.append("cleaned up")

    async def scenario():
        task = asyncio.create_task(harness.run_pass())
        await until(lambda: steps)
        task.cancel()
        await asyncio.wait([task])
        assert (task.cancelled(), steps, harness.api.writes) == (
            True,
            ["started", "cleaned up"],
            [],
        )

    steps, harness = [], Harness(reconcile)
    asyncio.run(scenario())


def test_only_a_few_calls_run_at_once():
    async def reconcile(thing, writer):
        manifests = ({"metadata": {"name": f"c{number}"}} for number in range(500))
        await asyncio.gather(*(writer.apply(ConfigMap, manifest) for manifest in manifests))
        await writer.write_status(DONE)

    async def count():
        counts.append(counts[-1] + 1)
        await asyncio.sleep(0)
        counts.append(counts[-1] - 1)

    counts = [0]
    harness, _ = run(reconcile, {"configmaps": count})
    assert (max(counts), len(harness.api.writes)) == (CALLS_AT_ONCE, 501)


def test_a_child_that_is_gone_and_no_longer_applied_is_forgotten():
    async def reconcile(thing, writer):
        if thing.status.observed_generation < 0:
            await writer.apply(ConfigMap, {})
        await writer.write_status(DONE)

    harness, _ = run(reconcile)
    asyncio.run(harness.run_pass())
    assert len(harness.reconciler._memories[KEY].children) == 1
    harness.context.owned[ConfigMap].store.cache = Cache()
    asyncio.run(harness.run_pass())
    assert harness.reconciler._memories[KEY].children == {}


@pytest.mark.parametrize(
    ("change", "is_written"),
    [
        ({"metadata": {"labels": {"a": "b"}}}, True),
        ({"status": {"conditions": [{"type": "Theirs", "status": "False"}]}}, True),
        ({"metadata": {"generation": 2}}, False),
        ({"metadata": {"uid": "another"}}, False),
        ({"status": {"id": 8}}, False),
    ],
)
def test_a_status_is_dropped_only_if_what_it_rests_on_has_changed(change, is_written):
    async def reconcile(thing, writer):
        await writer.write_status(DONE, ThingStatus(id=7))

    async def somebody_was_first():
        del harness.api.before["/status"]
        stored = harness.stored()
        changed = {part: stored.get(part, {}) | fields for part, fields in change.items()}
        harness.api.put(Thing.KIND.path(*KEY), stored | changed)
        raise ApiError(409, "conflict")

    harness = Harness(reconcile)
    harness.api.before["/status"] = somebody_was_first
    harness.add_parent()
    queue = harness.workers.queue
    queue.take(0, lambda namespace: True)
    outcome = asyncio.run(harness.run_pass())
    assert (harness.stored().get("status", {}).get("id") == 7) == is_written
    # Either way there is another pass at once, which sees the change.
    queue.done(KEY, 0, own_writes=outcome.own_writes)
    assert len(queue) == 1 if is_written else outcome is SUPERSEDED


@pytest.mark.parametrize("make", [ready, reconciling, stalled])
@pytest.mark.parametrize(("seconds", "expected"), [(30, 30), (0, 0.1), (-5, 0.1), (None, None)])
def test_any_state_can_ask_for_another_pass(make, seconds, expected):
    async def reconcile(thing, writer):
        await writer.write_status(make("Because", "", recheck_within=seconds))

    assert run(reconcile)[1].again_after == expected


@pytest.mark.parametrize("seconds", ["5", float("nan")])
def test_a_recheck_that_is_no_number_is_named(seconds):
    with pytest.raises(ValueError, match="recheck_within is a number of seconds"):
        reconciling("Waiting", "", recheck_within=seconds)


def test_a_finalizer_stays_while_a_call_in_finalize_has_failed():
    async def finalize(thing, writer):
        with suppress(Exception):
            await writer.read(Secret, "a")

    harness = Harness(says_nothing, finalize=finalize)
    harness.add_parent(finalizers=["example.com/op"], deletionTimestamp="now")
    harness.api.before["secrets"] = AWAY
    asyncio.run(harness.run_pass())
    assert harness.stored()["metadata"]["finalizers"] == ["example.com/op"]
    harness.api.before.clear()
    asyncio.run(harness.run_pass())
    assert harness.stored()["metadata"]["finalizers"] == []


@pytest.mark.parametrize(("model", "method"), [(Secret, "list"), (ConfigMap, "children")])
def test_a_list_from_a_cache_that_fell_behind_interrupts_the_pass(model, method):
    async def reconcile(thing, writer):
        for store in harness.context.stores_of(model.KIND):
            store.set_unwatched({"space"})
        await getattr(writer, method)(model)
        await writer.write_status(DONE)

    harness = Harness(reconcile)
    asyncio.run(harness.run_pass())
    assert harness.said() == "Reconciling Retrying"


class Annotated(Metadata, frozen=True, kw_only=True):
    annotations: dict[str, str]


class AnnotatedSecret(Object, frozen=True):
    KIND = Kind("v1", "Secret", "secrets")

    metadata: Annotated


class ThingWithSize(Thing, frozen=True, kw_only=True):
    size: int


def test_a_listed_object_that_does_not_fit_its_model_is_named():
    async def reconcile(thing, writer):
        await writer.list(AnnotatedSecret)

    harness = Harness(reconcile, reads=[AnnotatedSecret])
    body = {"metadata": {"uid": "uid", "generation": 1}, "status": {"observedGeneration": 1}}
    harness.context.parents.remember(harness.api.put(Thing.KIND.path(*KEY), body))
    secret = harness.api.put(Secret.KIND.path("space", "odd"), {"metadata": {}})
    harness.context.referenced[AnnotatedSecret].store.remember(secret)
    asyncio.run(harness.run_pass())
    assert harness.said() == "Stalled Unreadable"
    assert "Cannot read Secret odd" in str(harness.stored())


def test_an_unreadable_parent_stays_so_while_it_cannot_be_read_again():
    harness = Harness(None, model=ThingWithSize)
    harness.add_parent()

    async def fail_once():
        harness.api.before.clear()
        await AWAY()

    harness.api.before["things"] = fail_once
    asyncio.run(harness.run_pass())
    assert harness.said() == "Stalled Unreadable"


def test_an_outage_just_after_a_child_has_vanished_is_no_bug():
    async def reconcile(thing, writer):
        await writer.apply(ConfigMap, {"data": {"size": str(thing.metadata.generation)}})
        await writer.write_status(writer.obstacle or ready("Done", ""))

    async def conflict_and_go_away():
        harness.api.objects.pop(ConfigMap.KIND.path(*KEY), None)
        if step := next(steps, AWAY):
            await step()

    harness, _ = run(reconcile)
    harness.add_parent(generation=2)
    steps = iter([raising(ApiError(409, "conflict")), None])
    harness.api.before["configmaps"] = conflict_and_go_away
    asyncio.run(harness.run_pass())
    assert harness.said() == "Reconciling Retrying"


def test_a_reconcile_that_is_not_async_is_named():
    harness, _ = run(lambda thing, writer: None)
    assert "Declare it with async def." in str(harness.stored()["status"])


class Member(Model, frozen=True):
    open_ports: frozenset[int | None] = frozenset()


@dataclasses.dataclass(frozen=True)
class Zone:
    names: frozenset[int | str]


class StatusWithSets(Status, frozen=True):
    members: frozenset[Member] = frozenset()
    zone: Zone | None = None


class ThingWithSets(Thing, frozen=True, kw_only=True):
    status: StatusWithSets = StatusWithSets()


def test_sets_whose_items_have_no_order_are_written_once_and_in_a_fixed_order():
    members = frozenset({Member(frozenset({None, 2})), Member(frozenset({1}))})

    async def reconcile(thing, writer):
        await writer.write_status(DONE, StatusWithSets(members=members, zone=Zone({1, "a"})))

    harness, _ = run(reconcile, model=ThingWithSets)
    assert harness.said() == "Ready Done"
    status = harness.stored()["status"]
    assert status["members"] == [{"openPorts": [1]}, {"openPorts": [2, None]}]
    assert status["zone"] == {"names": ["a", 1]}
    harness.reconciler.forget(KEY)  # As a restart does.
    assert not asyncio.run(harness.run_pass()).faulted
    assert harness.api.writes == [("PATCH", "things/a/status")]
