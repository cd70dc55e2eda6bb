"""The foo-operator command."""

from pathlib import Path

import click

from foo_operator.reconcile import CONTROLLER
from specstatus.terminal import run_command

# Links to the files in deploy/, which a wheel carries as copies.
MANIFESTS = Path(__file__).parent / "manifests"


@click.group(commands=[CONTROLLER.command()])
@click.version_option(package_name="foo-operator")
def cli() -> None:
    """Reconciles each Foo into a Deployment, by the Kubernetes spec/status conventions."""


@cli.command()
def crd() -> None:
    """Print the CRD, for kubectl apply -f -."""
    click.echo((MANIFESTS / "foos.yaml").read_bytes(), nl=False)


@cli.command()
@click.option("--keep", is_flag=True, help="Stay up afterwards, for your own kubectl.")
def demo(keep: bool) -> None:
    """Tour spec and status on a real, local API server."""
    from foo_operator.demo.tour import run_tour

    run_tour(MANIFESTS, keep=keep)


def main() -> None:
    run_command(cli)
