"""Several controllers in one process."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import click

from specstatus.controller.process.command import make_run_command, run_main
from specstatus.controller.process.controller import Controller
from specstatus.controller.process.program import Lifespan, Program
from specstatus.controller.settings import Timing
from specstatus.errors import UsageError
from specstatus.names import DNS_NAME


@dataclass(frozen=True, kw_only=True)
class Manager:
    """Runs several controllers in one process. One controller's trouble stops no other.

    `--namespace` is refused if any of the kinds is cluster-scoped, and `--selector` if there are
    several controllers.

    Attributes:
        name: The name of the one ServiceAccount, Role and Lease. Each controller keeps its own
            name as its field manager, its finalizer and the prefix of its metrics.
        controllers: Each has a name and a kind of its own.
        lifespan: As for a `Controller`. It is entered before those of the controllers.
    """

    name: str
    controllers: Sequence[Controller[Any]]
    lifespan: Lifespan | None = None
    _timing: Timing = field(default=Timing(), repr=False)

    def main(self) -> NoReturn:
        """Like `Controller.main`. `crd` prints every kind, and `rbac` all the permissions."""
        run_main(self._program)

    def command(self) -> click.Command:
        """Only the `run` command, for a click group of your own. It has no `crd` and no `rbac`.

        Raises:
            ValueError: If the arguments of the manager or of a controller are wrong.
        """
        return make_run_command(self._program())

    def _program(self) -> Program:
        if not (isinstance(self.name, str) and re.fullmatch(DNS_NAME, self.name)):
            raise UsageError(
                f"{self.name!r} is no name for a ServiceAccount. Use small letters, digits and '-'."
            )
        controllers: Any = self.controllers
        is_list = isinstance(controllers, Sequence) and len(controllers) > 0
        if not (is_list and all(isinstance(each, Controller) for each in controllers)):
            raise UsageError("controllers takes a list of one or more Controllers.")
        lifespans: list[Lifespan] = []
        for lifespan in (self.lifespan, *(controller.lifespan for controller in self.controllers)):
            if lifespan is not None and lifespan not in lifespans:
                lifespans.append(lifespan)
        return Program(self.name, self.controllers, lifespans, self._timing)
