"""Whether a pass can use a kind: its CRD may be absent, or its cache may be behind."""

from typing import Any

from specstatus.conditions import State, reconciling, stalled
from specstatus.controller.kube.discovery import not_served
from specstatus.controller.outcome import Outcome
from specstatus.controller.reconcile.passes import Interrupted, Pass
from specstatus.controller.watch.cache import Scope
from specstatus.controller.watch.store import Store
from specstatus.resources import Kind


def serves(this_pass: Pass, kind: Kind) -> bool:
    """One answer holds for the whole pass, or `prune` could delete what the author left out."""
    if not this_pass.services.definition.is_optional(kind):
        return True
    if kind.qualified not in this_pass.served:
        stores = this_pass.services.stores_of(kind)
        this_pass.served[kind.qualified] = not any(store.is_absent for store in stores)
        this_pass.memory.depends_on_optional = True
    return this_pass.served[kind.qualified]


def obstacle_if_absent(this_pass: Pass, kind: Kind) -> State | None:
    return None if serves(this_pass, kind) else stalled("KindNotServed", not_served(kind))


def require_served(this_pass: Pass, kind: Kind) -> None:
    if obstacle := obstacle_if_absent(this_pass, kind):
        raise Interrupted(obstacle)


def require_synced(this_pass: Pass, store: Store[Any], scope: Scope) -> None:
    """A list from a cache that is behind would be short, and nobody would know."""
    require_served(this_pass, store.kind)
    if not store.is_synced(scope):
        message = f"The watch of {store.kind.qualified} is interrupted, so they cannot be listed."
        outcome = Outcome(back_off_to=this_pass.services.timing.retry)
        raise Interrupted(reconciling("Retrying", message, failure=True), outcome)
