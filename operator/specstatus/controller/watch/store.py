"""The cache of one kind, with the way from a body to its projection."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic

import msgspec

from specstatus.controller.kube.api import Api
from specstatus.controller.observe.health import Health
from specstatus.controller.watch.cache import Cache, Scope, T
from specstatus.resources import Json, Key, Kind


def identify(body: Json) -> tuple[Key, int]:
    metadata = body["metadata"]
    return (metadata["namespace"], metadata["name"]), int(metadata["resourceVersion"])


@dataclass
class Store(Generic[T]):
    kind: Kind
    selector: str
    project: Callable[[Json], T]
    health: Health
    cache: Cache[T] = field(default_factory=Cache)
    _unreadable: set[Key] = field(default_factory=set)

    def remember(self, body: Json, *, deleted: bool = False) -> bool:
        """Take only bodies that match the selector: no watch would ever remove another."""
        key, version = identify(body)
        if not self.cache.is_news(key, version):
            return False
        value = problem = None
        try:
            value = None if deleted else self.project(body)
        except msgspec.ValidationError as error:
            problem = (
                f"Cannot read {self.kind.name} {'/'.join(key)}: {error}."
                " Check that the installed CRD is this operator's, with its defaults."
            )
            self._unreadable.add(key)
        if key in self._unreadable:
            self.health.report((self.kind, key), problem)
            if not problem:
                self._unreadable.remove(key)
        return self.cache.put(key, version, value, time.monotonic())

    def begin_list(self, scope: Scope) -> None:
        """A list shows each unreadable object again, if it is still there and still unreadable."""
        for key in [key for key in self._unreadable if scope in (None, key[0])]:
            self._unreadable.remove(key)
            self.health.report((self.kind, key), None)
        self.cache.begin_list(scope)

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
