"""What the author of an operator declares."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Generic, NoReturn, TypeVar

import click

from specstatus.controller.process.command import make_run_command
from specstatus.controller.reconcile.children import ChildT
from specstatus.controller.reconcile.writer import Writer
from specstatus.controller.settings import Timing
from specstatus.resources import Kind, Resource
from specstatus.terminal import run_command

ResourceT = TypeVar("ResourceT", bound=Resource)


@dataclass(frozen=True, kw_only=True)
class Controller(Generic[ResourceT, ChildT]):
    """An operator for one kind.

    `name` is its field manager, its children's managed-by label, its default Lease and the prefix
    of its metrics. `reconcile` is called whenever an object or its child may have changed, and
    never twice at once for one object.
    """

    name: str
    kind: Kind
    model: type[ResourceT]
    child_kind: Kind
    child_model: type[ChildT]
    reconcile: Callable[[ResourceT, Writer[ChildT]], Awaitable[None]]
    _timing: Timing = field(default=Timing(), repr=False)

    def command(self) -> click.Command:
        """The `run` command, for a click group of your own."""
        return make_run_command(self)

    def main(self) -> NoReturn:
        """Read the command line and run until SIGTERM or Ctrl-C."""
        run_command(self.command())
