"""The arguments of report_status that shape the status, checked at the call."""

import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from specstatus.conditions import OWN_TYPES
from specstatus.names import is_condition_type

_FIELD_PATH = re.compile(r"(?!(metadata|status)(\.|$))[^\s.*\[\]]+(\.[^\s.*\[\]]+)*")
_TAKES = {
    "verdict": "a function",
    "login": "a function",
    "condition": 'a type to write in place of Ready, Reconciling and Stalled, such as "Handled"',
    "observed_generation": "True or False",
    "ignore_fields": 'paths outside metadata and status, as in ["spec.ttl"] (a list is one field)',
    "interval": "a number of seconds above 0",
}


@dataclass(frozen=True)
class Options:
    verdict: Callable[..., Any] | None
    login: Callable[..., Any] | None
    condition: str | None
    observed_generation: bool
    ignore_fields: Collection[str]
    interval: float | None

    @property
    def single_type(self) -> str:
        """Of the one condition that we write where Ready is not ours."""
        return self.condition or "Handled"

    @property
    def ignored_paths(self) -> list[tuple[str, ...]]:
        return [tuple(field.split(".")) for field in self.ignore_fields]

    def __post_init__(self) -> None:
        condition, fields, interval = self.condition, self.ignore_fields, self.interval
        self._require(TypeError, "verdict", self.verdict is None or callable(self.verdict))
        self._require(TypeError, "login", self.login is None or callable(self.login))
        self._require(TypeError, "observed_generation", isinstance(self.observed_generation, bool))
        self._require(
            TypeError, "ignore_fields", isinstance(fields, list | tuple | set | frozenset)
        )
        for field in fields:
            self._require(TypeError, "ignore_fields", isinstance(field, str))
            self._require(ValueError, "ignore_fields", bool(_FIELD_PATH.fullmatch(field)))
        if condition is not None:
            self._require(TypeError, "condition", isinstance(condition, str))
            self._require(ValueError, "condition", is_condition_type(condition))
            self._require(ValueError, "condition", condition not in OWN_TYPES)
        if interval is not None:
            self._require(TypeError, "interval", isinstance(interval, int | float))
            self._require(TypeError, "interval", not isinstance(interval, bool))
            self._require(ValueError, "interval", 0 < interval < math.inf)
            if self.verdict is None:
                raise ValueError("interval= says how often to ask the verdict, so give verdict=")

    def _require(self, error: type[Exception], name: str, is_right: bool) -> None:
        if not is_right:
            raise error(f"{name}= takes {_TAKES[name]}, not {getattr(self, name)!r}")
