"""Waits for the operator's answer to a write, and judges that answer."""

import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from specstatus.check.probe.children import Children
from specstatus.check.probe.readiness import Readiness
from specstatus.check.probe.specimen import Specimen
from specstatus.check.rules.catalog import Finding, Judgement, NotJudged
from specstatus.check.rules.fields import generation, holds, observed_generation
from specstatus.check.rules.snapshot import is_at_work
from specstatus.resources import Json

STILL_AT_WORK = "The operator was still at work."


@dataclass(frozen=True)
class Timeouts:
    """In seconds."""

    timeout: float  # for each answer of the operator
    settle: float  # to go on watching once it looks finished
    rest: float  # of silence that count as being at rest


@dataclass(frozen=True)
class Observer:
    specimen: Specimen
    children: Children
    ready: Readiness
    timeouts: Timeouts
    ignored: Collection[str]

    @property
    def body(self) -> Json:
        return self.specimen.body

    @property
    def has_shown_readiness(self) -> bool:
        return any(self.ready.is_present(moment.body) for moment in self.specimen.history.moments)

    @property
    def lags(self) -> bool:
        numbers = observed_generation(self.body.get("status")), self.ready.generation(self.body)
        return any(number is not None and number < generation(self.body) for number in numbers)

    @property
    def is_at_work(self) -> bool:
        return is_at_work(self.body, self.specimen.history.ready)

    @property
    def is_ready(self) -> bool:
        return self.ready.holds(self.body) and not self.lags

    def has_answered(self, since: int) -> bool:
        """Whether somebody else has written the status after the event `since`."""
        moments = self.specimen.history.moments
        return any(
            moments[event].body.get("status") != moments[event - 1].body.get("status")
            for event in range(since + 1, len(moments))
            if self.specimen.action(event) is None
        )

    def is_finished(self, since: int = 0, needs_readiness: bool = False) -> bool:
        if self.lags or not self.has_answered(since):
            return False
        has_nothing_to_say = not (needs_readiness or self.has_shown_readiness)
        return self.ready.holds(self.body) or holds(self.body, "Stalled") or has_nothing_to_say

    def settle(self, since: int, needs_readiness: bool = False) -> Iterator[Judgement]:
        """Wait until the operator has finished with the write at event `since`, and stays so."""
        deadline = time.monotonic() + self.timeouts.timeout
        what = f"{self.ready.name} at generation {generation(self.body)}"

        def is_finished() -> bool:
            return self.is_finished(since, needs_readiness)

        while self.specimen.until(is_finished, deadline - time.monotonic(), what):
            # A Ready that came too soon is withdrawn in this time.
            self.specimen.until(lambda: False, self.timeouts.settle, "a late change of the status")
            if is_finished():
                yield from self._judge_rollouts()
                return
            if time.monotonic() > deadline:
                break
        yield from self.judge_lag()

    def judge_lag(self) -> Iterator[Judgement]:
        if not self.lags:
            return
        body, number = self.body, generation(self.body)
        if self.is_at_work:
            yield from self.skip(STILL_AT_WORK, "observed-generation-lags")
            return
        is_of_status = observed_generation(body.get("status")) not in (None, number)
        yield self.find(
            "observed-generation-lags",
            f"After {self.timeouts.timeout:g} s, the observedGeneration of "
            f"{'the status' if is_of_status else self.ready.name} has not reached {number}.",
        )

    def _judge_rollouts(self) -> Iterator[Judgement]:
        if "ready-before-rollout" in self.ignored:
            return
        settle = self.timeouts.settle

        def is_decided() -> bool:
            waits = [time.monotonic() - since for _, since in self.children.unfinished()]
            return not self.ready.holds(self.body) or not waits or max(waits) >= settle

        self.specimen.until(is_decided, settle, "the workloads")
        for child, since in self.children.unfinished():
            is_overdue = time.monotonic() - since >= settle and self.ready.holds(self.body)
            if is_overdue and (lack := self.children.read_again(child).waits_for):
                yield self.find(
                    "ready-before-rollout",
                    f"{self.ready.shown(self.body)} at generation {generation(self.body)}, but "
                    f"{settle:g} s later {child.name} has not rolled out: {lack}.",
                )

    def find(self, rule: str, fact: str, event: int | None = None) -> Finding:
        event = self.specimen.last_event if event is None else event
        return Finding(rule, self.specimen.history.subject, fact, event=event)

    def skip(self, reason: str, *rules: str) -> list[NotJudged]:
        return [NotJudged(rule, self.specimen.history.subject, reason) for rule in rules]
