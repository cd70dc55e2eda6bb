"""Backs off from an overloaded server, and comes back gradually."""

import asyncio
import math
import random
import time

# Whatever the server asks for. A longer wait would outlast most overloads.
LONGEST_PAUSE = 5
_DOUBLING_SECONDS = 4


class Throttle:
    """After a pause one request goes at a time, then two, then four.

    If all the workers came back together, Priority and Fairness would refuse most of them again.
    """

    def __init__(self) -> None:
        self._resumes_at = -math.inf
        self._in_flight = 0

    def pause(self, seconds: float) -> None:
        jittered = min(seconds, LONGEST_PAUSE) * random.uniform(1, 1.25)
        self._resumes_at = max(self._resumes_at, time.monotonic() + jittered)

    async def __aenter__(self) -> None:
        while (wait := self._wait()) > 0:  # noqa: ASYNC110
            await asyncio.sleep(wait + random.uniform(0.01, 0.1))
        self._in_flight += 1

    async def __aexit__(self, *_: object) -> None:
        self._in_flight -= 1

    def _wait(self) -> float:
        """Zero or less once one more request is within the limit."""
        due = self._resumes_at + _DOUBLING_SECONDS * math.log2(self._in_flight + 1)
        return min(due - time.monotonic(), 0.05)
