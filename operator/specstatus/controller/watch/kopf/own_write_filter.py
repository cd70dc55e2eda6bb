"""Keeps the echoes of our own writes away from kopf.

Each write comes back as a watch event, which the cache already has from the write's answer. kopf
would spend a task and its handler machinery on each, a quarter of our CPU time under load.
In place of an echo it gets a bookmark, which only moves the point from which it resumes.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Any

import aiohttp
import msgspec

from specstatus.controller.kube.api import DEEPEST, cut_short
from specstatus.controller.watch.store import Cache
from specstatus.resources import Model

# A lone event is never delayed. A flood is read in batches, which wait for our writes' answers.
_BATCH_SECONDS = 0.01
_BOOKMARK = b'{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"%d"}}}'


class _Names(Model, frozen=True):
    resource_version: str = "0"
    namespace: str = ""
    name: str = ""


class _Named(Model, frozen=True):
    metadata: _Names = _Names()


class _Event(Model, frozen=True):
    type: str
    object: _Named


class OwnWriteFilter:
    """Stands in for the body of a watch response."""

    def __init__(
        self, body: aiohttp.StreamReader, cache: Cache[Any], on_frozen: Callable[[], None]
    ) -> None:
        self._on_frozen = on_frozen
        self._body = body
        self._cache = cache

    def __getattr__(self, name: str) -> Any:
        return getattr(self._body, name)

    async def iter_chunked(self, size: int) -> AsyncIterator[bytes]:
        unfinished = b""
        try:
            async for chunk in self._body.iter_chunked(size):
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                if len(lines) > 1:
                    await asyncio.sleep(2 * _BATCH_SECONDS)
                yield b"".join(self._muted(line) + b"\n" for line in lines if line)
                if len(lines) == 1:
                    await asyncio.sleep(_BATCH_SECONDS)
        except TimeoutError:
            self._on_frozen()
            raise

    def _muted(self, line: bytes) -> bytes:
        if line.count(b"{") + line.count(b"[") > 3 * DEEPEST:  # Perhaps too deep for kopf.
            line = cut_short(line)
        event = msgspec.json.decode(line, type=_Event)
        names = event.object.metadata
        key, version = (names.namespace, names.name), int(names.resource_version)
        is_echo = event.type in ("ADDED", "MODIFIED") and not self._cache.is_newer(key, version)
        return _BOOKMARK % version if is_echo else line
