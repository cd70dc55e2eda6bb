"""Turns events into queued keys, and queued keys into a bounded number of reconciles."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any

from specstatus.conditions import stalled
from specstatus.controller.kube.refusals import advise, missing_right
from specstatus.controller.observe.health import Health
from specstatus.controller.observe.logs import about, log
from specstatus.controller.observe.metrics import Metrics
from specstatus.controller.reconcile.attempt import Attempt, Services, Superseded
from specstatus.controller.reconcile.memory import Memory
from specstatus.controller.reconcile.writer import Writer
from specstatus.controller.schedule.queue import Lane, Queue
from specstatus.controller.settings import WORKERS
from specstatus.controller.tasks import run_together
from specstatus.controller.watch.store import Store, identify
from specstatus.errors import ApiError
from specstatus.resources import Json, Key, Resource

# A status that cannot be written cannot say so. After this many tries, /readyz does.
_TOLERATED_FAILED_WRITES = 3


class Workers:
    def __init__(
        self,
        reconcile: Callable[[Any, Writer[Any]], Awaitable[None]],
        services: Services,
        health: Health,
        metrics: Metrics,
        caches_are_current: Callable[[], bool],
    ) -> None:
        self.queue = Queue()
        self._reconcile = reconcile
        self._services = services
        self._parents = services.parents.cache
        self._children = services.children.cache
        self._health = health
        self._metrics = metrics
        self._caches_are_current = caches_are_current
        self._memories: dict[Key, Memory] = {}
        self._wakeup = asyncio.Event()

    def on_event(self, store: Store[Any], type: str | None, body: Json) -> None:
        """`type` is None for an item of a list. A child has its parent's key."""
        key, _ = identify(body)
        before = self._parents.get(key)
        if not store.remember(body, deleted=type == "DELETED"):
            return
        after = self._parents.get(key)
        if before and after and before.metadata.generation != after.metadata.generation:
            self._notice(key, Lane.EDIT)
        else:
            self._notice(key, Lane.EVENT if type else Lane.LISTED)

    def on_gone(self, store: Store[Any], key: Key) -> None:
        self._notice(key, Lane.EVENT)

    def wake(self) -> None:
        self._wakeup.set()

    def _notice(self, key: Key, lane: Lane) -> None:
        if self._parents.get(key):
            self.queue.add(key, lane, time.monotonic())
        else:
            self._forget(key)
        self.wake()

    def _forget(self, key: Key) -> None:
        self.queue.forget(key)
        self._memories.pop(key, None)
        self._health.report(key, None)

    async def run(self) -> None:
        """Work until cancelled. What is unfinished then stays queued."""
        turns = asyncio.Lock()
        try:
            await run_together(*(self._work(turns) for _ in range(WORKERS)))
        finally:  # A standby makes no attempt that could clear them.
            for key in self._memories:
                self._health.report(key, None)

    async def _work(self, turns: asyncio.Lock) -> None:
        while True:
            async with turns:  # One idle worker listens, so that an event wakes one.
                key = await self._next_key()
            if resource := self._parents.get(key):
                await self._take_turn(resource)
            else:
                self.queue.done(key, time.monotonic())
            if self._parents.get(key) is None:
                self._forget(key)

    async def _next_key(self) -> Key:
        while True:
            self._wakeup.clear()
            due = None
            # While a watch is down we would judge from the past, so we do not judge.
            if self._caches_are_current():
                if taken := self.queue.take(time.monotonic()):
                    self._metrics.queue_wait.observe(taken[1])
                    return taken[0]
                due = self.queue.next_due()
            try:
                async with asyncio.timeout(due and max(due - time.monotonic(), 0.001)):
                    await self._wakeup.wait()
            except TimeoutError:
                pass

    async def _take_turn(self, resource: Resource) -> None:
        key, uid, started = resource.metadata.key, resource.metadata.uid, time.monotonic()
        memory = self._memories.get(key)
        if memory is None or memory.uid != uid:
            memory = self._memories[key] = Memory(uid, started)
        attempt = Attempt(self._services, resource, memory, *self._versions(key))
        result = "superseded"
        try:
            result = await self._attempt(attempt)
            self._health.report(key, attempt.problem)
        except Superseded:
            pass
        finally:
            now = time.monotonic()
            saw_all = self._versions(key) == (attempt.parent_version, attempt.child_version)
            self.queue.done(key, now, retry_within=attempt.retry_within, saw_all=saw_all)
            # A live read may have put news into the cache, whose event then looks like an echo.
            if result == "superseded" or not saw_all:
                self.queue.add(key, Lane.EVENT, now)
            if attempt.faulted:
                self.queue.slow_retries(now)
            self._metrics.count_reconcile(result, now - started)
            self.wake()
        # An attempt that wrote nothing has awaited nothing. Ten thousand would starve the lease.
        await asyncio.sleep(0)

    async def _attempt(self, attempt: Attempt) -> str:
        try:
            result = await self._reconcile_or_confess(attempt)
        except ApiError as error:
            attempt.faulted = True
            attempt.retry(self._services.timing.retry)
            attempt.memory.failed_writes += 1
            if missing_right(error) or attempt.memory.failed_writes > _TOLERATED_FAILED_WRITES:
                attempt.problem = f"Cannot write a status. {advise(error)}"
            return "error"
        attempt.memory.failed_writes = 0
        return "error" if attempt.faulted else result

    async def _reconcile_or_confess(self, attempt: Attempt) -> str:
        try:
            await self._reconcile(attempt.resource, Writer(attempt))
            if attempt.state is None:
                raise RuntimeError("reconcile returned without calling write_status")
        except (ApiError, Superseded):
            raise
        except Exception as error:
            subject = about(self._services.parents.kind, attempt.resource.metadata)
            log.exception("reconcile failed", extra=subject)
            attempt.retry(self._services.timing.recheck)
            message = f"The operator failed with {type(error).__name__}. Its log has the traceback."
            await Writer(attempt).write_status(stalled("InternalError", message))
            return "error"
        return attempt.state.type.lower()

    def _versions(self, key: Key) -> tuple[int, int]:
        return self._parents.version(key), self._children.version(key)
