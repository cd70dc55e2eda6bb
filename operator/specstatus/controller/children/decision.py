"""What to do about a child: a pure function of its manifest, the child and what we remember."""

from dataclasses import dataclass
from typing import NamedTuple

from specstatus.backoff import NO_ATTEMPTS, Backoff
from specstatus.conditions import State, reconciling, stalled
from specstatus.controller.children.manifest import Manifest
from specstatus.controller.children.marks import has_leftovers, has_our_labels, is_owned, wrong_mark
from specstatus.controller.children.matching import Match, first_step, has_drifted, matches
from specstatus.controller.children.projection import Child
from specstatus.controller.outcome import NOTHING, Outcome
from specstatus.controller.settings import Timing


@dataclass(slots=True)
class ChildMemory:
    """What we remember of a child between passes. Losing it costs at most a write or an Event."""

    match: Match | None = None
    foreign_fields: bytes = b""  # At the time of the match.
    was_unacceptable: bool = False  # The server made of it something that we cannot accept.
    are_leftovers_forced: bool = False  # Admission puts back a TTL that we remove.
    is_spared: bool = False  # `prune` has left it, and has said so.
    repairs: Backoff = NO_ATTEMPTS
    waiting_since: float | None = None  # For the garbage collector.


class Situation(NamedTuple):
    """What we know besides the child."""

    now: float
    timing: Timing
    is_first_pass: bool  # The parent has no status yet, and we have never seen this child match.
    was_ready: bool  # At the parent's present generation.
    is_only_child: bool  # It has its parent's name, and the controller owns no other kind.


class Accept(NamedTuple):
    """The child is what the server makes of the manifest."""


class Leave(NamedTuple):
    """We must not write the child now."""

    obstacle: State | None
    outcome: Outcome = NOTHING


class AwaitCollector(NamedTuple):
    """The child belongs to an earlier parent of the same name."""

    obstacle: State
    outcome: Outcome
    delete: bool  # The garbage collector has missed it.


class SetMarks(NamedTuple):
    """Tie the child to its parent as the call asks, and leave its content as it is."""

    longest_pause: float  # As in Write.
    event: tuple[str, str] | None


class Write(NamedTuple):
    """Apply the manifest, to a child that is absent or has the right marks."""

    # Read the parent live first. Its deletion may reach us later than the effects on the child.
    confirm_parent: bool = True
    # Make the manifest's fields ours alone first, or they could never be removed.
    claim_fields: bool = False
    # Also remove the fields that came with the drift.
    remove_additions: bool = False
    first_step: Manifest | None = None
    # It counts as a repair. If it keeps being needed, the pauses grow up to this.
    longest_pause: float | None = None
    event: tuple[str, str] | None = None  # A reason and a message, for if the child changes.


Decision = Accept | Leave | AwaitCollector | SetMarks | Write


def decide(
    manifest: Manifest, child: Child | None, memory: ChildMemory, situation: Situation
) -> Decision:
    decision = _what_is_needed(manifest, child, memory, situation)
    if not isinstance(decision, SetMarks | Write) or not decision.longest_pause:
        return decision
    if pause := memory.repairs.pause(situation.now, decision.longest_pause):
        known = obstacle_in(manifest, child) if child and memory.was_unacceptable else None
        return Leave(known or _contested(manifest), Outcome(again_after=pause))
    return decision


def _what_is_needed(
    manifest: Manifest, child: Child | None, memory: ChildMemory, situation: Situation
) -> Decision:
    title, timing = manifest.title, situation.timing
    if child is None:
        return _create(manifest, memory, situation)
    if child.metadata.deletion_timestamp:
        waiting = reconciling("WaitingForName", f"{title} is being deleted.")
        return Leave(waiting, Outcome(back_off_to=timing.soon))
    if not is_owned(child, manifest.parent):
        owners = child.metadata.owner_references
        if any(o.is_a(manifest.parent_kind) and o.name == manifest.parent.name for o in owners):
            return _await_collector(manifest, child, memory, situation)
        is_free = not owners or child.kept_for == manifest.parent.name
        if not (is_free and has_our_labels(manifest, child)):
            return Leave(_name_taken(manifest, child), Outcome(back_off_to=timing.recheck))
        if manifest.parent.deletion_timestamp and not manifest.keep:
            return Leave(None)  # The person has orphaned it, in order to keep it.
    if marks := marks_to_set(manifest, child, memory, timing):
        return marks
    if manifest.create_only or (
        matches(manifest, child, memory.match) and not _altered_replicas(manifest, child)
    ):
        return Accept()
    return _update(manifest, child, memory, situation)


def _create(manifest: Manifest, memory: ChildMemory, situation: Situation) -> Write:
    # With no memory, one child among several may be one that an earlier release did not make.
    if memory.match or (situation.was_ready and situation.is_only_child):
        event = "DriftRepaired", f"{manifest.title} was deleted, and is put back."
        return Write(longest_pause=situation.timing.contested, event=event)
    return Write(confirm_parent=not situation.is_first_pass)


def marks_to_set(
    manifest: Manifest, child: Child, memory: ChildMemory, timing: Timing
) -> SetMarks | None:
    would_help = has_leftovers(manifest, child) and not memory.are_leftovers_forced
    if not would_help and not wrong_mark(manifest, child):
        return None
    if memory.was_unacceptable:  # Admission has undone them, so to try again is no repair.
        return SetMarks(timing.recheck, None)
    if not is_owned(child, manifest.parent):
        event = "Adopted", f"{manifest.title} had our labels and no owner."
    elif has_our_labels(manifest, child):
        event = None
    elif child.applied_for is None:
        event = "Adopted", f"{manifest.title} had this owner, and not our labels."
    else:
        event = _drift_repaired(manifest)
    return SetMarks(timing.contested, event)


def _update(manifest: Manifest, child: Child, memory: ChildMemory, situation: Situation) -> Write:
    timing, may_remove = situation.timing, manifest.traits.may_remove_from_spec
    owns_nothing = not child.outline  # It was adopted, or somebody has wiped its managedFields.
    write = Write(claim_fields=owns_nothing, first_step=first_step(manifest, child))
    is_same_manifest = memory.match is not None and memory.match.digest == manifest.digest
    if is_same_manifest and memory.was_unacceptable:
        return write._replace(confirm_parent=False, longest_pause=timing.recheck)

    is_drift = not owns_nothing and has_drifted(manifest, child, memory.match, situation.was_ready)
    if not is_drift and not is_same_manifest:
        return write._replace(confirm_parent=False)
    # Another release may have undone our manifest under our own name. That is a repair too.
    return write._replace(
        remove_additions=may_remove and is_drift and bool(child.foreign_fields),
        longest_pause=timing.contested,
        event=_drift_repaired(manifest),
    )


def _await_collector(
    manifest: Manifest, child: Child, memory: ChildMemory, situation: Situation
) -> Decision:
    """The garbage collector can miss an owner whose name was reused at once."""
    waited = situation.now - (memory.waiting_since or situation.now)
    is_ours_alone = [child.applied_for] == [owner.uid for owner in child.metadata.owner_references]
    message = f"{manifest.title} belongs to an earlier {manifest.parent_kind.name} of this name."
    return AwaitCollector(
        reconciling("WaitingForName", message),
        Outcome(back_off_to=situation.timing.soon),
        delete=is_ours_alone and waited > situation.timing.collector,
    )


def obstacle_in(manifest: Manifest, child: Child) -> State | None:
    """What we cannot accept in a child, although the server has had its manifest."""
    title = manifest.title
    if child.object is None:
        return stalled("Unreadable", f"{title} does not fit its model. The log has the cause.")
    if change := _altered_replicas(manifest, child) or wrong_mark(manifest, child):
        return stalled("ChildAltered", f"Admission changes {title}: {change}.")
    if child.has_sticky_value and manifest.traits.sticky_value and not manifest.create_only:
        field, value = manifest.traits.sticky_value
        if manifest.spec.get(field) != value:
            message = (
                f"{title} still has spec.{field}: {value}, which is immutable."
                " Delete it, and it is made again as the manifest asks."
            )
            return stalled("ChildRejected", message)
    return None


def _altered_replicas(manifest: Manifest, child: Child) -> str | None:
    """Admission may change any other part of the content. This one would make the status false."""
    wanted = manifest.spec.get("replicas")
    is_different = isinstance(wanted, int) and child.replicas not in (None, wanted)
    if is_different and not manifest.create_only:
        return f"spec.replicas is {child.replicas}, not {wanted}"
    return None


def _drift_repaired(manifest: Manifest) -> tuple[str, str]:
    return "DriftRepaired", f"{manifest.title} was changed, and is put back."


def _name_taken(manifest: Manifest, child: Child) -> State:
    """It may hold somebody's data, so we do not advise to delete it."""
    message = f"{manifest.title} exists and is not ours. Use another name"
    if child.kept_for not in (None, manifest.parent.name):
        return stalled("NameTaken", f"{message}: it is kept for {child.kept_for}.")
    if not child.metadata.owner_references:
        labels = " ".join(f"{key}={value}" for key, value in manifest.identity.items())
        return stalled("NameTaken", f"{message}, or hand it over with the labels {labels}")
    return stalled("NameTaken", f"{message}, or ask its owner to remove it.")


def _contested(manifest: Manifest) -> State:
    namespace, name = manifest.key
    where = f" -n {namespace}" if namespace else ""
    message = (
        f"Something keeps undoing our changes to {manifest.title}, so repairs are slowed."
        f" To see what: kubectl get {manifest.kind.qualified} {name}{where}"
        " -o yaml --show-managed-fields"
    )
    return reconciling("Contested", message, failure=True)
