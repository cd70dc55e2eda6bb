"""What the author of an operator declares: a Controller, or a Manager of several."""

import re
import warnings
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NoReturn, TypeVar

import click

from specstatus.conditions import State
from specstatus.controller.definition import Definition
from specstatus.controller.generate.crd import make_crd
from specstatus.controller.process.command import make_run_command, run_main
from specstatus.controller.process.program import Lifespan, Program
from specstatus.controller.reconcile.writer import Writer
from specstatus.controller.settings import Timing
from specstatus.errors import UsageError
from specstatus.names import DNS_NAME
from specstatus.resources import Json, Resource

ResourceT = TypeVar("ResourceT", bound=Resource)


@dataclass(frozen=True, kw_only=True)
class Controller(Definition, Generic[ResourceT]):
    """An operator for one kind.

    Attributes:
        name: Its field manager, its children's managed-by label, its finalizer, its default Lease
            and the prefix of its metrics. Use at most 63 letters, digits and dashes, and never
            change it.
        model: The parents' model: a subclass of `Resource` that sets `KIND`.
        reconcile: `async def reconcile(parent, writer)`. It is called whenever the parent, a child
            of it or something that it has read may have changed, and never twice at once for one
            parent. It must call `writer.write_status`.
        owns: The models of its children, for `apply`, `create`, `children`, `delete` and `prune`.
        reads: The models for `read` and `list`. A kind may also be in `owns`.
        optional: Those models of `owns` and `reads` whose CRD may be absent. Ask `writer.serves`
            before you use one. To use a kind that is absent is the obstacle `KindNotServed`.
        conditions: Your own condition types, besides Ready, Reconciling and Stalled.
        finalize: `async def finalize(parent, writer)`, which is called in place of `reconcile`
            once the parent is being deleted. Return None to let the parent go, or a State to
            report and be called again. The finalizer is added before the first `reconcile`.
        lifespan: A function with no argument that returns an async context manager, for your own
            clients. Each process enters it once before the first pass, on a standby too, and
            leaves it after the last. If entering fails, the process exits with 1. `crd` and `rbac`
            do not enter it.
        resync: The seconds between passes when nothing has happened, for state outside the cluster.
        timeout: The seconds after which `reconcile` or `finalize` is cancelled, and `TimedOut` is
            reported.
        permissions: Further RBAC rules for `rbac` to print, as dicts. They are for your own client,
            or for the Roles that you own.
        scale: Adds the scale subresource to the CRD, for `kubectl scale` and autoscalers. The model
            needs `spec.replicas`. `reconcile` must write `status.replicas`, and `status.selector`,
            which is the pods' label selector as text.
        columns: Titles, each with a path of field names, as in `{"Last": ".status.lastRun"}`.
            `kubectl get` shows them after Ready and Reason. Their types come from the model.
        short_names: Further names for the kind in kubectl, as `deploy` is for Deployments.
    """

    # The other fields are in Definition. These have more exact types here.
    model: type[ResourceT]
    reconcile: Callable[[ResourceT, Writer], Awaitable[None]]
    finalize: Callable[[ResourceT, Writer], Awaitable[State | None]] | None = None
    lifespan: Lifespan | None = None
    _timing: Timing = field(default=Timing(), repr=False)

    def command(self) -> click.Command:
        """Only the `run` command, for a click group of your own. It has no `crd` and no `rbac`.

        A wrong argument of the controller raises a ValueError.
        """
        return make_run_command(self._program())

    def crd(self) -> Json:
        """The CRD that the `crd` command prints, as a new dict that you may change.

        Where it cannot say what the model says, there is a UserWarning that names the field. If a
        type has no form in a CRD, or `scale` or `columns` do not fit the model, it is a ValueError.
        """
        self.check()
        differences: list[str] = []
        crd = make_crd(self, differences.append)
        for difference in differences:
            warnings.warn(difference, stacklevel=2)
        return crd

    def main(self) -> NoReturn:
        """Be the whole program: read the command line, and exit when done.

        With the argument `crd` or `rbac` it prints those manifests. Otherwise it runs until SIGTERM
        or Ctrl-C. A wrong argument of the controller ends it with one line that names the mistake.
        """
        run_main(self._program)

    def _program(self) -> Program:
        lifespans = [] if self.lifespan is None else [self.lifespan]
        return Program(self.name, [self], lifespans, self._timing)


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
        """Like `Controller.command`."""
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
