"""The objects of one kind that passes read or list, and which parents depend on them.

A cluster may hold gigabytes of them. So the store knows only names, labels and versions. A body is
fetched when it is asked for, and kept for as long as a parent depends on it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from specstatus.controller.kube.api import Api, Request, object_path
from specstatus.controller.kube.paging import list_all
from specstatus.controller.watch.projections import Labels
from specstatus.controller.watch.selector import Selector
from specstatus.controller.watch.store import Change, Scope, Store, identify
from specstatus.resources import Json, Key

# If a larger share of a list is missing, one request for all of it is cheaper than one for each.
_SHARE_FETCHED_SINGLY = 0.1


@dataclass(frozen=True)
class Query:
    scope: Scope
    selector: Selector

    def matches(self, key: Key, labels: Labels | None) -> bool:
        return labels is not None and self.scope in (None, key[0]) and self.selector.matches(labels)


@dataclass
class _Listing:
    members: set[Key]
    readers: set[Key] = field(default_factory=set)


class ReferencedObjects:
    def __init__(self, store: Store[Labels]) -> None:
        self.store = store
        self._readers: dict[Key, set[Key]] = {}
        self._listings: dict[Scope, dict[Query, _Listing]] = {}
        self._bodies: dict[Key, Json] = {}
        store.listeners.append(self._update)

    def concerned_by(self, change: Change) -> Iterator[Key]:
        """The parents that have read this object, or have made a list that it is or was in."""
        key = change.key
        yield from self._readers.get(key, ())
        for query, listing in self._listings_near(key):
            if query.matches(key, change.before) or query.matches(key, change.after):
                yield from listing.readers

    async def read(self, api: Api, key: Key, reader: Key, *, live: bool) -> Json | None:
        self._readers.setdefault(key, set()).add(reader)
        if not live and (key in self._bodies or self.store.cache.get(key) is None):
            return self._bodies.get(key)
        return await self._fetch(api, key)

    async def list(
        self, api: Api, query: Query, reader: Key, *, live: bool, seconds: float
    ) -> dict[Key, Json]:
        listings = self._listings.setdefault(query.scope, {})
        if query not in listings:
            known = self.store.cache.items()
            listings[query] = _Listing({key for key, labels in known if query.matches(key, labels)})
        listings[query].readers.add(reader)
        members = listings[query].members
        found = {key: self._bodies[key] for key in members & self._bodies.keys()}
        missing = members - found.keys()
        if live or len(missing) > max(1, _SHARE_FETCHED_SINGLY * len(members)):
            found = await self._fetch_all(api, query, seconds)
            for departed in members - found.keys():  # Its event is still on the way.
                self._bodies.pop(departed, None)
            return found
        for key in missing:
            body = await self._fetch(api, key)
            if body and query.matches(key, body["metadata"].get("labels", {})):
                found[key] = body
        return found

    def release(self, asked: Key | Query, reader: Key) -> None:
        """This parent no longer depends on this object or list."""
        if not isinstance(asked, Query):
            self._readers.get(asked, set()).discard(reader)
            if not self._readers.get(asked):
                self._readers.pop(asked, None)
                self._drop_unless_needed(asked)
            return
        listings = self._listings[asked.scope]
        listings[asked].readers.discard(reader)
        if not listings[asked].readers:
            for key in listings.pop(asked).members:
                self._drop_unless_needed(key)
        if not listings:
            del self._listings[asked.scope]

    async def _fetch(self, api: Api, key: Key) -> Json | None:
        body = await api.find(object_path(self.store.kind, key))
        self._bodies.pop(key, None)
        if body:
            self._hold(body)
        return body

    async def _fetch_all(self, api: Api, query: Query, seconds: float) -> dict[Key, Json]:
        found: dict[Key, Json] = {}

        def take(body: Json) -> None:
            found[self._hold(body)] = body

        path = object_path(self.store.kind, (query.scope or "", ""))
        await list_all(
            api, Request("GET", path, {"labelSelector": query.selector.text}), take, seconds
        )
        return found

    def _hold(self, body: Json) -> Key:
        body["metadata"].pop("managedFields", None)
        self.store.remember(body)
        key, version = identify(body)
        if version == self.store.cache.version(key) and self._is_needed(key):
            self._bodies[key] = body
        return key

    def _is_needed(self, key: Key) -> bool:
        listings = (listing for _, listing in self._listings_near(key))
        return key in self._readers or any(key in listing.members for listing in listings)

    def _drop_unless_needed(self, key: Key) -> None:
        if not self._is_needed(key):
            self._bodies.pop(key, None)

    def _listings_near(self, key: Key) -> Iterator[tuple[Query, _Listing]]:
        for scope in (None, key[0]):
            yield from self._listings.get(scope, {}).items()

    def _update(self, change: Change) -> None:
        self._bodies.pop(change.key, None)
        for query, listing in self._listings_near(change.key):
            if query.matches(change.key, change.after):
                listing.members.add(change.key)
            else:
                listing.members.discard(change.key)
