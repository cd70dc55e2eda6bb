"""Keeps the values of the Secrets that a pass has handled out of what it says.

A pass may handle a thousand Secrets, and have something to say about each. So each value is spelled
once, and a text is searched in a time that does not depend on how many there are.
"""

import base64
import heapq
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import quote, quote_plus

from specstatus.conditions import State

# A shorter value is also an ordinary word or number, so it counts only where it stands alone.
_DISTINCT_LENGTH = 8


class Redactor:
    def __init__(self) -> None:
        self._values: set[bytes] = set()
        # A heap by length. Quoting only makes a value longer, so it waits for a text that long.
        self._unquoted: list[tuple[int, bytes]] = []
        self._spellings: set[str] = set()
        self._lengths: defaultdict[str, set[int]] = defaultdict(set)  # Of those, by their start.

    def learn(self, secret: Mapping[str, Any]) -> None:
        for field in ("data", "stringData"):
            values = secret.get(field)
            for value in values.values() if isinstance(values, Mapping) else [values]:
                if isinstance(value, bytes | bytearray):
                    self._learn(bytes(value))
                elif value is not None:
                    self._learn(str(value).encode(errors="replace"))

    def text(self, text: str, shortest: int = 1) -> str:
        while self._unquoted and self._unquoted[0][0] <= len(text):
            self._index(_quoted(heapq.heappop(self._unquoted)[1]))
        parts, done = [], 0
        for start in range(len(text)):
            if end := max(self._ends_of_values(text, start, shortest), default=0):
                if start >= done:  # If not, it overlaps the one before.
                    parts += [text[done:start], "[redacted]"]
                done = max(done, end)
        return "".join(parts) + text[done:]

    def state(self, state: State, shortest: int = 1) -> State:
        return replace(state, message=self.text(state.message, shortest)) if self._values else state

    def _learn(self, value: bytes) -> None:
        """As it is, in and out of base64, and line by line."""
        if value in self._values:
            return
        self._values.add(value)
        readings = [value, base64.b64encode(value)]
        with suppress(ValueError):
            readings.append(base64.b64decode(value, validate=True))
        for data in readings:
            text = data.decode(errors="replace")
            lines = (line for line in text.splitlines() if len(line) >= _DISTINCT_LENGTH)
            self._index([text.strip(), *lines])
            heapq.heappush(self._unquoted, (len(text), data))

    def _index(self, spellings: Iterable[str]) -> None:
        for spelling in spellings:
            self._spellings.add(spelling)
            if len(spelling) >= _DISTINCT_LENGTH:
                self._lengths[spelling[:_DISTINCT_LENGTH]].add(len(spelling))

    def _ends_of_values(self, text: str, start: int, shortest: int) -> Iterator[int]:
        lengths = [*self._lengths.get(text[start : start + _DISTINCT_LENGTH], ())]
        if not text[start - 1 : start].isalnum():
            short = range(shortest, _DISTINCT_LENGTH)
            lengths += [n for n in short if not text[start + n : start + n + 1].isalnum()]
        ends = (start + length for length in lengths if start + length <= len(text))
        return (end for end in ends if text[start:end] in self._spellings)


def _quoted(data: bytes) -> Iterator[str]:
    """For JSON, Go, Python or a URL."""
    text = data.decode(errors="replace")
    yield from (text, repr(text)[1:-1], repr(data)[2:-1])
    yield from (json.dumps(text, ensure_ascii=escape)[1:-1] for escape in (False, True))
    yield from (quote(data), quote(data, safe=""), quote_plus(data))
