"""Leader election and the back-off from an overloaded server, on a simulated clock."""

import asyncio
import copy
import selectors
import time
from types import SimpleNamespace

import pytest

from specstatus.controller.kube.lease import Elector
from specstatus.controller.kube.throttle import LONGEST_PAUSE, Throttle
from specstatus.controller.observe.health import Health
from specstatus.controller.outcome import Superseded
from specstatus.controller.settings import Timing
from specstatus.errors import ApiError


class Clock(selectors.DefaultSelector):
    """When the event loop would wait, the time jumps ahead."""

    now = 1000.0

    def select(self, timeout=None):
        self.now += timeout
        return super().select(0)


@pytest.fixture
def simulate(monkeypatch):
    clock = Clock()

    def run(scenario):
        with monkeypatch.context() as patch:
            patch.setattr(time, "monotonic", lambda: clock.now)
            with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(clock)) as runner:
                runner.run(scenario())

    run.clock = clock
    return run


class Candidate:
    """A process, and its connection to the one Lease. A write must name the present version."""

    def __init__(self, shared):
        self.shared, self.is_frozen, self.is_working = shared, False, False
        self.login, self.health = self, Health()
        self.elector = Elector(self, "space", "lease", self.health, Timing())
        self.task = asyncio.create_task(self.elector.run(self.work))

    async def work(self):
        self.is_working = True
        try:
            await asyncio.Event().wait()
        finally:
            self.is_working = False

    def abandon_connections(self):
        pass

    async def find(self, path):
        await asyncio.sleep(10**6 if self.is_frozen else 0.01)
        return copy.deepcopy(self.shared.get("lease"))

    async def call(self, method, path, body):
        await asyncio.sleep(0.01)
        if body.get("version") != self.shared.get("lease", {}).get("version"):
            raise ApiError(409, "conflict")
        self.shared["lease"] = body | {"version": time.monotonic()}


async def leader_and_standby():
    shared = {}
    both = [Candidate(shared), Candidate(shared)]
    await asyncio.sleep(60)
    standby, leader = sorted(both, key=lambda candidate: candidate.is_working)
    assert (leader.is_working, standby.is_working) == (True, False)
    return leader, standby


async def seconds_until(check):
    started = time.monotonic()
    async with asyncio.timeout(600):
        while not check():  # noqa: ASYNC110
            await asyncio.sleep(0.05)
    return time.monotonic() - started


def test_a_leader_that_is_cut_off_stops_well_before_the_standby_starts(simulate):
    async def scenario():
        leader, standby = await leader_and_standby()
        leader.is_frozen = True
        assert await seconds_until(lambda: not leader.is_working) <= 10
        assert leader.health.problems == ["Cannot reach the Lease in time."]
        assert 4 < await seconds_until(lambda: standby.is_working) < 8

        leader.is_frozen = False
        await asyncio.sleep(60)
        assert (leader.is_working, leader.health.problems) == (False, [])

    simulate(scenario)


def test_a_leader_that_exits_hands_over_at_once(simulate):
    async def scenario():
        leader, standby = await leader_and_standby()
        leader.task.cancel()
        assert await seconds_until(lambda: standby.is_working) < 1.2

    simulate(scenario)


def test_a_leader_that_was_paused_may_not_write(simulate):
    async def scenario():
        leader, _ = await leader_and_standby()
        leader.elector.check()
        simulate.clock.now += 11
        with pytest.raises(Superseded):
            leader.elector.check()

    simulate(scenario)


def test_a_standby_waits_out_a_lease_that_was_deleted(simulate):
    async def scenario():
        leader, standby = await leader_and_standby()
        leader.is_frozen = True
        leader.shared.clear()
        await seconds_until(lambda: standby.is_working or not leader.is_working)
        assert not standby.is_working
        await seconds_until(lambda: standby.is_working)

    simulate(scenario)


@pytest.mark.parametrize(
    ("answers", "seconds"),
    [
        ([{"items": []}], 0),
        ([ApiError(403, "no"), ApiError(403, "no")], 0),
        ([{"items": [{"metadata": {"namespace": "a"}, "spec": {"holderIdentity": ""}}]}], 0),
        ([{"items": [{"metadata": {"namespace": "a"}, "spec": {"holderIdentity": "b"}}]}] * 6, 5),
        ([ApiError(503, "busy"), {"items": []}], 1),
    ],
)
def test_with_no_election_only_a_holder_or_a_fault_costs_time(simulate, answers, seconds):
    async def answer(*_):
        if isinstance(next_answer := answers.pop(0), ApiError):
            raise next_answer
        return next_answer

    async def scenario():
        api, health, began = SimpleNamespace(call=answer, find=answer), Health(), time.monotonic()
        await Elector(api, "space", "lease", health, Timing()).run_alone(lambda: asyncio.sleep(0))
        assert (time.monotonic() - began, answers, health.problems) == (seconds, [], [])

    simulate(scenario)


async def start_times(throttle, count, seconds_each):
    async def request():
        async with throttle.turn():
            started = time.monotonic() - began
            await asyncio.sleep(seconds_each)
        return started

    began = time.monotonic()
    return sorted(await asyncio.gather(*(request() for _ in range(count))))


def test_with_no_pause_nothing_waits(simulate):
    async def scenario():
        assert set(await start_times(Throttle(), 100, 1)) == {0}

    simulate(scenario)


def test_a_pause_is_capped_and_requests_then_come_back_one_at_a_time(simulate):
    async def scenario():
        throttle = Throttle()
        throttle.pause(3600)
        first, second, third = await start_times(throttle, 3, 0.2)
        assert LONGEST_PAUSE <= first < 1.3 * LONGEST_PAUSE
        assert min(second - first, third - second) > 0.199

        await asyncio.sleep(30)
        assert set(await start_times(throttle, 64, 0.2)) == {0}

    simulate(scenario)


def test_a_request_that_hangs_does_not_prolong_the_pause(simulate):
    async def scenario():
        throttle = Throttle()
        throttle.pause(1)
        first, second = await start_times(throttle, 2, 30)
        assert second - first < 0.7

    simulate(scenario)
