"""The arguments of report_status that shape the status, checked at the call."""

import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from specstatus.conditions import OWN_TYPES

# The pattern of metav1.Condition's `type`: a name, with an optional domain before a slash.
_DOMAIN_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_CONDITION_TYPE = re.compile(
    rf"({_DOMAIN_LABEL}(\.{_DOMAIN_LABEL})*/)?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]"
)
_MAX_TYPE_LENGTH = 316
_FIELD_PATH = re.compile(r"[^\s.*\[\]]+(\.[^\s.*\[\]]+)*")


@dataclass(frozen=True)
class Options:
    verdict: Callable[..., Any] | None = None
    condition: str | None = None
    observed_generation: bool = True
    ignore_fields: Collection[str] = ()
    interval: float | None = None

    @property
    def single_type(self) -> str:
        """Of the one condition that we write where Ready is not ours."""
        return self.condition or "Handled"

    def __post_init__(self) -> None:
        check_function("verdict", self.verdict)
        if self.condition is not None:
            _check_condition(self.condition)
        if not isinstance(self.observed_generation, bool):
            raise TypeError(
                f"observed_generation= takes True or False, not {self.observed_generation!r}"
            )
        _check_fields(self.ignore_fields)
        if self.interval is not None:
            _check_interval(self.interval)
            if self.verdict is None:
                raise ValueError("interval= says how often to ask the verdict, so give verdict=")


def check_function(argument: str, function: object) -> None:
    if function is not None and not callable(function):
        raise TypeError(f"{argument}= takes a function, not {function!r}")


def _check_condition(condition: object) -> None:
    problem = f'condition= takes the type of a condition, such as "Handled", not {condition!r}'
    if not isinstance(condition, str):
        raise TypeError(problem)
    if len(condition) > _MAX_TYPE_LENGTH or not _CONDITION_TYPE.fullmatch(condition):
        raise ValueError(problem)
    if condition in OWN_TYPES:
        raise ValueError(
            "condition= is written in place of Ready, Reconciling and Stalled, so it cannot be "
            f"{condition!r}. Leave the argument out to get those three"
        )


def _check_fields(fields: object) -> None:
    if not isinstance(fields, list | tuple | set | frozenset) or not all(
        isinstance(field, str) for field in fields
    ):
        raise TypeError(f'ignore_fields= takes a list such as ["spec.ttl"], not {fields!r}')
    for field in fields:
        if not _FIELD_PATH.fullmatch(field):
            raise ValueError(
                'ignore_fields= takes field names joined by dots, such as "spec.ttl", '
                f"not {field!r}. A list counts as one field"
            )
        if field.split(".")[0] in ("metadata", "status"):
            raise ValueError(
                f"ignore_fields= cannot take {field!r}: metadata and status never need a handler"
            )


def _check_interval(interval: object) -> None:
    problem = f"interval= takes a number of seconds above 0, not {interval!r}"
    if isinstance(interval, bool) or not isinstance(interval, int | float):
        raise TypeError(problem)
    if not 0 < interval < math.inf:
        raise ValueError(problem)
