"""The command line of probe, from the sample file to the printed report."""

import json
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import click

from specstatus.check.options import NothingJudged, cluster_options, report_options, say, seconds
from specstatus.check.probe.children import Children
from specstatus.check.probe.driver import probe
from specstatus.check.probe.local_operator import LocalOperator, operator_in_sandbox
from specstatus.check.probe.observer import Observer, Timeouts
from specstatus.check.probe.readiness import ByCondition, Readiness, parse_readiness
from specstatus.check.probe.specimen import Specimen
from specstatus.check.probe.target import ProbeError, find_target, live_objects_like, read_sample
from specstatus.check.probe.timeline import child_timeline, print_timeline, timeline
from specstatus.check.report import Report
from specstatus.check.rules.fields import dig
from specstatus.check.server import brief, checked_namespace, connect
from specstatus.errors import ApiError
from specstatus.resources import Json
from specstatus.terminal import first_few


@dataclass(frozen=True)
class Request:
    """The command's arguments."""

    sample: str
    change: Json
    bad_change: Json | None
    ready: Readiness
    run: str | None
    install: Sequence[str]
    kubeconfig: str | None
    context: str | None
    namespace: str | None
    timeout: float
    settle: float
    rest: float
    format: str
    ignore: Sequence[str]
    strict: bool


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
def command(**arguments: Any) -> int:
    """Judge a running operator by driving one object of its kind.

    SAMPLE is a manifest of one object. The probe creates a copy under a name of its own, changes
    it, scales it, forges and wipes its status, and deletes it.
    """
    request = Request(**arguments)
    # An unset shell variable must not send the probe to the user's cluster.
    if request.run is not None and not request.run.strip():
        raise click.UsageError("--run needs a command.")
    if request.install and not request.run:
        raise click.UsageError("--install needs --run. The probe installs nothing in a cluster.")
    if request.run and (request.kubeconfig or request.context):
        raise click.UsageError("--run uses a sandbox, so leave out --kubeconfig and --context.")
    try:
        with ExitStack() as cleanup:
            observer, local = _prepare(request, cleanup)
            report = probe(observer, request.change, request.bad_change, local)
            child_rows = child_timeline(observer.specimen, observer.children)
    except ProbeError as error:
        raise NothingJudged(str(error)) from error
    except ApiError as error:
        raise NothingJudged(brief(error)) from error
    _print(report, request.format, observer.specimen, child_rows)
    return report.exit_code(request.strict)


def _prepare(request: Request, cleanup: ExitStack) -> tuple[Observer, LocalOperator | None]:
    sample = read_sample(request.sample)
    namespace = str(request.namespace or dig(sample, "metadata", "namespace") or "")
    kubeconfig, local = request.kubeconfig, None
    if request.run:
        namespace = checked_namespace(namespace or "default")
        running = operator_in_sandbox(request.run, request.install, sample, namespace)
        local = cleanup.enter_context(running)
        kubeconfig = str(local.sandbox.kubeconfig)
    api, namespace = connect(kubeconfig, request.context, namespace)
    target = find_target(api, sample, namespace)
    if not request.run and (alike := live_objects_like(api, target, sample)):
        _warn_of(alike)
    say(f"Creating {target}{'' if target.namespace else ', which is cluster-scoped'}")
    summary = request.ready.name if isinstance(request.ready, ByCondition) else "Ready"
    children = Children(api, target)
    failure = local.failure if local else lambda: None
    specimen = Specimen(api, target, summary, request.timeout, say, failure)
    timeouts = Timeouts(request.timeout, request.settle, request.rest)
    return Observer(specimen, children, request.ready, timeouts, request.ignore), local


def _warn_of(alike: list[str]) -> None:
    say(
        f"Warning: a live object has the sample's spec: {first_few(alike)}. If the operator names "
        "anything after the spec, the probe's copy will change it, and deleting the copy will "
        "delete it."
    )
    if sys.stdin.isatty() and sys.stderr.isatty() and not click.confirm("Go on?", err=True):
        raise ProbeError("Nothing was created. Give the sample a spec of its own.")


def _print(report: Report, format: str, specimen: Specimen, child_rows: list[Json]) -> None:
    rows, target = timeline(specimen), specimen.target
    if format == "json":
        report.print_json(
            context=specimen.api.credentials.context,
            namespace=target.namespace,
            name=target.name,
            left_behind=specimen.left_behind,
            timeline=rows,
            children=child_rows,
        )
    else:
        print_timeline(rows, child_rows, report.findings, specimen.history.ready)
        report.print_text(specimen.history.subject)
