"""The cache of one kind, and whether it is synced. All changes come through this one door."""

import time
from collections import deque
from collections.abc import Callable, Container, Iterator, Set
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

from specstatus.controller.kube.api import Api
from specstatus.resources import Json, Key, Kind

T = TypeVar("T")
Scope = str | None  # A namespace, or all of them.

# Longer than any request, so that no late answer brings a deleted object back.
TOMBSTONE_SECONDS = 60


def identify(body: Json) -> tuple[Key, int]:
    metadata = body["metadata"]
    return (metadata.get("namespace", ""), metadata["name"]), int(metadata["resourceVersion"])


class Change(NamedTuple):
    key: Key
    version: int
    before: Any
    after: Any
    listed: bool


class Cache(Generic[T]):
    """The newest that we know of each object, whichever way and in whichever order we learn it.

    kopf reorders the events of one name, says nothing of objects deleted while a watch was down,
    and runs behind our own writes. So the highest resourceVersion wins, whether a watch, a list or
    the answer to a write brings it. For one resource, those versions are rising integers.
    """

    def __init__(self) -> None:
        self._entries: dict[Key, tuple[int, T | None]] = {}
        self._tombstones: deque[tuple[float, Key, int]] = deque()
        self._listed_at: dict[Scope, int] = {}

    def get(self, key: Key) -> T | None:
        return self._entries.get(key, (0, None))[1]

    def values(self) -> Iterator[T]:
        return (value for _, value in self._entries.values() if value is not None)

    def items(self) -> Iterator[tuple[Key, T]]:
        return ((key, value) for key, (_, value) in self._entries.items() if value is not None)

    def version(self, key: Key) -> int:
        return self._entries.get(key, (0, None))[0]

    def is_newer(self, key: Key, version: int) -> bool:
        known, value = self._entries.get(key, (0, None))
        if value is None:  # It did not exist at the last list, or that list would have had it.
            known = max(known, self._listed_at.get(key[0], self._listed_at.get(None, 0)))
        return version > known

    def put(self, key: Key, version: int, value: T | None, now: float) -> None:
        """Record an object, or with None its absence. Ask `is_newer` first."""
        self._entries[key] = version, value
        if value is None:
            self._tombstones.append((now + TOMBSTONE_SECONDS, key, version))
        while self._tombstones and self._tombstones[0][0] < now:
            _, buried, buried_at = self._tombstones.popleft()
            if self._entries.get(buried) == (buried_at, None):
                del self._entries[buried]

    def end_list(self, scope: Scope, version: int, listed: Container[Key]) -> list[Key]:
        """Returns what the list shows to be gone."""
        self._listed_at[scope] = version
        return [
            key
            for key, (at, value) in self._entries.items()
            if value is not None and at < version and key not in listed and scope in (None, key[0])
        ]


@dataclass(eq=False)
class Store(Generic[T]):
    kind: Kind
    selector: str
    project: Callable[[Json], T]
    metadata_only: bool = False
    needs_status: bool = False  # The kind must have the status subresource.
    is_optional: bool = False
    cache: Cache[T] = field(default_factory=Cache)
    listeners: list[Callable[[Change], None]] = field(default_factory=list)
    # Called when it may have become synced, served or absent.
    state_listeners: list[Callable[[], None]] = field(default_factory=list)
    is_served: bool = False
    is_absent: bool = False  # It is optional, and the server does not have it.
    unwatched: Set[Scope] = frozenset({None})

    def unsynced(self) -> Set[Scope]:
        """The namespaces of which we may know only the past. None stands for all of them."""
        if self.is_absent:
            return frozenset()
        return self.unwatched if self.is_served else frozenset({None})

    def is_synced(self, scope: Scope) -> bool:
        unsynced = self.unsynced()
        is_behind = unsynced and (scope is None or None in unsynced or scope in unsynced)
        return not self.is_absent and not is_behind

    def set_discovered(self, *, is_served: bool, is_absent: bool) -> None:
        self.is_served, self.is_absent = is_served, is_absent
        self._announce_state()

    def set_unwatched(self, scopes: Set[Scope]) -> None:
        self.unwatched = scopes
        self._announce_state()

    def _announce_state(self) -> None:
        for listener in self.state_listeners:
            listener()

    def remember(
        self, body: Json, *, deleted: bool = False, listed: bool = False, projected: T | None = None
    ) -> Key:
        """Take only bodies that match the selector: no watch would ever remove another."""
        key, version = identify(body)
        if self.cache.is_newer(key, version):
            self._put(key, version, None if deleted else projected or self.project(body), listed)
        elif listed and version == self.cache.version(key):
            # A change to a CRD's defaults changes how an object reads, at the same version.
            known = self.cache.get(key)
            if known is not None and (value := self.project(body)) != known:
                self._put(key, version, value, listed)
        return key

    def end_list(self, scope: Scope, version: int, listed: Container[Key]) -> None:
        for key in self.cache.end_list(scope, version, listed):
            self._put(key, version, None, listed=False)

    def _put(self, key: Key, version: int, value: T | None, listed: bool) -> None:
        change = Change(key, version, self.cache.get(key), value, listed)
        self.cache.put(key, version, value, time.monotonic())
        for listener in self.listeners:
            listener(change)

    async def refresh(self, api: Api, key: Key) -> T | None:
        """Read one object live. As a list of one, which also dates its absence."""
        name = key[1].replace("\\", "\\\\").replace(",", "\\,").replace("=", "\\=")
        query = {"fieldSelector": f"metadata.name={name}", "labelSelector": self.selector}
        found = await api.call("GET", self.kind.path(key[0]), query)
        if found["items"]:
            type = {"apiVersion": self.kind.api_version, "kind": self.kind.name}
            self.remember(type | found["items"][0], listed=True)
        elif self.cache.is_newer(key, version := int(found["metadata"]["resourceVersion"])):
            self._put(key, version, None, listed=False)
        return self.cache.get(key)
