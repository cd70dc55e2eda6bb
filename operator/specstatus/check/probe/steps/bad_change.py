"""A change that cannot work, and its rollback."""

import re
from collections.abc import Iterator

from specstatus.check.options import say
from specstatus.check.probe.observer import Observer
from specstatus.check.probe.readiness import claims, turns_ready
from specstatus.check.rules.catalog import Judgement
from specstatus.check.rules.fields import generation, holds, leaves
from specstatus.check.server import brief
from specstatus.errors import ApiError
from specstatus.resources import Json
from specstatus.terminal import shorten

ACTION = "bad change"
RULES = ("bad-change-ready", "bad-change-unexplained", "bad-change-not-recovered")
_EXPLANATION = re.compile(r"reason|message|error", re.IGNORECASE)


def bad_change(observer: Observer, patch: Json) -> Iterator[Judgement]:
    specimen, ready, before = observer.specimen, observer.ready, observer.body
    if not observer.is_ready:
        yield from observer.skip("The object was not ready before the bad change.", *RULES)
        return
    say("Applying the bad change")
    event = specimen.write(ACTION, patch)
    if generation(observer.body) == generation(before):
        yield from observer.skip("The bad change left the spec as it was.", *RULES)
        return
    yield from _judge_failure(observer, event)
    has_failed = not ready.holds(observer.body)

    say("Taking the bad change back")
    try:
        event = specimen.write("take it back", _inverse(patch, before))
    except ApiError as error:
        if error.code in (0, 404):
            raise
        yield from observer.skip(f"The server refused the rollback: {brief(error)}", RULES[2])
        return
    if not has_failed:
        yield from observer.skip("The object had no failure to recover from.", RULES[2])
    # `settle` alone would mistake an old Stalled for the answer.
    timeout = observer.timeouts.timeout
    if specimen.until(lambda: observer.is_ready, timeout, ready.name):
        yield from observer.settle(event if has_failed else 0)
    elif has_failed:
        fact = f"{timeout:g} s after the rollback, {shorten(ready.shown(observer.body), 160)}."
        yield observer.find("bad-change-not-recovered", fact)


def _judge_failure(observer: Observer, start: int) -> Iterator[Judgement]:
    specimen, ready, timeout = observer.specimen, observer.ready, observer.timeouts.timeout
    moments, number = specimen.history.moments, generation(observer.body)

    def false_claim() -> int | None:
        for event in range(start + 1, len(moments)):
            before, body = moments[event - 1].body, moments[event].body
            if claims(ready, body, number) or turns_ready(ready, before, body):
                return event
        return None

    def is_decided() -> bool:
        is_stalled = holds(observer.body, "Stalled") and not observer.lags
        return false_claim() is not None or is_stalled

    # We keep waiting while it is only not ready, because it may still say Ready later.
    if specimen.until(is_decided, timeout, "the verdict on the bad change"):
        specimen.until(lambda: False, observer.timeouts.settle, "second thoughts")
    event = false_claim()
    if event is not None or observer.is_ready:
        body = moments[-1 if event is None else event].body
        fact = f"{shorten(ready.shown(body), 160)} for a spec that cannot work."
        yield observer.find("bad-change-ready", fact, event)
        yield from observer.skip("The operator reported no failure.", RULES[1])
        return
    yield from observer.judge_lag()
    if observer.lags and not observer.has_answered(start):
        yield from observer.skip("The operator did not observe the bad change.", *RULES[:2])
    elif not _explanations(observer.body) - _explanations(moments[start].body):
        fact = "The status has no new reason, message or error."
        yield observer.find("bad-change-unexplained", fact)


def _explanations(body: Json) -> set[object]:
    fields = leaves(body.get("status"))
    return {text for path, text in fields if _EXPLANATION.search(path) and text}


def _inverse(patch: Json, before: Json) -> Json:
    """The merge patch that undoes another."""
    return {
        key: _inverse(value, before[key])
        if isinstance(value, dict) and isinstance(before.get(key), dict)
        else before.get(key)
        for key, value in patch.items()
    }
