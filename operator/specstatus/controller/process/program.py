"""What one process runs: its controllers, checked against each other, and its flags."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field

from specstatus.controller.definition import Definition
from specstatus.controller.observe.metrics import metric_prefix
from specstatus.controller.settings import Timing
from specstatus.controller.watch.selector import Selector
from specstatus.errors import UsageError
from specstatus.names import DNS_LABEL, DNS_NAME

Lifespan = Callable[[], AbstractAsyncContextManager[object]]


@dataclass(frozen=True)
class Program:
    name: str
    controllers: Sequence[Definition]
    lifespans: Sequence[Lifespan]  # In the order in which they are entered.
    timing: Timing

    def __post_init__(self) -> None:
        for controller in self.controllers:
            controller.check()
        for lifespan in self.lifespans:
            if not callable(lifespan) or isinstance(lifespan, AbstractAsyncContextManager):
                raise UsageError(
                    "lifespan is a function that returns an async context manager."
                    " Pass the function, and do not call it."
                )
        if name := _repeated(controller.name for controller in self.controllers):
            raise UsageError(f"Two controllers have the name {name}. Give each its own.")
        if prefix := _repeated(metric_prefix(controller.name) for controller in self.controllers):
            raise UsageError(
                f"The metrics of two controllers would start with {prefix}. Rename one."
            )
        if kind := _repeated(controller.kind.qualified for controller in self.controllers):
            raise UsageError(
                f"Two controllers have the kind {kind}, and would fight over its status. Keep one."
            )


def _repeated(names: Iterable[str]) -> str | None:
    return next((name for name, count in Counter(names).items() if count > 1), None)


@dataclass(frozen=True)
class Options:
    namespaces: tuple[str, ...] = ()  # Empty for all.
    selector: Selector = field(default_factory=Selector)
    leader_elect: bool = False
    lease_namespace: str | None = None
    lease_name: str | None = None
    listen: tuple[str, int] | None = None


def parse_namespace(text: str) -> str:
    if not re.fullmatch(DNS_LABEL, text):
        raise ValueError(f"{text!r} is no namespace. Give one name: lower case, digits and '-'.")
    return text


def parse_lease_name(text: str) -> str:
    if len(text) > 253 or not re.fullmatch(DNS_NAME, text):
        raise ValueError(f"{text!r} is no Lease name. Use lower case, digits, '-' and '.'.")
    return text


def parse_address(text: str) -> tuple[str, int]:
    match = re.fullmatch(r"\[?(.*?)\]?:([0-9]{1,5})", text)
    if not match or int(match[2]) > 65535:
        raise ValueError(f"{text!r} is not HOST:PORT. Write 127.0.0.1:8080, or :8080 for any host.")
    return match[1], int(match[2])
