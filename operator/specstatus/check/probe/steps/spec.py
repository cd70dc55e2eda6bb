"""What users do: create, change, label and scale."""

import json
import time
from collections.abc import Iterator

from specstatus.check.options import say
from specstatus.check.probe.observer import STILL_AT_WORK, Observer
from specstatus.check.probe.target import NoStatusError
from specstatus.check.rules.catalog import Judgement
from specstatus.check.rules.fields import conditions, dig, kstatus_result, observed_generation
from specstatus.check.rules.snapshot import TIMESTAMP, mistyped_generation
from specstatus.check.server import brief
from specstatus.errors import ApiError
from specstatus.resources import Json
from specstatus.terminal import first_few, shorten

_LABEL = "specstatus.example/probed"


def creation(observer: Observer) -> Iterator[Judgement]:
    specimen, timeout = observer.specimen, observer.timeouts.timeout
    if not specimen.until(lambda: specimen.last_event > 0, timeout, "the operator's first write"):
        raise NoStatusError(
            f"Nothing wrote to {specimen.target} in {timeout:g} s. Is the operator running, "
            "does it watch this namespace, and can it write status?"
        )
    yield from observer.settle(0, needs_readiness=True)
    if "status" not in specimen.target.subresources:
        yield observer.find("status-subresource-missing", "The kind has no status subresource.", 0)
    if not observer.has_shown_readiness:
        types = shorten(first_few(conditions(observer.body)), 160)
        others = f" The conditions are: {types}." if types else ""
        yield observer.find("ready-absent", f"After {timeout:g} s, {_shown(observer)}.{others}")
    rule = "finished-before-observed"
    if fact := mistyped_generation(observer.body):
        yield observer.find("observed-generation-type", fact)
    elif observed_generation(observer.body.get("status")) is None:
        if observer.is_at_work:
            yield from observer.skip(STILL_AT_WORK, "observed-generation-absent", rule)
        else:
            fact = "The status has no observedGeneration."
            yield observer.find("observed-generation-absent", fact)
    elif "." not in specimen.target.kind.group:
        yield from observer.skip("kstatus has its own rules for built-in kinds.", rule)
    elif kstatus_result(specimen.history.moments[0].body) == "Current":
        yield observer.find(rule, "kstatus calls the new object Current.", 0)


def change(observer: Observer, patch: Json) -> Iterator[Judgement]:
    say("Applying the change")
    if observer.ready.generation(observer.body) is not None or "change-ignored" in observer.ignored:
        yield from observer.settle(observer.specimen.write("change", patch))
    else:
        yield from _change_without_generations(observer, patch)
    if not observer.has_answered(0):
        raise NoStatusError(
            f"The operator wrote no status to {observer.specimen.target}, after its creation or "
            "after the change. If it tries to, run `specstatus lint` on the CRD."
        )
    yield from _judge_readiness(observer, "changed")


def _judge_readiness(observer: Observer, how: str) -> Iterator[Judgement]:
    if not observer.is_ready:
        timeout = observer.timeouts.timeout
        behind = ", but observedGeneration is behind" if observer.ready.holds(observer.body) else ""
        fact = f"The {how} object did not get ready in {timeout:g} s: {_shown(observer)}{behind}."
        yield observer.find("never-ready", fact)


def _change_without_generations(observer: Observer, patch: Json) -> Iterator[Judgement]:
    """Such a status may rightly stay as it is, so a child's change is an answer too."""
    specimen, children, timeout = observer.specimen, observer.children, observer.timeouts.timeout
    before = children.inventory()
    event = specimen.write("change", patch)
    deadline, pause = time.monotonic() + timeout, 1.0
    while (left := deadline - time.monotonic()) > 0:
        if specimen.until(lambda: observer.has_answered(event), min(pause, left), "an answer"):
            yield from observer.settle(event)
            return
        if children.inventory() != before:
            yield from observer.settle(0)
            return
        pause *= 2
    if children.hidden:
        yield from observer.skip(hidden_children(observer), "change-ignored")
    elif not before:
        reason = "The status did not change, and no object names the copy as its owner."
        yield from observer.skip(reason, "change-ignored")
    else:
        fact = f"After {timeout:g} s, neither the status nor any owned object has changed."
        yield observer.find("change-ignored", fact, event)


def hidden_children(observer: Observer) -> str:
    return f"There is no permission to list and watch {first_few(observer.children.hidden)}."


def rest(observer: Observer) -> Iterator[Judgement]:
    specimen, seconds = observer.specimen, observer.timeouts.rest
    say(f"Changing a label, then watching for {seconds:g} s at rest")
    event = specimen.write("change a label", {"metadata": {"labels": {_LABEL: "true"}}})
    deadline = time.monotonic() + observer.timeouts.timeout

    def is_written() -> bool:
        return specimen.last_event > event

    while specimen.until(is_written, seconds, "writes at rest"):
        event += 1
        before, after = specimen.history.moments[event - 1 : event + 1]
        if _without_clocks(before.body) == _without_clocks(after.body):
            yield observer.find("writes-at-rest", "This write changed nothing but times.", event)
            return
        if time.monotonic() > deadline:
            if observer.is_finished():
                fact = f"The writes never paused for {seconds:g} s."
                yield observer.find("writes-at-rest", fact, event)
            else:
                yield from observer.skip("The object never came to rest.", "writes-at-rest")
            return


SCALE_RULES = ("replicas-no-default", "selector-missing", "selector-invalid")


def scale(observer: Observer) -> Iterator[Judgement]:
    specimen = observer.specimen
    if "scale" not in specimen.target.subresources:
        yield from observer.skip("The kind has no scale subresource.", *SCALE_RULES)
        return
    say("Scaling up by one through /scale")
    try:
        read = specimen.api.get(f"{specimen.target.path}/scale")
    except ApiError as error:
        if error.code == 500 and "spec replicas field" in error.message:
            yield observer.find("replicas-no-default", f"{error.message}.")
        raise
    yield from _judge_selector(observer, dig(read, "status", "selector"))
    more = {"spec": {"replicas": (dig(read, "spec", "replicas") or 0) + 1}}
    try:
        event = specimen.write("scale", more, "scale")
    except ApiError as error:
        if error.code in (0, 404):
            raise
        reason = f"The server refused the write to /scale: {brief(error)}"
        yield from observer.skip(reason, "observed-generation-lags")
        return
    yield from observer.settle(event)
    yield from _judge_readiness(observer, "scaled")


def _judge_selector(observer: Observer, selector: str | None) -> Iterator[Judgement]:
    if not selector:
        yield from observer.skip("There is no selector.", "selector-missing", "selector-invalid")
        if observer.is_finished():
            yield observer.find("selector-missing", "/scale shows no selector.")
        return
    target = observer.specimen.target
    try:  # The server parses it with the code that an autoscaler uses.
        ours = f"metadata.name={target.name}"
        observer.specimen.api.get(target.collection, labelSelector=selector, fieldSelector=ours)
    except ApiError as error:
        if error.code != 400:
            raise
        fact = f"The selector {shorten(selector, 100)!r} does not parse: {brief(error)}."
        yield observer.find("selector-invalid", fact)


def _shown(observer: Observer) -> str:
    return shorten(observer.ready.shown(observer.body), 160)


def _without_clocks(body: Json) -> str:
    bookkeeping = dict.fromkeys(("resourceVersion", "generation", "managedFields"))
    text = json.dumps(body | {"metadata": body["metadata"] | bookkeeping}, sort_keys=True)
    return TIMESTAMP.sub("", text)
