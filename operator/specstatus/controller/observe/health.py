"""Why the operator is not ready, if it is not."""

from collections import Counter
from collections.abc import Hashable

from specstatus.controller.observe.logs import log


class Health:
    def __init__(self) -> None:
        self._by_topic: dict[Hashable, str] = {}
        self._problems: Counter[str] = Counter()

    @property
    def problems(self) -> list[str]:
        return list(self._problems)

    def report(self, topic: Hashable, problem: str | None) -> None:
        """Set or clear one topic's problem. Each is logged once, however many topics share it."""
        before = self._by_topic.pop(topic, None)
        if problem:
            self._by_topic[topic] = problem
            self._problems[problem] += 1
            if self._problems[problem] == 1:
                log.warning("Not ready, and trying again: %s", problem)
        if before:
            self._problems[before] -= 1
            if not self._problems[before]:
                del self._problems[before]
        if before and not self._problems:
            log.info("The problem has cleared.")
