"""One run of kopf, and what its requests tell us about whether the caches are synced.

kopf has no signal for "listed" or "watch alive". But we supply its HTTP session, whose middleware
sees every list and watch that it makes. A list's items go straight to the cache: kopf would start
a task for each. It gets an empty list, and watches from that list's resourceVersion.
"""

import asyncio
import math
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import aiohttp
import kopf

from specstatus.controller.kube.api import JSON, Api, Request
from specstatus.controller.kube.paging import list_all
from specstatus.controller.kube.refusals import advise
from specstatus.controller.observe.health import Health
from specstatus.controller.settings import Timing
from specstatus.controller.watch.kopf.own_write_filter import OwnWriteFilter
from specstatus.controller.watch.kopf.setup import make_registry, make_settings
from specstatus.controller.watch.kopf.task_tracker import TaskTracker
from specstatus.controller.watch.store import Scope, Store
from specstatus.errors import ApiError
from specstatus.resources import Json, Key

# kopf asks for its lists as soon as it has read discovery, or else never.
_LIST_EXPECTED_WITHIN = 3
_PAUSE = 0.5


@dataclass
class _Stream:
    scope: Scope
    watched_at: float = -math.inf
    next_request_by: float = math.inf


@dataclass(eq=False)
class KopfSource:
    """Feeds one store. kopf keeps a watch for each namespace that we serve, or one for all."""

    _api: Api
    _store: Store[Any]
    _namespaces: Sequence[str]
    _health: Health
    _timing: Timing
    _on_interrupted: Callable[[], None]

    def __post_init__(self) -> None:
        kind, namespaces = self._store.kind, self._namespaces
        scopes: Sequence[Scope] = [*namespaces] if namespaces and kind.namespaced else [None]
        self._streams = {kind.path(scope): _Stream(scope) for scope in scopes}
        self._discovering = 0
        self._forget_watches()

    def withdraw_problems(self) -> None:
        for topic in (self, *((self, path) for path in self._streams)):
            self._health.report(topic, None)

    async def run(self, reclaim_signals: Callable[[], None]) -> None:
        """Returns once kopf has given up or gone quiet."""
        self._expect_lists()
        tracker, roots = TaskTracker(), set[asyncio.Task[Any]]()
        async with aiohttp.ClientSession(middlewares=[self._forward]) as session:
            try:
                with tracker.tracking():
                    roots.update(await self._spawn(session))
                reclaim_signals()  # kopf has just installed handlers of its own.
                reason = await self._supervise(roots)
                if not self._store.is_absent:
                    self._health.report(self, f"Starting the watches again: {reason}.")
            finally:
                self._forget_watches()
                await tracker.stop(roots)
                self._forget_watches()  # One may have opened meanwhile.

    def _forget_watches(self) -> None:
        self._store.set_unwatched({stream.scope for stream in self._streams.values()})

    def _set_watching(self, stream: _Stream, is_watching: bool) -> None:
        others = self._store.unwatched - {stream.scope}
        self._store.set_unwatched(others if is_watching else others | {stream.scope})

    def _accept(self, kind: str) -> str:
        return f"{JSON};as={kind};g=meta.k8s.io;v=v1" if self._store.metadata_only else JSON

    async def _spawn(self, session: aiohttp.ClientSession) -> Collection[asyncio.Task[Any]]:
        return await kopf.spawn_tasks(
            registry=make_registry(self._store, session),
            settings=make_settings(self._store, self._timing),
            standalone=True,
            identity="specstatus",  # type: ignore[arg-type]  # Or it needs a passwd entry.
            clusterwide=not self._namespaces,
            namespaces=self._namespaces,
        )

    async def _supervise(self, tasks: set[asyncio.Task[Any]]) -> str:
        while True:
            ended, _ = await asyncio.wait(tasks, timeout=1, return_when=asyncio.FIRST_COMPLETED)
            for task in ended:
                cause = "cancelled" if task.cancelled() else repr(task.exception())
                return f"kopf's {task.get_name()} ended ({cause})"
            if self._store.is_absent:
                return "the kind has gone"
            for path, stream in self._streams.items():
                if time.monotonic() > stream.next_request_by and not self._discovering:
                    return f"kopf is not watching {path}"

    def _expect_lists(self) -> None:
        for stream in self._streams.values():
            stream.next_request_by = time.monotonic() + _LIST_EXPECTED_WITHIN

    async def _forward(
        self, request: aiohttp.ClientRequest, _: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        ours = Request("GET", request.url.path, dict(request.url.query))
        stream = self._streams.get(ours.path)
        try:
            if stream is None:
                return await self._discover(ours)
            stream.next_request_by = math.inf
            return await (self._watch if "watch" in request.url.query else self._list)(stream, ours)
        except ApiError as error:
            if stream is not None:
                self._set_watching(stream, False)
                self._on_interrupted()
                if error.code == 404 and self._store.is_optional:
                    self._store.set_discovered(is_served=False, is_absent=True)
                    # So that kopf quietly tries again, until `_supervise` stops it.
                    raise aiohttp.ClientConnectionError(error.message) from error
                self._health.report((self, ours.path), advise(error))
            # kopf retries a connection error. Shown a 401, it would ban the credentials for good.
            if error.transient or error.code == 403:
                raise aiohttp.ClientConnectionError(error.message) from error
            raise
        finally:
            if stream is not None:
                patience = self._timing.watch + 2 * self._timing.connect
                stream.next_request_by = time.monotonic() + patience

    async def _discover(self, request: Request) -> aiohttp.ClientResponse:
        self._discovering += 1
        try:
            return await self._api.send(request)
        finally:
            self._discovering -= 1
            self._expect_lists()

    async def _list(self, stream: _Stream, request: Request) -> aiohttp.ClientResponse:
        store, listed = self._store, set[Key]()
        if stream.scope not in store.unwatched:
            self._on_interrupted()
        self._set_watching(stream, False)
        version, response = await list_all(
            self._api,
            request._replace(accept=self._accept("PartialObjectMetadataList")),
            lambda body: listed.add(store.remember(body, listed=True)),
            self._timing.request,
        )
        store.end_list(stream.scope, int(version), listed)

        async def empty_list() -> Json:
            return {"metadata": {"resourceVersion": version}, "items": []}

        response.json = empty_list  # type: ignore[assignment, method-assign]
        return response

    async def _watch(self, stream: _Stream, request: Request) -> aiohttp.ClientResponse:
        lasted = time.monotonic() - stream.watched_at
        if lasted < 0.9 * self._timing.watch:
            self._on_interrupted()
        # kopf would reconnect in a tight loop to a server that ends each watch at once.
        await asyncio.sleep(max(0, _PAUSE - lasted))
        accept = self._accept("PartialObjectMetadata")
        response = await self._api.send(request._replace(accept=accept, streaming=True))
        response.content = OwnWriteFilter(  # type: ignore[assignment]
            response.content, self._store.cache, self._api.login.abandon_connections
        )
        stream.watched_at = time.monotonic()
        self._set_watching(stream, True)
        self._health.report((self, request.path), None)
        if not self._store.unwatched:
            self._health.report(self, None)
        return response
