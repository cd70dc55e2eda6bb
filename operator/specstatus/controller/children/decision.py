"""What to do about a child: a pure function of its manifest, the child and what we remember."""

from dataclasses import dataclass
from typing import NamedTuple

from specstatus.conditions import State, reconciling, stalled
from specstatus.controller.children.manifest import Manifest
from specstatus.controller.children.matching import (
    Match,
    alteration,
    first_step,
    has_drifted,
    has_old_hash,
    is_owned,
    matches,
    obstacle_in,
    wrong_label,
)
from specstatus.controller.children.projections import Child
from specstatus.controller.children.repairs import NO_REPAIRS, Repairs
from specstatus.controller.outcome import NOTHING, Outcome
from specstatus.controller.settings import Timing


@dataclass(slots=True)
class ChildMemory:
    """What we remember of a child between passes. Losing it costs at most a write or an Event."""

    match: Match | None = None
    foreign_fields: bytes = b""  # At the time of the match.
    was_unacceptable: bool = False  # The server made of it something that we cannot accept.
    repairs: Repairs = NO_REPAIRS
    waiting_since: float | None = None  # For the garbage collector.


class Situation(NamedTuple):
    """What we know besides the child."""

    now: float
    timing: Timing
    is_first_pass: bool  # The parent has no status yet, and we have never seen this child match.
    was_ready: bool  # At the parent's present generation.
    is_only_child: bool  # It has its parent's name, and the controller owns no other kind.


class Keep(NamedTuple):
    """The child is what the server makes of the manifest."""


class Leave(NamedTuple):
    """The child is not right, and we must not write it now."""

    obstacle: State
    outcome: Outcome = NOTHING


class AwaitCollector(NamedTuple):
    """The child belongs to an earlier parent of the same name."""

    obstacle: State
    outcome: Outcome
    delete: bool  # The garbage collector has missed it.


class Write(NamedTuple):
    """Apply the manifest."""

    # Set only our owner reference and labels, and leave all else as it is.
    metadata_only: bool = False
    # Read the parent live first. Its deletion may reach us later than the effects on the child.
    confirm_parent: bool = False
    # Make the manifest's fields ours alone first, or they could never be removed.
    claim_fields: bool = False
    # Also remove the fields that came with the drift.
    remove_additions: bool = False
    first_step: Manifest | None = None
    # It counts as a repair. If it keeps being needed, the pauses grow up to this.
    longest_pause: float | None = None
    event: tuple[str, str] | None = None  # A reason and a message, for if the child changes.


Decision = Keep | Leave | AwaitCollector | Write


def decide(
    manifest: Manifest, child: Child | None, memory: ChildMemory, situation: Situation
) -> Decision:
    title, timing = manifest.title, situation.timing
    if child is None:
        return _create(manifest, memory, situation)
    if child.metadata.deletion_timestamp:
        waiting = reconciling("WaitingForName", f"{title} is being deleted.")
        return Leave(waiting, Outcome(back_off_to=timing.soon))
    if is_owned(child.metadata, manifest.parent):
        if manifest.create_only:
            return _keep_visible(manifest, child, memory, situation)
        if matches(manifest, child, memory.match) and not alteration(manifest, child):
            return Keep()
        return _update(manifest, child, memory, situation)

    owners = child.metadata.owner_references
    if not owners and manifest.identity.items() <= child.metadata.labels.items():
        return _adopt(manifest, child)
    if any(o.is_a(manifest.parent_kind) and o.name == manifest.parent.name for o in owners):
        return _await_collector(manifest, child, memory, situation)
    taken = stalled("NameTaken", f"{title} exists and is not ours. Delete it, or use another name.")
    return Leave(taken, Outcome(back_off_to=timing.recheck))


def _create(manifest: Manifest, memory: ChildMemory, situation: Situation) -> Decision:
    if memory.match:
        was_deleted = memory.match.fingerprint == manifest.fingerprint
    else:  # Among several children, it may be one that an earlier release did not make.
        was_deleted = situation.was_ready and situation.is_only_child
    if not was_deleted:
        return Write(confirm_parent=not situation.is_first_pass)
    repair = Write(
        confirm_parent=True,
        longest_pause=situation.timing.contested,
        event=("DriftRepaired", f"{manifest.title} was deleted, and is put back."),
    )
    return _unless_too_soon(repair, _contested(manifest), memory, situation)


def _adopt(manifest: Manifest, child: Child) -> Decision:
    if manifest.parent.deletion_timestamp:  # The person has orphaned it, in order to keep it.
        return Keep()
    adoption = Write(
        confirm_parent=True, event=("Adopted", f"{manifest.title} had our labels and no owner.")
    )
    if manifest.create_only:
        return adoption._replace(metadata_only=True)
    return adoption._replace(claim_fields=True, first_step=first_step(manifest, child))


def _keep_visible(
    manifest: Manifest, child: Child, memory: ChildMemory, situation: Situation
) -> Decision:
    """A child that was only created stays as it is. But without our labels no watch shows it."""
    if not wrong_label(manifest, child.metadata) and not has_old_hash(manifest, child):
        return Keep()
    repair = Write(
        metadata_only=True, confirm_parent=True, longest_pause=situation.timing.contested
    )
    meanwhile = obstacle_in(manifest, child) if memory.was_unacceptable else None
    return _unless_too_soon(repair, meanwhile or _contested(manifest), memory, situation)


def _update(
    manifest: Manifest, child: Child, memory: ChildMemory, situation: Situation
) -> Decision:
    step, timing = first_step(manifest, child), situation.timing
    is_same_manifest = memory.match is not None and memory.match.fingerprint == manifest.fingerprint
    if is_same_manifest and memory.was_unacceptable:
        retry = Write(first_step=step, longest_pause=timing.recheck)
        obstacle = obstacle_in(manifest, child) or _contested(manifest)
        return _unless_too_soon(retry, obstacle, memory, situation)

    owns_nothing = not child.outline  # Somebody has wiped or forged its managedFields.
    if not has_drifted(manifest, child, memory.match, situation.was_ready):
        return Write(claim_fields=owns_nothing, first_step=step)
    may_remove = manifest.traits.may_remove_from_spec
    repair = Write(
        confirm_parent=True,
        claim_fields=owns_nothing,
        remove_additions=may_remove and not owns_nothing and bool(child.foreign_fields),
        first_step=step,
        longest_pause=timing.contested,
        event=("DriftRepaired", f"{manifest.title} was changed, and is put back."),
    )
    return _unless_too_soon(repair, _contested(manifest), memory, situation)


def _unless_too_soon(
    repair: Write, meanwhile: State, memory: ChildMemory, situation: Situation
) -> Decision:
    assert repair.longest_pause is not None
    if pause := memory.repairs.pause(situation.now, repair.longest_pause):
        return Leave(meanwhile, Outcome(again_after=pause + 0.1))
    return repair


def _await_collector(
    manifest: Manifest, child: Child, memory: ChildMemory, situation: Situation
) -> Decision:
    """The garbage collector can miss an owner whose name was reused at once."""
    waited = situation.now - (memory.waiting_since or situation.now)
    is_ours_alone = child.is_applied and len(child.metadata.owner_references) == 1
    message = f"{manifest.title} belongs to an earlier {manifest.parent_kind.name} of this name."
    return AwaitCollector(
        reconciling("WaitingForName", message),
        Outcome(back_off_to=situation.timing.soon),
        delete=is_ours_alone and waited > situation.timing.collector,
    )


def _contested(manifest: Manifest) -> State:
    namespace, name = manifest.key
    where = f" -n {namespace}" if namespace else ""
    message = (
        f"Something keeps undoing our changes to {manifest.title}, so repairs are slowed."
        f" To see what: kubectl get {manifest.kind.qualified} {name}{where}"
        " -o yaml --show-managed-fields"
    )
    return reconciling("Contested", message, failure=True)
