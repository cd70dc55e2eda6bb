"""The newest that we know of each object, whichever way and in whichever order we learn it.

kopf reorders the events of one name, says nothing of objects deleted while a watch was down, and
runs behind our own writes. So watches, lists and the answers to writes all go through `put`, and
the highest resourceVersion wins. For one resource, the API server's versions are rising integers.
"""

from collections import deque
from collections.abc import Iterator, Mapping
from typing import Generic, TypeVar

from specstatus.resources import Key

T = TypeVar("T")
Scope = str | None  # A namespace, or all of them.

# Longer than any request, so that no late answer brings a deleted object back.
TOMBSTONE_SECONDS = 30


class Cache(Generic[T]):
    def __init__(self) -> None:
        self._entries: dict[Key, tuple[int, T | None]] = {}
        self._tombstones: deque[tuple[float, Key, int]] = deque()
        self._listing: dict[Scope, set[Key]] = {}
        self._listed_at: dict[Scope, int] = {}
        self._awaited: dict[Key, int] = {}

    @property
    def complete(self) -> bool:
        """Whether every list has ended and all that it named has arrived."""
        return not self._listing and not self._awaited

    def get(self, key: Key) -> T | None:
        return self._entries.get(key, (0, None))[1]

    def values(self) -> Iterator[T]:
        return (value for _, value in self._entries.values() if value is not None)

    def version(self, key: Key) -> int:
        return self._entries.get(key, (0, None))[0]

    def is_news(self, key: Key, version: int) -> bool:
        if key in self._awaited:
            return version >= self._awaited[key]
        if key in self._entries:
            return version > self.version(key)
        # If it had outlived the last list, that list would have named it.
        return version > self._listed_at.get(key[0], self._listed_at.get(None, 0))

    def put(self, key: Key, version: int, value: T | None, now: float) -> bool:
        """Record an object, or with None its absence. Returns whether that was news."""
        if not self.is_news(key, version):
            return False
        self._awaited.pop(key, None)
        self._entries[key] = version, value
        if value is None:
            self._tombstones.append((now + TOMBSTONE_SECONDS, key, version))
        while self._tombstones and self._tombstones[0][0] < now:
            _, buried, buried_at = self._tombstones.popleft()
            if self.version(buried) == buried_at:
                del self._entries[buried]
        return True

    def begin_list(self, scope: Scope) -> None:
        self._listing[scope] = set()
        self._awaited = {key: at for key, at in self._awaited.items() if not _within(scope, key)}

    def expect(self, scope: Scope, page: Mapping[Key, int]) -> None:
        """Note the versions that one page of a list names. Their bodies come through `put`."""
        self._listing[scope].update(page)
        for key, version in page.items():
            # Absent at the very version that is listed: it was unreadable, and gets another chance.
            if version >= self.version(key) + (self.get(key) is not None):
                self._awaited[key] = version

    def end_list(self, scope: Scope, version: int) -> list[Key]:
        """Drop, and return, what the list shows to be gone."""
        listed = self._listing.pop(scope)
        self._listed_at[scope] = version
        gone = [
            key
            for key, (at, _) in self._entries.items()
            if at <= version and key not in listed and _within(scope, key)
        ]
        for key in gone:
            del self._entries[key]
        return gone


def _within(scope: Scope, key: Key) -> bool:
    return scope is None or scope == key[0]
