"""The cache of one kind, with the way from a body to its projection."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic

import msgspec

from specstatus.controller.api import Api
from specstatus.controller.cache import Cache, T
from specstatus.controller.logs import log
from specstatus.resources import Json, Key, Kind


def identify(body: Json) -> tuple[Key, int]:
    metadata = body["metadata"]
    return (metadata["namespace"], metadata["name"]), int(metadata["resourceVersion"])


@dataclass
class Store(Generic[T]):
    kind: Kind
    selector: str
    project: Callable[[Json], T]
    cache: Cache[T] = field(default_factory=Cache)

    def remember(self, body: Json, *, deleted: bool = False) -> bool:
        """Take only bodies that match the selector: no watch would ever remove another."""
        key, version = identify(body)
        try:
            value = None if deleted else self.project(body)
        except msgspec.ValidationError as error:
            log.error(
                "Ignoring %s %s/%s: %s. Does the installed schema fit this operator?",
                *(self.kind.name, *key, error),
            )
            value = None
        return self.cache.put(key, version, value, time.monotonic())

    async def refresh(self, api: Api, key: Key) -> T | None:
        """Read one object live. As a list of one, so that the server applies the selector."""
        found = await api.call(
            "GET",
            self.kind.path(key[0]),
            {"fieldSelector": f"metadata.name={key[1]}", "labelSelector": self.selector},
        )
        if found["items"]:
            self.remember(found["items"][0])
        else:
            self.cache.put(key, int(found["metadata"]["resourceVersion"]), None, time.monotonic())
        return self.cache.get(key)
