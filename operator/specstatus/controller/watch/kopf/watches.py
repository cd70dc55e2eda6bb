"""Keeps kopf running, and knows whether what it has told us is current.

kopf has no signal for "listed" or "watch alive". But we supply its HTTP session, whose middleware
sees every list and watch that it makes. From those we learn both, and what a list leaves out.
"""

import asyncio
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import aiohttp
import kopf
import msgspec

from specstatus.controller.kube.api import Api
from specstatus.controller.kube.discovery import find_problem
from specstatus.controller.kube.refusals import advise
from specstatus.controller.observe.health import Health
from specstatus.controller.settings import Timing
from specstatus.controller.watch.cache import Scope
from specstatus.controller.watch.kopf.echoes import Named, Names, WithoutEchoes
from specstatus.controller.watch.kopf.setup import make_registry, make_settings
from specstatus.controller.watch.kopf.tracker import Family
from specstatus.controller.watch.store import Store
from specstatus.errors import ApiError
from specstatus.resources import Json, Key, Model

# kopf asks for its lists as soon as it has read discovery, or else never.
_LIST_EXPECTED_WITHIN = 3
_PAUSE = 0.5


class Listener(Protocol):
    def on_event(self, store: Store[Any], type: str | None, body: Json) -> None: ...
    def on_gone(self, store: Store[Any], key: Key) -> None: ...
    def wake(self) -> None: ...


class _Page(Model, frozen=True):
    metadata: Names
    items: list[Named]


@dataclass
class _Stream:
    store: Store[Any]
    scope: Scope
    watching: bool = False
    watched_at: float = 0
    next_request_by: float = float("inf")


class Watches:
    def __init__(
        self,
        api: Api,
        parents: Store[Any],
        children: Store[Any],
        namespaces: Sequence[str],
        health: Health,
        timing: Timing,
    ) -> None:
        self._api = api
        self._stores = parents, children
        self._namespaces = namespaces
        self._health = health
        self._timing = timing
        self._served = False
        self._streams = {
            store.kind.path(scope): _Stream(store, scope)
            for store in self._stores
            for scope in namespaces or [None]  # type: ignore[list-item]
        }
        self._discovering = 0

    @property
    def current(self) -> bool:
        """Whether both kinds are served, fully listed and being watched."""
        return (
            self._served
            and all(stream.watching for stream in self._streams.values())
            and all(store.cache.complete for store in self._stores)
        )

    async def run(self, listener: Listener, reclaim_signals: Callable[[], None]) -> None:
        self._listener = listener
        while True:
            if await self._check_discovery():
                await self._run_kopf(reclaim_signals)
            await asyncio.sleep(1)

    async def _check_discovery(self) -> bool:
        problem = await find_problem(self._api, *(store.kind for store in self._stores))
        self._health.report("discovery", problem)
        self._served = problem is None
        self._listener.wake()
        return self._served

    async def _run_kopf(self, reclaim_signals: Callable[[], None]) -> None:
        self._expect_lists()
        family, roots = Family(), set[asyncio.Task[Any]]()
        async with aiohttp.ClientSession(middlewares=[self._forward]) as session:
            try:
                with family.adopting():
                    roots.update(await self._spawn_kopf(session))
                reclaim_signals()  # kopf has just installed handlers of its own.
                reason = await self._supervise(roots)
                self._health.report("kopf", f"Starting the watches again: {reason}.")
            finally:
                self._served = False
                await family.stop(roots)
                for stream in self._streams.values():
                    stream.watching = False

    async def _spawn_kopf(self, session: aiohttp.ClientSession) -> Collection[asyncio.Task[Any]]:
        return await kopf.spawn_tasks(
            registry=make_registry(self._stores, self._listener.on_event, session),
            settings=make_settings(self._stores, self._timing),
            standalone=True,
            identity="specstatus",  # type: ignore[arg-type]  # Or it needs a passwd entry.
            clusterwide=not self._namespaces,
            namespaces=self._namespaces,
        )

    async def _supervise(self, tasks: set[asyncio.Task[Any]]) -> str:
        """Return, with the reason, once kopf has given up or gone quiet."""
        checked_at = time.monotonic()
        while True:
            ended, _ = await asyncio.wait(tasks, timeout=1, return_when=asyncio.FIRST_COMPLETED)
            for task in ended:
                cause = "cancelled" if task.cancelled() else repr(task.exception())
                return f"kopf's {task.get_name()} ended ({cause})"
            now = time.monotonic()
            for path, stream in self._streams.items():
                if now > stream.next_request_by and not self._discovering:
                    return f"kopf is not watching {path}"
                if now > stream.watched_at + self._timing.request and self._is_missing_items(
                    stream
                ):
                    return f"kopf did not deliver all of {path}"
            if not self._served or now - checked_at > self._timing.discovery:
                await self._check_discovery()
                checked_at = time.monotonic()

    def _is_missing_items(self, stream: _Stream) -> bool:
        siblings = (other for other in self._streams.values() if other.store is stream.store)
        settled = all(
            other.watching and other.watched_at <= stream.watched_at for other in siblings
        )
        return settled and not stream.store.cache.complete

    def _expect_lists(self) -> None:
        for stream in self._streams.values():
            stream.next_request_by = time.monotonic() + _LIST_EXPECTED_WITHIN

    async def _forward(
        self, request: aiohttp.ClientRequest, _: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        path, query = request.url.path, dict(request.url.query)
        stream = self._streams.get(path)
        try:
            if stream is None:
                response = await self._discover(path)
            else:
                stream.next_request_by = float("inf")
                fetch = self._watch if "watch" in query else self._list
                response = await fetch(stream, path, query)
        except ApiError as error:
            if stream is not None:
                stream.watching = False
                self._health.report(path, advise(error))
            # kopf retries a connection error. Shown a 401, it would ban the credentials for good.
            if error.passing or error.code == 403:
                raise aiohttp.ClientConnectionError(error.message) from error
            raise
        finally:
            if stream is not None:
                patience = self._timing.watch + 2 * self._timing.connect
                stream.next_request_by = time.monotonic() + patience
        self._listener.wake()
        return response

    async def _discover(self, path: str) -> aiohttp.ClientResponse:
        self._discovering += 1
        try:
            return await self._api.send("GET", path)
        finally:
            self._discovering -= 1
            self._expect_lists()

    async def _list(
        self, stream: _Stream, path: str, query: dict[str, str]
    ) -> aiohttp.ClientResponse:
        cache = stream.store.cache
        stream.watching = False
        if "continue" not in query:
            stream.store.begin_list(stream.scope)
        response = await self._api.send("GET", path, query)
        page = msgspec.json.decode(await response.read(), type=_Page)
        names = (item.metadata for item in page.items)
        cache.expect(stream.scope, {(n.namespace, n.name): int(n.resource_version) for n in names})
        if not page.metadata.more:
            for key in cache.end_list(stream.scope, int(page.metadata.resource_version)):
                self._listener.on_gone(stream.store, key)
        return response

    async def _watch(
        self, stream: _Stream, path: str, query: dict[str, str]
    ) -> aiohttp.ClientResponse:
        # kopf would reconnect in a tight loop to a server that ends each watch at once.
        await asyncio.sleep(max(0, stream.watched_at + _PAUSE - time.monotonic()))
        response = await self._api.send("GET", path, query, streaming=True)
        response.content = WithoutEchoes(response.content, stream.store.cache)  # type: ignore[assignment]
        stream.watching = True
        stream.watched_at = time.monotonic()
        self._health.report(path, None)
        if all(each.watching for each in self._streams.values()):
            self._health.report("kopf", None)
        return response
