"""What one process runs: its controllers, checked against each other."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from specstatus.controller.definition import Definition
from specstatus.controller.observe.metrics import metric_prefix
from specstatus.controller.settings import Timing
from specstatus.errors import UsageError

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
