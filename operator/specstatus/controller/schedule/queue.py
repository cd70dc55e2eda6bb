"""A work queue that merges repeats, hands out each key once at a time, and backs off per key."""

import heapq
import random
from collections import OrderedDict
from enum import IntEnum

from specstatus.resources import Key

FIRST_DELAY = 0.2
# Every so many turns the longest wait goes first, so that no lane starves.
FAIR_TURN = 8
# However many keys fail, their retries slow to about 20 a second. Successes cost nothing.
FAILURE_COST = 0.05


class Lane(IntEnum):
    EDIT = 0  # Somebody changed a spec, and is waiting.
    EVENT = 1
    LISTED = 2
    RETRY = 3


class Queue:
    def __init__(self) -> None:
        self._lanes: list[OrderedDict[Key, float]] = [OrderedDict() for _ in Lane]
        self._running: dict[Key, Lane | None] = {}  # With the lane of what came in meanwhile.
        self._attempts: dict[Key, int] = {}
        self._due: dict[Key, float] = {}
        self._timers: list[tuple[float, Key]] = []  # Those that `_due` disowns are skipped.
        self._retries_paused_until = 0.0
        self._turn = 0

    def __len__(self) -> int:
        return sum(map(len, self._lanes))

    def add(self, key: Key, lane: Lane, now: float) -> None:
        if lane is Lane.EDIT:
            self._attempts.pop(key, None)
        if key in self._running:
            earlier = self._running[key]
            self._running[key] = lane if earlier is None else min(lane, earlier)
            return
        self._due.pop(key, None)
        if any(key in faster for faster in self._lanes[: lane + 1]):
            return
        for slower in self._lanes[lane + 1 :]:
            now = slower.pop(key, now)
        self._lanes[lane][key] = now

    def take(self, now: float) -> tuple[Key, float] | None:
        """The next key and how long it waited. Every key taken must come back through `done`."""
        while self._timers and self._timers[0][0] <= now:
            due, key = heapq.heappop(self._timers)
            if self._due.get(key) == due:
                self.add(key, Lane.RETRY, due)
        open_lanes = self._lanes if now >= self._retries_paused_until else self._lanes[:-1]
        waiting = [lane for lane in open_lanes if lane]
        if not waiting:
            return None
        self._turn += 1
        if self._turn % FAIR_TURN == 0:
            waiting.sort(key=lambda lane: next(iter(lane.values())))
        key, since = waiting[0].popitem(last=False)
        self._running[key] = None
        return key, now - since

    def done(
        self, key: Key, now: float, *, retry_within: float | None = None, saw_all: bool = False
    ) -> None:
        """End a turn. `saw_all` says that what came in meanwhile was the echo of its own writes."""
        lane = self._running.pop(key)
        if retry_within is None:
            self._attempts.pop(key, None)
        else:
            attempts = self._attempts.get(key, 0)
            self._attempts[key] = min(attempts + 1, 16)
            delay = min(FIRST_DELAY * 2**attempts, retry_within) * random.uniform(0.8, 1)
            self._due[key] = now + delay
            heapq.heappush(self._timers, (now + delay, key))
        if lane is not None and not saw_all:
            self.add(key, lane, now)

    def slow_retries(self, now: float) -> None:
        self._retries_paused_until = min(
            max(self._retries_paused_until, now) + FAILURE_COST, now + 1
        )

    def forget(self, key: Key) -> None:
        self._attempts.pop(key, None)
        for table in (*self._lanes, self._due):
            table.pop(key, None)

    def next_due(self) -> float | None:
        """When `take`, having just returned nothing, may have something without another `add`."""
        if self._lanes[Lane.RETRY]:
            return self._retries_paused_until
        return self._timers[0][0] if self._timers else None
