"""Turns changes into queued keys, and queued keys into a bounded number of passes."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from specstatus.controller.observe.health import Health
from specstatus.controller.observe.logs import about, log
from specstatus.controller.observe.metrics import Metrics
from specstatus.controller.outcome import SUPERSEDED, Outcome
from specstatus.controller.reconcile.reconciler import Reconciler
from specstatus.controller.reconcile.seen_versions import change_id
from specstatus.controller.schedule.queue import Priority, Queue
from specstatus.controller.schedule.slots import SLOW_SECONDS, admission
from specstatus.controller.settings import name_label
from specstatus.controller.watch.store import Change, Store
from specstatus.resources import Key, Kind


class Workers:
    def __init__(self, reconciler: Reconciler, health: Health, metrics: Metrics) -> None:
        self.queue = Queue()
        self._reconciler = reconciler
        self._parents = reconciler.context.parents
        self._stores = reconciler.context.stores
        self._health = health
        self._metrics = metrics
        self._wakeup = asyncio.Event()
        self._absent: set[Store[Any]] = set()
        self._started: dict[Key, float] = {}
        self._leading_since: float | None = None
        self._finished_at = 0.0
        self._with_problems: set[Key] = set()
        self._logged_as_hanging: set[Key] = set()

        self._parents.listeners.append(self._on_parent)
        for owned in reconciler.context.owned.values():
            self._follow(owned.store, partial(_parents_of_child, parent=self._parents.kind))
        for read in reconciler.context.referenced.values():
            self._follow(read.store, read.concerned_by)
        for store in self._stores:
            store.state_listeners.append(self._on_state)

    def _on_state(self) -> None:
        absent = {store for store in self._stores if store.is_absent}
        if absent != self._absent:
            self._absent = absent
            for key in self._reconciler.dependent_on_optional_kinds():
                self.queue.add(key, Priority.EVENT, time.monotonic())
        self._wakeup.set()

    def _on_parent(self, change: Change) -> None:
        if change.after:
            self._add(change.key, _parent_priority(change), self._parents, change)
        elif change.key not in self._started:
            self._forget(change.key)

    def _follow(self, store: Store[Any], concerned: Callable[[Change], Iterable[Key]]) -> None:
        def on_change(change: Change) -> None:
            for key in set(concerned(change)):
                if self._parents.cache.get(key):
                    priority = Priority.ROUTINE if change.listed else Priority.EVENT
                    self._add(key, priority, store, change)

        store.listeners.append(on_change)

    def _add(self, key: Key, priority: Priority, store: Store[Any], change: Change) -> None:
        cause = change_id(store.kind, change.key, change.version)
        self.queue.add(key, priority, time.monotonic(), cause)
        self._wakeup.set()

    def _forget(self, key: Key) -> None:
        self.queue.forget(key)
        self._reconciler.forget(key)
        self._report(key, None)

    def _report(self, key: Key, problem: str | None) -> None:
        (self._with_problems.add if problem else self._with_problems.discard)(key)
        self._health.report((self, key), problem)

    def oldest_work(self) -> tuple[float, Key | None]:
        """For how long it has been due or running while this process might write."""
        work = [*self.queue.waiting(), *self._started.items()]
        if self._leading_since is None or not work:
            return 0, None
        key, since = min(work, key=lambda item: item[1])
        return time.monotonic() - max(since, self._leading_since), key

    async def run(self) -> None:
        """Work until cancelled. What is unfinished then stays queued."""
        self._leading_since = self._finished_at = time.monotonic()
        self._reconciler.forget_children()
        try:
            async with asyncio.TaskGroup() as passes:
                while True:
                    self._wakeup.clear()
                    self.queue.release_timers(time.monotonic())
                    while key := self._take():
                        task = passes.create_task(self._take_turn(key))
                        task.add_done_callback(partial(self._end_turn, key))
                    self._watch_for_standstill()
                    self._log_hanging_passes()
                    await self._sleep()
        finally:  # A standby makes no pass that could clear them.
            self._leading_since = None
            self._health.report(self, None)
            for key in list(self._with_problems):
                self._report(key, None)

    def _take(self) -> Key | None:
        now = time.monotonic()
        admits = admission(self._started, now) if self.queue else None
        if not admits:
            return None
        # Where a watch is down we would decide from stale data, so we do not decide.
        unsynced = {scope for store in self._stores for scope in store.unsynced()}
        if None in unsynced:
            return None
        taken = self.queue.take(now, lambda scope: scope not in unsynced and admits(scope))
        if not taken:
            return None
        key, since = taken
        self._metrics.queue_wait.observe(now - since)
        self._started[key] = now
        return key

    async def _sleep(self) -> None:
        now = time.monotonic()
        due = self.queue.next_due(now)
        if self.queue or self._started:  # Time alone can free a worker, or trip the watchdog.
            due = min(now + SLOW_SECONDS / 5, due or float("inf"))
        with suppress(TimeoutError):
            async with asyncio.timeout(due and max(due - now, 0.001)):
                await self._wakeup.wait()

    def _watch_for_standstill(self) -> None:
        """Fails /readyz if due work does not finish, whatever the cause."""
        problem, patience = None, self._reconciler.context.timing.stuck
        if time.monotonic() - self._finished_at > patience:
            age, key = self.oldest_work()
            if key and age > patience:
                problem = (
                    f"Work is due, and none has finished for {patience:g} s."
                    f" The oldest is {self._parents.kind.name} {'/'.join(filter(None, key))}."
                )
        self._health.report(self, problem)

    def _log_hanging_passes(self) -> None:
        now, patience = time.monotonic(), self._reconciler.context.timing.stuck
        for key, since in self._started.items():  # The oldest comes first.
            if now - since < patience:
                return
            parent = self._parents.cache.get(key)
            if parent and key not in self._logged_as_hanging:
                self._logged_as_hanging.add(key)
                log.warning(
                    "This pass has run for over %g s. The controller's timeout= would cancel it.",
                    patience,
                    extra=about(self._parents.kind, parent.metadata),
                )

    async def _take_turn(self, key: Key) -> Outcome:
        parent = self._parents.cache.get(key)
        return await self._reconciler.run(parent) if parent else SUPERSEDED

    def _end_turn(self, key: Key, task: asyncio.Task[Outcome]) -> None:
        """A callback, because a task that is cancelled before it starts runs none of its code."""
        outcome = SUPERSEDED if task.cancelled() or task.exception() else task.result()
        now = time.monotonic()
        self._metrics.count_reconcile(outcome.result, now - self._started.pop(key))
        self._logged_as_hanging.discard(key)
        self.queue.done(
            key,
            now,
            back_off_to=outcome.back_off_to,
            again_after=outcome.again_after,
            own_writes=outcome.own_writes,
        )
        if outcome is SUPERSEDED:
            self.queue.add(key, Priority.EVENT, now)
        else:
            self._finished_at = now
            self._report(key, outcome.problem if self._leading_since else None)
        if outcome.faulted:
            self.queue.slow_retries(now)
        if self._parents.cache.get(key) is None:
            self._forget(key)
        self._wakeup.set()


def _parent_priority(change: Change) -> Priority:
    generation, observed = change.after.metadata.generation, change.after.status.observed_generation
    known = change.before.metadata.generation if change.before else observed
    if 0 < known != generation:
        return Priority.EDIT
    return Priority.ROUTINE if change.listed and observed == generation else Priority.EVENT


def _parents_of_child(change: Change, parent: Kind) -> Iterator[Key]:
    """Its owners, before and after. An orphan may be adopted by the parent that it names."""
    namespace = change.key[0] if parent.namespaced else ""
    for child in filter(None, (change.before, change.after)):
        for owner in child.metadata.owner_references:
            if owner.is_a(parent):
                yield namespace, owner.name
        if child.kept_for:
            yield namespace, child.kept_for
        if not child.metadata.owner_references:
            yield namespace, child.metadata.labels.get(name_label(parent), "")
