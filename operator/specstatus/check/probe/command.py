"""The command line of probe. It loads the rest only when it runs, so that lint starts quickly."""

import json
from typing import Any

import click

from specstatus.check.options import cluster_options, report_options, seconds
from specstatus.resources import Json


def _merge_patch(_context: object, _option: object, text: str | None) -> Json | None:
    if text is None:
        return None
    example = """as in '{"spec": {"replicas": 2}}'"""
    try:
        patch = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"It is not JSON ({error}). Quote it, {example}.") from error
    if not isinstance(patch, dict):
        raise click.BadParameter(f"A merge patch is a JSON object, {example}.")
    return patch


def _readiness(_context: object, _option: object, text: str) -> object:
    from specstatus.check.probe.readiness import parse_readiness

    try:
        return parse_readiness(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from error


@click.command("probe")
@click.argument("sample", type=click.Path(exists=True, dir_okay=False, allow_dash=True))
@click.option(
    "--change",
    metavar="JSON",
    required=True,
    callback=_merge_patch,
    help="A merge patch that changes the spec and gives the operator work.",
)
@click.option(
    "--bad-change",
    metavar="JSON",
    callback=_merge_patch,
    help="A merge patch that the schema accepts and that cannot work.",
)
@click.option(
    "--ready",
    metavar="TYPE",
    default="Ready",
    callback=_readiness,
    help="The summary condition, or a field: 'jsonpath={.status.phase}=Running'.",
)
@click.option(
    "--run",
    metavar="COMMAND",
    help="Start a sandbox, and run the operator in it with this shell command.",
)
@click.option(
    "--install",
    metavar="PATH",
    multiple=True,
    type=click.Path(exists=True),
    help="With --run: a file or folder of manifests to apply first. Repeatable.",
)
@cluster_options
@click.option("-n", "--namespace", metavar="NAME", help="In place of the sample's or context's.")
@seconds("--timeout", 60, "The longest wait for each answer of the operator.")
@seconds("--settle", 3, "How long to go on watching once the object looks finished.")
@seconds("--rest", 10, "How long the operator must leave a finished object alone.")
@report_options()
def probe_command(**arguments: Any) -> int:
    """Judge a running operator by driving one object of its kind.

    SAMPLE is a manifest of one object. The probe creates a copy under a name of its own, changes
    it, scales it, forges and wipes its status, and deletes it.
    """
    from specstatus.check.probe.session import Request, run_probe

    request = Request(**arguments)
    # An unset shell variable must not send the probe to the user's cluster.
    if request.run is not None and not request.run.strip():
        raise click.UsageError("--run needs a command.")
    if request.install and not request.run:
        raise click.UsageError("--install needs --run. The probe installs nothing in a cluster.")
    if request.run and (request.kubeconfig or request.context):
        raise click.UsageError("--run uses a sandbox, so leave out --kubeconfig and --context.")
    return run_probe(request)
