"""The `run` command: its flags, and the checks on them."""

import re
import signal
import sys
from typing import TYPE_CHECKING, Any

import click

from specstatus.controller.observe.logs import configure_logging
from specstatus.controller.process.selector import DNS_LABEL, DNS_NAME, Selector
from specstatus.controller.settings import MANAGED_BY, Options, name_label

if TYPE_CHECKING:
    from specstatus.controller.process.controller import Controller


def make_run_command(controller: "Controller[Any, Any]") -> click.Command:
    kinds = f"{controller.kind.name} objects"

    def selector(text: str) -> Selector:
        parsed = Selector.parse(text)
        if reserved := parsed.keys & {MANAGED_BY, name_label(controller.kind)}:
            raise ValueError(f"The operator sets {min(reserved)} itself. Select by another label.")
        return parsed

    @click.command(
        "run",
        help=f"Reconcile {kinds} until stopped.\n\n"
        "It uses KUBECONFIG, else the pod's service account, else ~/.kube/config.",
    )
    @click.option(
        "--namespace",
        "-n",
        "namespaces",
        type=_namespace,
        multiple=True,
        metavar="NAME",
        help="Serve only this namespace. Repeatable.  [default: all]",
    )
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
        type=_namespace,
        metavar="NAME",
        help="Where the Lease is.  [default: the pod's or the context's namespace]",
    )
    @click.option(
        "--lease-name",
        type=_lease_name,
        metavar="NAME",
        help=f"Give each shard its own.  [default: {controller.name}]",
    )
    @click.option(
        "--listen",
        type=_address,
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
        # Until the event loop takes over. As process 1 of a container we would ignore SIGTERM.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        configure_logging(log_format)

        # Imported late, so that --help and a wrong flag do not wait for kopf.
        from specstatus.controller.process.runtime import serve

        serve(controller, options)

    return run


def _namespace(text: str) -> str:
    if not re.fullmatch(DNS_LABEL, text):
        raise ValueError(f"{text!r} is no namespace. Give one name: lower case, digits and '-'.")
    return text


def _lease_name(text: str) -> str:
    if len(text) > 253 or not re.fullmatch(DNS_NAME, text):
        raise ValueError(f"{text!r} is no Lease name. Use lower case, digits, '-' and '.'.")
    return text


def _address(text: str) -> tuple[str, int]:
    match = re.fullmatch(r"\[?(.*?)\]?:([0-9]{1,5})", text)
    if not match or int(match[2]) > 65535:
        raise ValueError(f"{text!r} is not HOST:PORT. Write 127.0.0.1:8080, or :8080 for any host.")
    return match[1], int(match[2])
