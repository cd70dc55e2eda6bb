"""The rules that one status breaks or keeps by itself, whatever came before."""

import re
from collections import Counter
from collections.abc import Iterator

from specstatus.check.rules.reading import conditions, dig, generation, holds, observed_generation
from specstatus.conditions import REASON
from specstatus.resources import Json

FOREIGN_TYPE = "specstatus.example/Probed"  # The condition that the probe adds.
TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)")


def faults_of_status(body: Json, ready: str) -> Iterator[tuple[str, str]]:
    """Yield pairs of rule and fact."""
    by_type = conditions(body)
    if ready in by_type and observed_generation(body["status"]) is None:
        yield "observed-generation-absent", f"The status has {ready} but no observedGeneration."
    for name, part in (("The status", body.get("status")), *by_type.items()):
        observed = observed_generation(part)
        if observed is not None and observed > generation(body):
            fact = f"{name} has observedGeneration {observed}, which the object has not reached."
            yield "observed-generation-ahead", fact
    true = [type for type in dict.fromkeys((ready, "Reconciling", "Stalled")) if holds(body, type)]
    if len(true) > 1:
        yield "conditions-contradict", f"{' and '.join(true)} are True at once."
    for fact in _malformed(dig(body, "status", "conditions")):
        yield "condition-malformed", fact
    for type, condition in by_type.items():
        for key, form in (("reason", REASON), ("lastTransitionTime", TIMESTAMP)):
            value = condition.get(key)
            if not isinstance(value, str) or not form.fullmatch(value):
                has = f"no {key}" if value is None else f"the {key} {value!r}"
                yield "condition-incomplete", f"{type} has {has}."


def rules_that_apply(body: Json) -> Iterator[str]:
    """The rules for which this status has anything to show."""
    parts = (body.get("status"), *conditions(body).values())
    if any(observed_generation(part) is not None for part in parts):
        yield from ("observed-generation-lags", "observed-generation-ahead")
    if conditions(body).keys() - {FOREIGN_TYPE}:
        yield from ("conditions-contradict", "condition-malformed", "condition-incomplete")


def _malformed(entries: object) -> Iterator[str]:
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
        if status not in ("True", "False", "Unknown"):
            yield f"{type} has the status {status!r}, not one of the three strings."
    yield from (f"{type} is listed more than once." for type in types if types[type] > 1)
