"""What other writers do to a status: add a condition, forge one, wipe it all, and undo that."""

import time
from collections.abc import Callable, Generator, Iterator
from datetime import UTC, datetime
from functools import partial

from specstatus.check.options import say
from specstatus.check.probe.observer import Observer
from specstatus.check.probe.readiness import ByCondition
from specstatus.check.rules.catalog import Judgement
from specstatus.check.rules.fields import as_dict, as_list, conditions, dig, generation
from specstatus.check.rules.history import NO_CONDITIONS
from specstatus.check.rules.snapshot import FOREIGN_TYPE
from specstatus.conditions import timestamp
from specstatus.errors import ApiError
from specstatus.resources import Json
from specstatus.terminal import shorten

FORGE, WIPE = "forge", "wipe status"
_REPAIR = "the status to be repaired"
FORGED_REASON = "ForgedByProbe"
# Reconciling and Stalled are removed when they end, and the third is the probe's own.
_MAY_BE_ABSENT = ("Reconciling", "Stalled", FOREIGN_TYPE)


def add_foreign_condition(observer: Observer) -> Iterator[Judgement]:
    if not conditions(observer.body):
        yield from observer.skip(NO_CONDITIONS, "foreign-condition-erased")
        return
    say("Adding another controller's condition")
    foreign = {
        "type": FOREIGN_TYPE,
        "status": "True",
        "reason": "Probed",
        "message": "Stands for the condition of another controller.",
        "lastTransitionTime": timestamp(datetime.now(UTC)),
    }
    _write_conditions(observer, "add a condition", lambda entries: [*entries, foreign])


def tamper(observer: Observer) -> Iterator[Judgement]:
    ready = observer.ready
    can_forge = isinstance(ready, ByCondition) and ready.is_present(observer.body)
    for step in (_forge, _wipe) if can_forge else (_wipe,):
        was_ready, started = observer.is_ready, time.monotonic()
        if not (yield from step(observer)):
            return
        event, took = observer.specimen.last_event, time.monotonic() - started
        timeout = observer.timeouts.timeout
        # A repair may pass through not ready.
        if not was_ready or observer.specimen.until(lambda: observer.is_ready, timeout, ready.name):
            continue
        shown = shorten(ready.shown(observer.body), 160)
        if step is _wipe and took < observer.timeouts.settle:  # The wipe is the likely cause.
            fact = f"The object was ready before the wipe, and {timeout:g} s after it {shown}."
            yield observer.find("status-not-rebuilt", fact, event)
        else:
            fact = f"{ready.name} held for generation {generation(observer.body)}, and now {shown}."
            yield observer.find("ready-withdrawn", fact, event)
        return


def _forge(observer: Observer) -> Generator[Judgement, None, bool]:
    type, timeout = observer.ready.name, observer.timeouts.timeout
    say(f"Forging {type}")
    lie = {"status": str(not observer.ready.holds(observer.body)), "reason": FORGED_REASON}

    def forged(entries: list[Json]) -> list[Json]:
        return [one | lie if dig(one, "type") == type else one for one in entries]

    def is_repaired() -> bool:
        now = conditions(observer.body).get(type, {})
        return any(now.get(key) != value for key, value in lie.items())

    observer.specimen.before_deletion(partial(undo_forgery, conditions(observer.body)[type]))
    event = _write_conditions(observer, f"{FORGE} {type}", forged)
    if not (repaired := observer.specimen.until(is_repaired, timeout, _REPAIR)):
        fact = f"The forged {type} still stands after {timeout:g} s."
        yield observer.find("status-not-rebuilt", fact, event)
    return repaired


def _wipe(observer: Observer) -> Generator[Judgement, None, bool]:
    say("Wiping the status")
    specimen, ready, before = observer.specimen, observer.ready, observer.body
    had = as_dict(before.get("status"))
    defaults = as_dict(specimen.history.moments[0].body.get("status"))
    specimen.before_deletion(partial(undo_wipe, had, defaults))
    event = specimen.write(WIPE, {"status": None}, specimen.target.status_subresource)
    left = as_dict(specimen.history.moments[event].body.get("status"))
    lost = {key for key in had if had[key] != left.get(key)}
    if conditions(before).keys() <= {FOREIGN_TYPE}:
        lost.discard("conditions")
    if not lost:
        yield from observer.skip("The wipe removed nothing.", "status-not-rebuilt")
        return False

    # Other fields may rightly differ: time has passed, and some fields record history.
    def fault() -> str | None:
        status = as_dict(observer.body.get("status"))
        back = {key for key in lost if status.get(key) != left.get(key)}
        lacks_generation = "observedGeneration" in lost - back and not observer.is_at_work
        missing = ["observedGeneration"] if lacks_generation else []
        if ready.is_present(before) and not ready.is_present(observer.body):
            missing.append(ready.name)
        if not back:
            return "is not back"
        return f"is back without {' and '.join(missing)}" if missing else None

    timeout = observer.timeouts.timeout
    if not (repaired := specimen.until(lambda: not fault(), timeout, _REPAIR)):
        fact = f"After {timeout:g} s, the wiped status {fault()}."
        yield observer.find("status-not-rebuilt", fact, event)
    return repaired


def _write_conditions(
    observer: Observer, action: str, edit: Callable[[list[Json]], list[Json]]
) -> int:
    specimen, deadline = observer.specimen, time.monotonic() + observer.timeouts.timeout
    while True:
        patch = {
            "metadata": {"resourceVersion": specimen.body["metadata"]["resourceVersion"]},
            "status": {"conditions": edit(as_list(dig(specimen.body, "status", "conditions")))},
        }
        try:
            return specimen.write(action, patch, specimen.target.status_subresource)
        except ApiError as error:
            if error.code != 409 or time.monotonic() > deadline:
                raise
            specimen.catch_up()


def undo_forgery(true_condition: Json, status: Json) -> Json:
    entries = as_list(status.get("conditions"))
    undone = [true_condition if dig(one, "reason") == FORGED_REASON else one for one in entries]
    return status if undone == entries else status | {"conditions": undone}


def undo_wipe(before: Json, defaults: Json, status: Json) -> Json:
    """What the operator has written since stays. `defaults` is the status that a wipe leaves."""
    undone = dict(status)
    for key, old in before.items():
        new = status.get(key)
        if new is None or new == defaults.get(key):
            undone[key] = old
        elif isinstance(old, dict) and isinstance(new, dict):
            undone[key] = undo_wipe(old, as_dict(defaults.get(key)), new)
        elif key == "conditions" and isinstance(new, list):
            skipped = [*_MAY_BE_ABSENT, *(dig(one, "type") for one in new)]
            undone[key] = new + [one for one in as_list(old) if dig(one, "type") not in skipped]
    return undone
