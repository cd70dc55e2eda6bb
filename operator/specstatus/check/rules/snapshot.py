"""The rules that one version of an object breaks or keeps by itself, whatever came before."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from specstatus.check.rules.fields import (
    all_conditions,
    as_list,
    conditions,
    described_generation,
    dig,
    generation,
    holds,
    observed_generation,
    observed_generations,
)
from specstatus.conditions import REASON
from specstatus.resources import Json
from specstatus.terminal import first_few, shorten

FOREIGN_TYPE = "specstatus.example/Probed"  # The condition that the probe adds.
# What report_status writes in place of Ready, beside an operator that has a Ready of its own.
HANDLED = "Handled"
TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)")
# An object in progress shows these too, so one look cannot call them errors.
MAY_BE_PROGRESS = ("observed-generation-lags", "stale-ready", "status-missing")
_LONGEST_DELETION = timedelta(hours=1)


def faults_of_status(body: Json, ready: str) -> Iterator[tuple[str, str]]:
    """For a status that the operator has just written: pairs of rule and fact."""
    by_type = conditions(body)
    if fact := mistyped_generation(body):
        yield "observed-generation-type", fact
    elif ready in by_type and lacks_generation(body, ready):
        yield "observed-generation-absent", f"The status has {ready} but no observedGeneration."
    for fact in generations_ahead(body):
        yield "observed-generation-ahead", fact
    true = [type for type in dict.fromkeys((ready, "Reconciling", "Stalled")) if holds(body, type)]
    if len(true) > 1:
        yield "conditions-contradict", f"{' and '.join(true)} are True at once."
    for fact in malformed_conditions(body):
        yield "condition-malformed", fact
    for type, condition in by_type.items():
        for key, form in (("reason", REASON), ("lastTransitionTime", TIMESTAMP)):
            value = condition.get(key)
            if not isinstance(value, str) or not form.fullmatch(value):
                has = f"no {key}" if value is None else f"{_described(value)} as its {key}"
                yield "condition-incomplete", f"{type} has {has}."


def mistyped_generation(body: Json) -> str | None:
    value = dig(body, "status", "observedGeneration")
    if value is None or type(value) is int:
        return None
    return f"status.observedGeneration is {_described(value)}, not an integer."


def lacks_generation(body: Json, ready: str) -> bool:
    """Whether the status has no observedGeneration, though the work on this spec has ended."""
    return observed_generation(body.get("status")) is None and not is_at_work(body, ready)


def is_at_work(body: Json, ready: str) -> bool:
    """Whether a condition says that the work on the present generation goes on.

    Flux and report_status move the status's own observedGeneration only when that work has ended.
    Until then every client rightly waits.
    """

    def says_so(type: str, condition: Json) -> bool:
        if type == "Reconciling":
            return holds(body, type)
        # report_status may be given any type, and then only its reason tells.
        is_summary = type in (ready, HANDLED) or condition.get("reason") == "HandlerRetrying"
        return is_summary and not holds(body, type)

    return not holds(body, "Stalled") and any(
        observed_generation(condition) == generation(body) and says_so(type, condition)
        for type, condition in conditions(body).items()
    )


def generations_ahead(body: Json) -> Iterator[str]:
    for part in (body.get("status"), *all_conditions(body)):
        observed = observed_generation(part)
        if observed is not None and observed > generation(body):
            name = "The status" if part is body["status"] else dig(part, "type")
            yield f"{name} has observedGeneration {observed}, which the object has not reached."


def is_outdated(body: Json, type: str) -> bool:
    """Whether a condition says that it is about an earlier generation."""
    number = described_generation(body, type)
    return number is not None and number < generation(body)


def rules_that_apply(body: Json, ready: str) -> Iterator[str]:
    """The rules for which this status has anything to show."""
    if observed_generations(body):
        yield "observed-generation-ahead"
    if described_generation(body, ready) is not None:
        yield "observed-generation-lags"
    if conditions(body).keys() - {FOREIGN_TYPE}:
        yield from ("conditions-contradict", "condition-malformed", "condition-incomplete")


def malformed_conditions(body: Json) -> Iterator[str]:
    entries = dig(body, "status", "conditions")
    if not isinstance(entries, list):
        if entries is not None:
            yield "status.conditions is not a list."
        return
    types: Counter[str] = Counter()
    for entry in entries:
        type, status = dig(entry, "type"), dig(entry, "status")
        if not type or not isinstance(type, str):
            yield "A condition has no type."
            continue
        types[type] += 1
        if status is None:
            yield f"{type} has no status."
        elif status not in ("True", "False", "Unknown"):
            wanted = 'the string "True", "False" or "Unknown"'
            yield f"{type} has {_described(status)} as its status, not {wanted}."
    yield from (f"{type} is listed more than once." for type in types if types[type] > 1)


def _described(value: object) -> str:
    """With its type where that is easy to miss: YAML reads True without quotes as a boolean."""
    if isinstance(value, bool):
        return f"the boolean {str(value).lower()}"
    return f"{'the string ' if isinstance(value, str) else ''}{shorten(repr(value), 60)}"


def faults_of_object(body: Json) -> Iterator[tuple[str, str]]:
    """For audit, which sees no writes: pairs of rule and fact, each rule at most once."""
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
