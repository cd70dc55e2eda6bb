"""kopf, set up as a pure source of events: it writes nothing, and it never gives up by itself."""

import itertools
import logging
import re
from collections.abc import Iterator
from typing import Any

import aiohttp
import kopf

from specstatus.controller.settings import Timing
from specstatus.controller.watch.store import Store
from specstatus.errors import ApiError

# What kopf's watch generators, and uvloop's TLS, say when they are cancelled at a bad moment.
_TEARDOWN_NOISE = re.compile(
    r"an error occurred during closing of asynchronous generator <\S+ object infinite_watch"
    r"|Fatal error on SSL protocol\n.*\ntransport: <TCPTransport closed=True"
)
_KOPFS_NOISE = ("Request attempt", "Cleanup activity is not executed")  # We have no clean-up.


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


def make_settings(store: Store[Any], timing: Timing) -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.scanning.disabled = True  # It needs permissions on CRDs and namespaces.
    settings.posting.enabled = False
    settings.networking.error_backoffs = _RetryForEver()
    settings.networking.request_timeout = None  # Api has the timeouts.
    settings.watching.server_timeout = timing.watch
    settings.queueing.idle_timeout = 0.05  # It keeps a task and a body per object this long.
    settings.queueing.exit_timeout = 0.1
    settings.process.ultimate_exiting_timeout = None  # It would kill us when we restart it.
    # kopf strips its finalizer wherever it sees it, even one that another operator put there.
    settings.persistence.finalizer = "specstatus.invalid/unused"
    settings.persistence.diffbase_storage = _NoDiffBase()
    settings.persistence.progress_storage = kopf.MultiProgressStorage([])
    if store.selector:
        kind = store.kind
        settings.watching.label_selectors[kind.group, kind.version, kind.plural] = store.selector
    return settings


def make_registry(store: Store[Any], session: aiohttp.ClientSession) -> kopf.OperatorRegistry:
    registry = kopf.OperatorRegistry()

    @kopf.on.login(registry=registry)
    async def login(**_: Any) -> kopf.AiohttpSession:
        # Only the path of kopf's requests is used: the session's middleware sends them on.
        return kopf.AiohttpSession(server="https://kopf.invalid", aiohttp_session=session)

    kind = store.kind

    # It returns None, because kopf would write any other value into the status.
    @kopf.on.event(kind.group, kind.version, kind.plural, id=kind.qualified, registry=registry)
    async def handle(event: Any, **_: Any) -> None:
        store.remember(event["object"], deleted=event["type"] == "DELETED")

    return registry


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """kopf logs each retry of a request. We see the same failure, and say it once, with advice."""
    if record.name == "asyncio":
        return not _TEARDOWN_NOISE.match(record.getMessage())
    if not record.name.startswith("kopf"):
        return True
    error = record.exc_info[1] if record.exc_info else None
    if record.getMessage().startswith(_KOPFS_NOISE) or isinstance(error, ApiError):
        return False
    if "Error in the watch-stream" in str(error):  # The server's, so there is no bug to trace.
        record.exc_info = record.exc_text = None
    return True


def pass_on_kopfs_errors() -> None:
    logging.getLogger("kopf").setLevel(logging.WARNING)
    for handler in logging.getLogger().handlers:
        handler.addFilter(_is_worth_logging)
