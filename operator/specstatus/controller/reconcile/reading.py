"""A pass's reads and lists. The parent runs again when what it has been shown changes."""

from typing import Any, TypeVar

import msgspec

from specstatus.conditions import stalled
from specstatus.controller.children.manifest import title_of
from specstatus.controller.children.pod_evidence import with_pod_evidence
from specstatus.controller.kube.api import is_addressable
from specstatus.controller.outcome import refusal
from specstatus.controller.reconcile.passes import Interrupted, Pass
from specstatus.controller.reconcile.serving import require_served, require_synced
from specstatus.controller.traits import traits_of
from specstatus.controller.watch.owned import Owned
from specstatus.controller.watch.referenced import Query, Referenced
from specstatus.controller.watch.selector import Selector
from specstatus.errors import ApiError, UsageError
from specstatus.resources import Json, Key, Kind, Object

ObjectT = TypeVar("ObjectT", bound=Object)


async def read(
    this_pass: Pass, referenced: Referenced, model: type[ObjectT], name: str, namespace: str | None
) -> ObjectT | None:
    services, kind = this_pass.services, referenced.store.kind
    require_served(this_pass, kind)
    key = _namespace(this_pass, kind, namespace, f"{kind.name} {name}"), name
    if kind.namespaced and not key[0]:
        raise UsageError(f"To read {kind.name} {name}, give namespace=: its reader has none.")
    if not is_addressable(key):
        return None
    this_pass.reads.add((referenced, key))
    # Where the watch is interrupted, only the server knows.
    live = _is_new_spec(this_pass) or not referenced.store.is_synced(key[0] or None)
    try:
        body = await referenced.read(services.api, key, this_pass.parent.metadata.key, live=live)
    except ApiError as error:
        raise Interrupted(*refusal(error, services.timing, "Unreadable")) from None
    if body is None:
        this_pass.note_shown(referenced.store, key, None)
        return None
    return _show(this_pass, referenced, model, key, body)


async def list_objects(
    this_pass: Pass,
    referenced: Referenced,
    model: type[ObjectT],
    selector: str,
    namespace: str | None,
) -> list[ObjectT]:
    services, kind = this_pass.services, referenced.store.kind
    namespace = _namespace(this_pass, kind, namespace, f"The list of {kind.plural}")
    query = Query(namespace or None, _parsed(selector, kind))
    require_synced(this_pass, referenced.store, query.scope)
    if not is_addressable((namespace, kind.plural)):
        return []
    this_pass.reads.add((referenced, query))
    try:
        found = await referenced.list(
            services.api,
            query,
            this_pass.parent.metadata.key,
            live=_is_new_spec(this_pass),
            seconds=services.timing.request,
        )
    except ApiError as error:
        raise Interrupted(*refusal(error, services.timing, "Unreadable")) from None
    return [_show(this_pass, referenced, model, key, found[key]) for key in sorted(found)]


async def list_children(this_pass: Pass, owned: Owned) -> list[Any]:
    services, parent, kind = this_pass.services, this_pass.parent.metadata, owned.store.kind
    require_synced(this_pass, owned.store, parent.namespace or None)
    traits, shown = traits_of(kind), []
    for child in owned.applied_for(parent.uid):
        key, found = child.metadata.key, child.object
        if found is None:
            message = (
                f"{title_of(kind, key, parent)} does not fit its model. The log has the cause."
            )
            raise Interrupted(stalled("Unreadable", message))
        this_pass.note_shown(owned.store, key, child.metadata.resource_version)
        if traits.holds_secrets:
            this_pass.redactor.learn({"data": getattr(found, "data", None)})
        if traits.pod_evidence:
            _, evidence = this_pass.memory.of_child((owned, key))
            found, recheck = await with_pod_evidence(services.api, found, services.timing, evidence)
            this_pass.note(recheck)
        shown.append(found)
    return shown


def _is_new_spec(this_pass: Pass) -> bool:
    """Whoever changed the spec may just have changed what we read, and its watch may be behind."""
    return this_pass.parent.status.observed_generation != this_pass.parent.metadata.generation


def _namespace(this_pass: Pass, kind: Kind, given: str | None, what: str) -> str:
    """Empty for a cluster-scoped kind, and for a cluster-scoped parent that names none."""
    if not kind.namespaced:
        return ""
    namespace, served = given or this_pass.parent.metadata.namespace, this_pass.services.namespaces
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


def _show(
    this_pass: Pass, referenced: Referenced, model: type[ObjectT], key: Key, body: Json
) -> ObjectT:
    kind = referenced.store.kind
    this_pass.note_shown(referenced.store, key, body["metadata"]["resourceVersion"])
    if traits_of(kind).holds_secrets:
        this_pass.redactor.learn(body)
    try:
        return msgspec.convert(body, model)
    except msgspec.ValidationError as error:
        title = title_of(kind, key, this_pass.parent.metadata)
        message = this_pass.redactor.text(f"Cannot read {title}: {error}.")
        raise Interrupted(stalled("Unreadable", message)) from None
