"""The rules that one object shows at one moment."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from specstatus.check.rules.kstatus import described_generation
from specstatus.check.rules.reading import (
    all_conditions,
    as_list,
    dig,
    generation,
    holds,
    observed_generation,
    observed_generations,
)
from specstatus.check.rules.snapshot import (
    HANDLED,
    generations_ahead,
    is_at_work,
    is_outdated,
    malformed_conditions,
)
from specstatus.resources import Json
from specstatus.terminal import first_few

# An object in progress shows these too, so one look cannot call them errors.
MAY_BE_PROGRESS = ("observed-generation-lags", "stale-ready", "status-missing")
_LONGEST_DELETION = timedelta(hours=1)


def faults_of_object(body: Json) -> Iterator[tuple[str, str]]:
    """Yield pairs of rule and fact, each rule at most once."""
    if malformed := list(dict.fromkeys(malformed_conditions(body))):
        yield "condition-malformed", " ".join(malformed[:3])
    if generation(body) and (ahead := next(generations_ahead(body), None)):
        yield "observed-generation-ahead", f"{ahead} Its generation is {generation(body)}."
    if is_deleted(body):  # A deletion raises the generation, and few operators report on it.
        yield from _stuck_deletion(body)
    elif is_behind(body):
        yield from _lag(body)


def is_deleted(body: Json) -> bool:
    return bool(dig(body, "metadata", "deletionTimestamp"))


def is_behind(body: Json) -> bool:
    has_old_summary = is_outdated(body, "Ready") or is_outdated(body, HANDLED)
    return bool(generation(body)) and (_status_lags(body) or has_old_summary)


def _status_lags(body: Json) -> bool:
    observed = last_observed(body)
    return observed is not None and observed < generation(body)


def last_observed(body: Json) -> int | None:
    """The status's own observedGeneration, or else the latest of its conditions'."""
    if (own := observed_generation(body.get("status"))) is not None:
        return own
    numbers = observed_generations(body)
    latest = max(numbers, default=None)
    # A condition that names no generation may be about the present one.
    is_open = len(numbers) < len(all_conditions(body)) and latest != generation(body)
    return None if is_open else latest


def _lag(body: Json) -> Iterator[tuple[str, str]]:
    number, latest = generation(body), max(observed_generations(body))
    is_stale = holds(body, "Ready") and is_outdated(body, "Ready")
    stale = f"Ready is True about generation {described_generation(body, 'Ready')}"
    if latest < number:
        seen = f"The last one observed is {latest}." if latest > 0 else "None was ever observed."
        fact = f"Nobody has observed generation {number}. {f'{stale}.' if is_stale else seen}"
        yield "observed-generation-lags", fact
    elif holds(body, "Reconciling"):
        return  # Flux, for one, leaves the old Ready and the old number while it works.
    elif _status_lags(body):
        ended = [type for type in ("Stalled", "Ready", HANDLED) if holds(body, type)]
        if ended and not is_at_work(body, "Ready"):
            observed = observed_generation(body["status"])
            fact = f"{ended[0]} is True, but observedGeneration is still {observed}, not {number}."
            yield "observed-generation-lags", fact
    elif is_stale:
        yield "stale-ready", f"{stale}, and the object is at generation {number}."


def _stuck_deletion(body: Json) -> Iterator[tuple[str, str]]:
    stamp, finalizers = body["metadata"]["deletionTimestamp"], body["metadata"].get("finalizers")
    with suppress(TypeError, ValueError):  # In a file, it may be no time at all.
        is_late = datetime.now(UTC) - datetime.fromisoformat(stamp) > _LONGEST_DELETION
        if is_late and (names := list(map(str, as_list(finalizers)))):
            yield "deletion-stuck", f"It was deleted at {stamp}, and is held by {first_few(names)}."
