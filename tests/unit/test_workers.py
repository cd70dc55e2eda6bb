"""The workers, in process: which passes start, and what is said when they do not end."""

import asyncio
from collections import Counter
from contextlib import asynccontextmanager

from specstatus import ready
from specstatus.controller.schedule.queue import Priority
from specstatus.controller.schedule.slots import WORKERS
from specstatus.controller.settings import Timing
from specstatus.kinds import Secret
from tests.unit.harness import KEY, Harness, until

HUNG = ("other", "hung")


class Passes:
    """Counts them by name. Those of a parent whose name starts with "hung" wait for the gate."""

    def __init__(self):
        self.counts, self.gate = Counter(), asyncio.Event()

    async def __call__(self, thing, writer):
        self.counts[thing.metadata.name] += 1
        if thing.metadata.name.startswith("hung"):
            await self.gate.wait()
        await writer.write_status(ready("Done", ""))


@asynccontextmanager
async def working(harness):
    task = asyncio.create_task(harness.workers.run())
    yield
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()


def test_changes_during_a_pass_give_one_more_pass_and_its_own_write_gives_none():
    async def scenario():
        harness = Harness(passes := Passes())
        async with working(harness):
            harness.add_parent(HUNG)
            await until(lambda: passes.counts["hung"])
            for _ in range(3):
                harness.workers.queue.add(HUNG, Priority.EVENT, 0)
            assert passes.counts["hung"] == 1
            passes.gate.set()
            await until(lambda: harness.said(HUNG) and harness.workers.oldest_work()[1] is None)
        assert passes.counts["hung"] == 2

    asyncio.run(scenario())


def test_no_more_passes_run_than_there_are_workers():
    async def scenario():
        harness = Harness(passes := Passes())
        for number in range(WORKERS + 5):
            harness.add_parent(("space", f"hung-{number}"))
        async with working(harness):
            await until(lambda: len(passes.counts) >= WORKERS)
            assert len(harness.workers.queue) == 5
            passes.gate.set()
            await until(lambda: len(passes.counts) == WORKERS + 5)

    asyncio.run(scenario())


def test_a_namespace_whose_cache_is_behind_waits_and_no_other_does():
    async def scenario():
        harness = Harness(Passes())
        secrets = harness.context.referenced[Secret].store
        secrets.set_unwatched({"behind"})
        harness.add_parent(("behind", "b"))
        harness.add_parent()
        async with working(harness):
            await until(harness.said)
            assert not harness.said(("behind", "b"))
            secrets.set_unwatched(set())
            await until(lambda: harness.said(("behind", "b")))

    asyncio.run(scenario())


def test_a_pass_that_hangs_is_logged_once_and_fails_readiness_until_it_ends(caplog):
    async def scenario():
        harness = Harness(passes := Passes(), Timing(stuck=0.01))
        harness.add_parent(HUNG)
        async with working(harness):
            await until(lambda: harness.health.problems)
            assert "The oldest is Thing other/hung." in harness.health.problems[0]
            harness.add_parent()
            await until(harness.said)
            passes.gate.set()
            await until(lambda: harness.said(HUNG) and not harness.health.problems)

    asyncio.run(scenario())
    named = [r.subject["name"] for r in caplog.records if "has run for over" in r.getMessage()]
    assert named.count("hung") == 1


def test_a_pass_that_lost_its_lease_runs_again_under_the_next_one():
    async def scenario():
        harness = Harness(passes := Passes())
        harness.add_parent(HUNG)
        async with working(harness):
            await until(lambda: passes.counts["hung"])
        assert (harness.api.writes, harness.workers.oldest_work()) == ([], (0, None))
        passes.gate.set()
        async with working(harness):
            await until(lambda: harness.said(HUNG))

    asyncio.run(scenario())


def test_a_deleted_parent_is_forgotten_with_all_that_it_has_read():
    async def reconcile(thing, writer):
        await writer.read(Secret, "a")
        await writer.write_status(ready("Done", "", recheck_within=600))

    async def scenario():
        harness = Harness(reconcile)
        harness.add_parent()
        async with working(harness):
            await until(lambda: harness.said() and harness.workers.oldest_work()[1] is None)
            gone = {"metadata": {"namespace": KEY[0], "name": KEY[1], "resourceVersion": "999"}}
            harness.context.parents.remember(gone, deleted=True)
        assert harness.reconciler._memories == harness.context.referenced[Secret]._readers == {}

    asyncio.run(scenario())
