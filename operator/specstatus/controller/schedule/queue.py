"""The one place that decides when a key runs again.

It merges repeats, hands out each key once at a time, takes the namespaces in turn, and backs off
per key.
"""

import heapq
import random
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Set
from enum import IntEnum

from specstatus.resources import Key

FIRST_DELAY = 0.2
# Every so many turns the longest wait goes first, so that no priority starves.
FAIR_TURN = 8
# However many keys fail, their retries slow to about 20 a second. Successes cost nothing.
FAILURE_COST = 0.05

_Line = OrderedDict[Key, float]  # Since when each key has waited.


class Priority(IntEnum):
    EDIT = 0  # Somebody changed a spec, and is waiting.
    EVENT = 1
    ROUTINE = 2  # An item of a list, or a timer.
    RETRY = 3


class Queue:
    def __init__(self) -> None:
        self._waiting: list[OrderedDict[str, _Line]] = [OrderedDict() for _ in Priority]
        # With what has changed since the key was taken.
        self._running: dict[Key, dict[Hashable, Priority]] = {}
        self._attempts: dict[Key, int] = {}
        self._due: dict[Key, tuple[float, Key, Priority]] = {}
        self._timers: list[tuple[float, Key, Priority]] = []  # Those not in `_due` are skipped.
        self._retries_paused_until = 0.0
        self._turn = 0

    def __len__(self) -> int:
        return sum(len(line) for lines in self._waiting for line in lines.values())

    def __bool__(self) -> bool:
        return any(self._waiting)

    def waiting(self) -> Iterator[tuple[Key, float]]:
        return (item for lines in self._waiting for line in lines.values() for item in line.items())

    def add(self, key: Key, priority: Priority, now: float, cause: Hashable = None) -> None:
        if priority is Priority.EDIT:
            self._attempts.pop(key, None)
        if (changes := self._running.get(key)) is not None:
            changes[cause] = min(priority, changes.get(cause, priority))
            return
        self._due.pop(key, None)
        for level, lines in enumerate(self._waiting):
            if key in lines.get(key[0], ()):
                if level <= priority:
                    return
                now = _remove(lines, key)
        if key[0] not in self._waiting[priority]:
            self._waiting[priority][key[0]] = OrderedDict()
        self._waiting[priority][key[0]][key] = now

    def release_timers(self, now: float) -> None:
        while self._timers and self._timers[0][0] <= now:
            timer = due, key, priority = heapq.heappop(self._timers)
            if self._due.get(key) is timer:
                self.add(key, priority, due)

    def take(self, now: float, admits: Callable[[str], bool]) -> tuple[Key, float] | None:
        """The next key in an admitted namespace, and since when it has waited.

        Every key taken must come back through `done`.
        """
        heads = []
        for lines in self._waiting if now >= self._retries_paused_until else self._waiting[:-1]:
            if (namespace := next(filter(admits, lines), None)) is not None:
                heads.append((lines, *next(iter(lines[namespace].items()))))
        if not heads:
            return None
        self._turn += 1
        lines, key, since = heads[0] if self._turn % FAIR_TURN else min(heads, key=lambda h: h[2])
        lines.move_to_end(key[0])
        _remove(lines, key)
        self._running[key] = {}
        return key, since

    def done(
        self,
        key: Key,
        now: float,
        *,
        back_off_to: float | None = None,
        again_after: float | None = None,
        own_writes: Set[Hashable] = frozenset(),
    ) -> None:
        """End a turn. Each change during it costs another, unless the pass has made it."""
        timers = []
        if back_off_to is None:
            self._attempts.pop(key, None)
        else:
            attempts = self._attempts.get(key, 0)
            self._attempts[key] = min(attempts + 1, 16)
            timers.append((min(FIRST_DELAY * 2**attempts, back_off_to), Priority.RETRY))
        if again_after is not None:
            timers.append((again_after, Priority.ROUTINE))
        if timers:
            delay, priority = min(timers)
            self._set_timer((now + delay * random.uniform(0.8, 0.98), key, priority))
        for cause, priority in self._running.pop(key).items():
            if cause not in own_writes:
                self.add(key, priority, now)

    def _set_timer(self, timer: tuple[float, Key, Priority]) -> None:
        self._due[timer[1]] = timer
        heapq.heappush(self._timers, timer)
        if len(self._timers) > 2 * len(self._due) + 100:  # Long timers that events overtook.
            self._timers = sorted(self._due.values())

    def slow_retries(self, now: float) -> None:
        self._retries_paused_until = min(
            max(self._retries_paused_until, now) + FAILURE_COST, now + 1
        )

    def forget(self, key: Key) -> None:
        self._attempts.pop(key, None)
        self._due.pop(key, None)
        for lines in self._waiting:
            if key in lines.get(key[0], ()):
                _remove(lines, key)

    def next_due(self, now: float) -> float | None:
        """When there may be more to take without another `add`."""
        moments = [timer[0] for timer in self._timers[:1]]
        if self._waiting[Priority.RETRY] and self._retries_paused_until > now:
            moments.append(self._retries_paused_until)
        return min(moments, default=None)


def _remove(lines: OrderedDict[str, _Line], key: Key) -> float:
    since = lines[key[0]].pop(key)
    if not lines[key[0]]:
        del lines[key[0]]
    return since
