"""The commands of an operator: `run` with its flags, and `crd` and `rbac`."""

import gc
import re
import signal
import sys
from collections.abc import Callable
from importlib.metadata import version
from typing import Any, NoReturn, TypeVar

import click
import msgspec

from specstatus.controller.generate.crd import make_crd
from specstatus.controller.generate.rbac import make_rbac
from specstatus.controller.observe.logs import configure_logging
from specstatus.controller.process.program import (
    Options,
    Program,
    parse_address,
    parse_lease_name,
    parse_namespace,
)
from specstatus.controller.settings import MANAGED_BY, name_label
from specstatus.controller.watch.selector import Selector
from specstatus.errors import UsageError
from specstatus.names import DNS_NAME
from specstatus.resources import Json
from specstatus.terminal import printable, run_command

Command = TypeVar("Command", bound=Callable[..., None])
_AMBIGUOUS = re.compile(r"([yYnN]|[-+.0-9].*)$")
_ROLE_GOES_FIRST = (
    "Warning: the deletion of a namespace can hang, because Kubernetes may delete the Role before"
    " the operator has removed its finalizers. The ClusterRole {name} avoids that: rbac prints it"
    " without --namespace. Run the operator in another namespace too."
)


def run_main(make_program: Callable[[], Program]) -> NoReturn:
    """`crd` or `rbac` if that is the first argument, and else `run`."""
    try:
        program = make_program()
    except UsageError as mistake:
        sys.exit(f"Error: {printable(str(mistake))}")
    run = make_run_command(program)
    run.epilog = "With the word crd or rbac in place of the options, it prints those manifests."
    group = click.Group(commands=[run, make_crd_command(program), make_rbac_command(program)])
    run_command(group if group.commands.keys() & sys.argv[1:2] else run)


def make_run_command(program: Program) -> click.Command:
    kinds = " and ".join(each.kind.name for each in program.controllers) + " objects"

    def selector(text: str) -> Selector:
        parsed = Selector.parse(text)
        if parsed.keys and len(program.controllers) > 1:
            raise ValueError("A process with several controllers cannot be split by labels.")
        if reserved := parsed.keys & {MANAGED_BY, name_label(program.controllers[0].kind)}:
            raise ValueError(f"The operator sets {min(reserved)} itself. Select by another label.")
        return parsed

    @click.command(
        "run",
        help=f"Reconcile {kinds} until stopped.\n\n"
        "It uses KUBECONFIG, else the pod's service account, else ~/.kube/config.",
    )
    @_namespaces("Serve only this namespace.")
    @click.option(
        "--selector",
        "-l",
        type=selector,
        default="",
        metavar="SELECTOR",
        help=f"Serve only the {kinds} whose labels match.",
    )
    @click.option("--leader-elect", is_flag=True, help="Write only while holding a Lease.")
    @click.option(
        "--lease-namespace",
        type=parse_namespace,
        metavar="NAME",
        help="Where the Lease is.  [default: the pod's or the context's namespace]",
    )
    @click.option(
        "--lease-name",
        type=parse_lease_name,
        metavar="NAME",
        help=f"Give each shard its own.  [default: {program.name}]",
    )
    @click.option(
        "--listen",
        type=parse_address,
        metavar="HOST:PORT",
        help="Serve /healthz, /readyz and /metrics here.  [default: off]",
    )
    @click.option(
        "--log-format", type=click.Choice(["text", "json"]), default="text", show_default=True
    )
    def run(log_format: str, **flags: Any) -> None:
        options = Options(**flags)
        if (options.lease_name or options.lease_namespace) and not options.leader_elect:
            raise click.UsageError("--lease-name and --lease-namespace need --leader-elect.")
        _check_scope(program, options.namespaces)
        if options.leader_elect and not options.lease_name:
            _check_name(program.name, "a Lease")
        if sys.platform == "win32":
            raise click.ClickException("An operator needs Linux or macOS, so use WSL.")
        _require_recent_kopf()
        # Until the event loop takes over. As process 1 of a container we would ignore SIGTERM.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        configure_logging(log_format)

        # Imported late, so that --help and a wrong flag do not wait for kopf.
        # Modules never become garbage, so to search them for cycles only costs time.
        gc.disable()
        from specstatus.controller.process.runtime import serve

        gc.freeze()
        gc.enable()
        serve(program, options)

    return run


def _require_recent_kopf() -> None:
    """The package installs beside an older kopf, for the sake of `specstatus.kopf`."""
    installed = version("kopf")
    if [int(part) for part in installed.split(".")[:2]] < [1, 45]:
        raise click.ClickException(
            f"A Controller needs kopf 1.45, and {installed} is installed. "
            "Run: pip install 'kopf>=1.45,<1.46'"
        )


def make_crd_command(program: Program) -> click.Command:
    def warn(message: str) -> None:
        click.echo(f"Warning: {printable(message)}", err=True)

    @click.command("crd")
    def crd() -> None:
        """Print the CRD of each kind, for kubectl apply -f -."""
        try:
            _print([make_crd(controller, warn) for controller in program.controllers])
        except UsageError as mistake:
            raise click.ClickException(str(mistake)) from None

    return crd


def make_rbac_command(program: Program) -> click.Command:
    @click.command("rbac")
    @_namespaces("Grant Roles only in this namespace.")
    @click.option(
        "--account-namespace",
        type=parse_namespace,
        metavar="NAME",
        help="Where the operator runs.  [default: the first --namespace, else default]",
    )
    def rbac(namespaces: tuple[str, ...], account_namespace: str | None) -> None:
        """Print a ServiceAccount with the least permissions, for kubectl apply -f -."""
        _check_scope(program, namespaces)
        _check_name(program.name, "a ServiceAccount")
        home = account_namespace or next(iter(namespaces), "default")
        if namespaces and any(controller.finalize for controller in program.controllers):
            click.echo(_ROLE_GOES_FIRST.format(name=program.name), err=True)
        _print(make_rbac(program.name, program.controllers, list(dict.fromkeys(namespaces)), home))

    return rbac


def _namespaces(help: str) -> Callable[[Command], Command]:
    return click.option(
        "--namespace",
        "-n",
        "namespaces",
        type=parse_namespace,
        multiple=True,
        metavar="NAME",
        help=f"{help} Repeatable.  [default: all]",
    )


def _check_scope(program: Program, namespaces: tuple[str, ...]) -> None:
    for kind in (controller.kind for controller in program.controllers):
        if namespaces and not kind.namespaced:
            raise click.UsageError(f"{kind.name} is cluster-scoped, so leave out --namespace.")


def _check_name(name: str, what: str) -> None:
    if not re.fullmatch(DNS_NAME, name):
        raise click.UsageError(
            f"{name!r} is no name for {what}. Use small letters, digits and '-'."
        )


def _print(documents: list[Json]) -> None:
    import yaml

    class Dumper(yaml.SafeDumper):
        """kubectl reads more words as booleans and numbers than PyYAML does, such as y and 1e3."""

    Dumper.add_implicit_resolver("!quoted", _AMBIGUOUS, None)
    plain = msgspec.json.decode(msgspec.json.encode(documents))  # No tuples, and so no anchors.
    click.echo(yaml.dump_all(plain, Dumper=Dumper, sort_keys=False), nl=False)
