"""kopf, set up as a pure source of events: it writes nothing, and it never gives up by itself."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import aiohttp
import kopf

from specstatus.controller.settings import Timing
from specstatus.controller.watch.store import Store
from specstatus.resources import Json

# An unpaged first list would be the peak of our memory.
PAGE_SIZE = 500

OnEvent = Callable[[Store[Any], str | None, Json], None]


class _RetryForEver:
    def __iter__(self) -> Iterator[float]:
        return itertools.chain((0.2, 0.5, 1), itertools.repeat(2))


class _NoDiffBase(kopf.DiffBaseStorage):
    """kopf copies and compares every body for the sake of on.update, which we do not use."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None


def make_settings(stores: Sequence[Store[Any]], timing: Timing) -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.scanning.disabled = True  # It needs rights on CRDs and namespaces.
    settings.posting.enabled = False
    settings.networking.error_backoffs = _RetryForEver()
    settings.networking.request_timeout = None  # Api has the timeouts.
    settings.watching.server_timeout = timing.watch
    settings.watching.chunk_size = PAGE_SIZE
    settings.queueing.idle_timeout = 0.05  # It keeps a task and a body per object this long.
    settings.queueing.exit_timeout = 0.1
    settings.process.ultimate_exiting_timeout = None  # It would kill us when we restart it.
    # kopf strips its finalizer wherever it sees it, even one that another operator put there.
    settings.persistence.finalizer = "specstatus.invalid/unused"
    settings.persistence.diffbase_storage = _NoDiffBase()
    settings.persistence.progress_storage = kopf.MultiProgressStorage([])
    for store in stores:
        if store.selector:
            kind = store.kind
            settings.watching.label_selectors[kind.group, kind.version, kind.plural] = (
                store.selector
            )
    return settings


def make_registry(
    stores: Sequence[Store[Any]], on_event: OnEvent, session: aiohttp.ClientSession
) -> kopf.OperatorRegistry:
    registry = kopf.OperatorRegistry()

    @kopf.on.login(registry=registry)
    async def login(**_: Any) -> kopf.AiohttpSession:
        # Only the path of kopf's requests is used: the session's middleware sends them on.
        return kopf.AiohttpSession(server="https://kopf.invalid", aiohttp_session=session)

    def register(store: Store[Any]) -> None:
        # It returns None, because kopf would write any other value into the status.
        async def handle(event: Any, **_: Any) -> None:
            on_event(store, event["type"], event["object"])

        kind = store.kind
        kopf.on.event(kind.group, kind.version, kind.plural, id=kind.plural, registry=registry)(
            handle
        )

    for store in stores:
        register(store)
    return registry
