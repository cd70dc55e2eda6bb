"""A pass's reads and lists. The parent runs again when what it has been shown changes."""

import re
from typing import Any, TypeVar

import msgspec

from specstatus.conditions import State, reconciling, stalled
from specstatus.controller.children.manifest import title_of
from specstatus.controller.children.pod_evidence import with_pod_evidence
from specstatus.controller.kube.api import is_addressable
from specstatus.controller.kube.discovery import not_served
from specstatus.controller.outcome import Interrupted, Outcome
from specstatus.controller.reconcile.passes import Pass
from specstatus.controller.reconcile.seen_versions import ABSENT
from specstatus.controller.reconcile.shards import gather_from_other_shards
from specstatus.controller.traits import traits_of
from specstatus.controller.watch.owned_children import OwnedChildren
from specstatus.controller.watch.referenced_objects import Query, ReferencedObjects
from specstatus.controller.watch.selector import Selector
from specstatus.controller.watch.store import Scope, Store
from specstatus.errors import UsageError
from specstatus.names import DNS_LABEL
from specstatus.resources import Json, Key, Kind, Object

ObjectT = TypeVar("ObjectT", bound=Object)


async def read(
    this_pass: Pass,
    referenced: ReferencedObjects,
    model: type[ObjectT],
    name: str,
    namespace: str | None,
) -> ObjectT | None:
    context, kind = this_pass.context, referenced.store.kind
    _require_served(this_pass, kind)
    key = _namespace(this_pass, kind, namespace, f"{kind.name} {name}"), name
    if kind.namespaced and not key[0]:
        raise UsageError(f"To read {kind.name} {name}, give namespace=: its reader has none.")
    if not is_addressable(key):
        return None
    this_pass.reads.add((referenced, key))
    # Where the watch is interrupted, only the server knows.
    live = this_pass.reads_live or not referenced.store.is_synced(key[0] or None)
    this_pass.seen.has_cached_reads |= not live
    body = await referenced.read(context.api, key, this_pass.parent.metadata.key, live=live)
    if body is None:
        this_pass.seen.note(kind, key, ABSENT)
        return None
    return _show(this_pass, kind, model, key, body)


async def list_objects(
    this_pass: Pass,
    referenced: ReferencedObjects,
    model: type[ObjectT],
    selector: str,
    namespace: str | None,
    all_namespaces: bool,
) -> list[ObjectT]:
    context, kind = this_pass.context, referenced.store.kind
    parsed, reader = _parsed(selector, kind), this_pass.parent.metadata.key
    found: dict[Key, Json] = {}
    for scope in _scopes(this_pass, kind, namespace, all_namespaces):
        require_synced(this_pass, referenced.store, scope)
        query, live = Query(scope, parsed), this_pass.reads_live
        this_pass.reads.add((referenced, query))
        this_pass.seen.has_cached_reads |= not live
        found |= await referenced.list(
            context.api, query, reader, live=live, seconds=context.timing.request
        )
    return [_show(this_pass, kind, model, key, found[key]) for key in sorted(found)]


async def list_children(this_pass: Pass, owned: OwnedChildren) -> list[Any]:
    context, parent, kind = this_pass.context, this_pass.parent.metadata, owned.store.kind
    require_synced(this_pass, owned.store, parent.namespace or None)
    await gather_from_other_shards(this_pass, owned)
    traits, cached, children = traits_of(kind), owned.applied_for(parent), []
    this_pass.seen.note_children(kind, {child.metadata.key for child in cached})
    for child in cached:
        key, found = child.metadata.key, child.object
        if found is None:
            message = (
                f"{title_of(kind, key, parent)} does not fit its model. The log has the cause."
            )
            raise Interrupted(stalled("Unreadable", message))
        this_pass.seen.note(kind, key, child.version)
        if traits.holds_secrets:
            this_pass.redactor.learn({"data": getattr(found, "data", None)})
        if traits.pod_evidence:
            _, evidence = this_pass.memory.of_child((owned, key))
            found, recheck = await with_pod_evidence(context.api, found, context.timing, evidence)
            this_pass.note(recheck)
        children.append(found)
    return children


def serves(this_pass: Pass, kind: Kind) -> bool:
    """One answer holds for the whole pass, or `prune` could delete what the author left out."""
    if not this_pass.context.definition.is_optional(kind):
        return True
    if kind.qualified not in this_pass.served:
        stores = this_pass.context.stores_of(kind)
        this_pass.served[kind.qualified] = not any(store.is_absent for store in stores)
        this_pass.memory.depends_on_optional = True
    return this_pass.served[kind.qualified]


def obstacle_if_absent(this_pass: Pass, kind: Kind) -> State | None:
    return None if serves(this_pass, kind) else stalled("KindNotServed", not_served(kind))


def require_synced(this_pass: Pass, store: Store[Any], scope: Scope) -> None:
    """A list from a cache that is behind would be short, and nobody would know."""
    _require_served(this_pass, store.kind)
    if not store.is_synced(scope):
        message = f"The watch of {store.kind.qualified} is interrupted, so they cannot be listed."
        outcome = Outcome(back_off_to=this_pass.context.timing.retry)
        raise Interrupted(reconciling("Retrying", message, failure=True), outcome)


def _require_served(this_pass: Pass, kind: Kind) -> None:
    if obstacle := obstacle_if_absent(this_pass, kind):
        raise Interrupted(obstacle)


def _scopes(this_pass: Pass, kind: Kind, given: str | None, all_namespaces: bool) -> list[Scope]:
    """No text means all namespaces, since it may come from a spec."""
    if all_namespaces and given is not None:
        raise UsageError(f"To list {kind.plural}, give namespace= or all_namespaces=, not both.")
    own = this_pass.parent.metadata.namespace
    if not kind.namespaced:
        return [None]
    if all_namespaces or (given is None and not own):
        return [*sorted(this_pass.context.namespaces)] or [None]
    if not re.fullmatch(DNS_LABEL, str(given or own)):
        raise UsageError(
            f"Cannot list {kind.plural} in {given!r}, which is no namespace's name."
            " To list them everywhere, pass all_namespaces=True."
        )
    return [_namespace(this_pass, kind, given, f"The list of {kind.plural}")]


def _namespace(this_pass: Pass, kind: Kind, given: str | None, what: str) -> str:
    """Empty for a cluster-scoped kind, and for a cluster-scoped parent that names none."""
    if not kind.namespaced:
        return ""
    namespace, served = given or this_pass.parent.metadata.namespace, this_pass.context.namespaces
    if served and namespace not in served:
        message = f"{what} is in {namespace}, which --namespace does not include."
        raise Interrupted(stalled("Forbidden", message))
    return namespace


def _parsed(selector: str, kind: Kind) -> Selector:
    if not isinstance(selector, str):
        raise UsageError(f"A selector is text, such as 'app=web'; not {type(selector).__name__}.")
    try:
        return Selector.parse(selector)
    except ValueError as error:
        raise UsageError(f"Cannot list {kind.plural} by this selector: {error}") from None


def _show(this_pass: Pass, kind: Kind, model: type[ObjectT], key: Key, body: Json) -> ObjectT:
    this_pass.seen.note(kind, key, int(body["metadata"]["resourceVersion"]))
    if traits_of(kind).holds_secrets:
        this_pass.redactor.learn(body)
    try:
        return msgspec.convert(body, model)
    except msgspec.ValidationError as error:
        title = title_of(kind, key, this_pass.parent.metadata)
        message = this_pass.redactor.text(f"Cannot read {title}: {error}.")
        raise Interrupted(stalled("Unreadable", message)) from None
