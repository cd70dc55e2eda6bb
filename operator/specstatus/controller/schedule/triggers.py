"""Which parents a change concerns, and how urgently."""

from collections.abc import Iterator

from specstatus.controller.schedule.queue import Priority
from specstatus.controller.settings import name_label
from specstatus.controller.watch.store import Change
from specstatus.resources import Key, Kind


def parent_priority(change: Change) -> Priority:
    generation, observed = change.after.metadata.generation, change.after.status.observed_generation
    known = change.before.metadata.generation if change.before else observed
    if 0 < known != generation:
        return Priority.EDIT
    return Priority.ROUTINE if change.listed and observed == generation else Priority.EVENT


def parents_of_child(change: Change, parent: Kind) -> Iterator[Key]:
    """Its owners, before and after. An orphan may be adopted by the parent that it names."""
    namespace = change.key[0] if parent.namespaced else ""
    for child in filter(None, (change.before, change.after)):
        for owner in child.metadata.owner_references:
            if owner.is_a(parent):
                yield namespace, owner.name
        if child.kept_for:
            yield namespace, child.kept_for
        if not child.metadata.owner_references:
            yield namespace, child.metadata.labels.get(name_label(parent), "")
