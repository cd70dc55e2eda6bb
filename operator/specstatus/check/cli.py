"""The specstatus command."""

import json
from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches
from typing import Any, NoReturn

import click

from specstatus.check import report
from specstatus.check.lint.linter import SUFFIXES, lint
from specstatus.check.rules.catalog import RULES, Finding, NotJudged
from specstatus.check.rules.reading import dig
from specstatus.errors import ApiError
from specstatus.resources import Json
from specstatus.terminal import printable, run_command

_FILE = click.Path(exists=True, allow_dash=True)


class _NothingJudged(click.ClickException):
    exit_code = 2


def _known_rules(_context: object, _option: object, names: Sequence[str]) -> Sequence[str]:
    for name in names:
        if name not in RULES:
            hint = "".join(f" Did you mean {close}?" for close in get_close_matches(name, RULES, 1))
            raise click.BadParameter(f"There is no rule {name!r}.{hint}")
    return names


def _merge_patch(_context: object, _option: object, text: str) -> Json:
    example = """as in '{"spec": {"replicas": 2}}'"""
    try:
        patch = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"It is not JSON ({error}). Quote it, {example}.") from error
    if not isinstance(patch, dict):
        raise click.BadParameter(f"A merge patch is a JSON object, {example}.")
    return patch


def _seconds(name: str, default: float, help: str) -> Callable[[Any], Any]:
    span = click.FloatRange(0, 86400, min_open=True)
    return click.option(name, default=default, type=span, metavar="SECONDS", help=help)


def _report_options(command: Callable[..., Any]) -> Callable[..., Any]:
    format = click.option(
        "--format", type=click.Choice(["text", "json"]), default="text", help="How to report."
    )
    ignore = click.option(
        "--ignore",
        metavar="RULE",
        multiple=True,
        callback=_known_rules,
        help="Leave a rule out. Repeatable.",
    )
    return format(ignore(command))


def _without(
    ignore: Sequence[str], findings: Iterable[Finding], not_judged: Iterable[NotJudged]
) -> tuple[list[Finding], list[NotJudged]]:
    return (
        [finding for finding in findings if finding.rule not in ignore],
        [entry for entry in not_judged if entry.rule not in ignore],
    )


def _exit_code(findings: Iterable[Finding]) -> int:
    return int(any(finding.severity == "error" for finding in findings))


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="foo-operator")
def specstatus() -> None:
    """Judge CRDs and operators by the Kubernetes spec/status conventions.

    The exit code is 0 with no error, 1 with one, and 2 if nothing could be judged.
    """


@specstatus.command("lint")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=_FILE)
@click.option("--allow-empty", is_flag=True, help="Pass if the input holds no CRD.")
@_report_options
def lint_command(
    paths: Sequence[str], allow_empty: bool, format: str, ignore: Sequence[str]
) -> int:
    """Judge CRD manifests, with no cluster.

    A PATH is a YAML or JSON file, a folder of them, or - for standard input.
    """
    result = lint(paths)
    findings, not_judged = _without(ignore, result.findings, result.not_judged)
    if not result.crds and (findings or not allow_empty):
        causes = [f"{report.location(finding)}: {finding.fact}" for finding in findings]
        causes = causes or [f"{entry.subject}: {entry.reason}" for entry in not_judged]
        more = f" ({len(causes) - 1} more like it.)" if len(causes) > 1 else ""
        raise _NothingJudged(
            f"{causes[0]}{more}"
            if causes
            else f"The input holds no CustomResourceDefinition. In a folder, only "
            f"{', '.join(SUFFIXES)} files are read."
        )
    if format == "json":
        report.print_json(findings, not_judged, crds=result.crds)
    else:
        for finding in findings:
            report.print_finding(finding)
        report.print_summary(report.count(result.crds, "CRD"), findings, not_judged)
    return _exit_code(findings)


@specstatus.command("probe")
@click.argument("sample", type=click.Path(exists=True, dir_okay=False, allow_dash=True))
@click.option(
    "--change",
    metavar="JSON",
    required=True,
    callback=_merge_patch,
    help="A merge patch that changes the spec and gives the operator work.",
)
@click.option("--ready", metavar="TYPE", default="Ready", help="The summary condition.")
@click.option("--kubeconfig", metavar="FILE", help="In place of KUBECONFIG or ~/.kube/config.")
@click.option("--context", metavar="NAME", help="In place of the current context.")
@click.option("-n", "--namespace", metavar="NAME", help="In place of the sample's or context's.")
@_seconds("--timeout", 60, "The longest wait for each answer of the operator.")
@_seconds("--settle", 3, "How long to go on watching once the object looks finished.")
@_seconds("--rest", 10, "How long the operator must leave a finished object alone.")
@_report_options
def probe_command(
    sample: str,
    change: Json,
    ready: str,
    kubeconfig: str | None,
    context: str | None,
    namespace: str | None,
    timeout: float,
    settle: float,
    rest: float,
    format: str,
    ignore: Sequence[str],
) -> int:
    """Judge a running operator by driving one object of its kind.

    SAMPLE is a manifest of one object. The probe creates a copy under a name of its own, changes
    it, scales it, forges and wipes its status, and deletes it.
    """
    # Here, so that lint does not wait for the kubernetes client to load.
    from specstatus.access import CredentialsError, load_credentials
    from specstatus.check.probe.specimen import Specimen
    from specstatus.check.probe.steps import Patience, Probe
    from specstatus.check.probe.target import ProbeError, find_target, read_sample
    from specstatus.check.probe.timeline import print_timeline, timeline
    from specstatus.client import Client

    def say(text: str) -> None:
        click.echo(printable(text), err=True)

    try:
        body = read_sample(sample)
        credentials = load_credentials(kubeconfig, context)
        namespace = str(namespace or dig(body, "metadata", "namespace") or credentials.namespace)
        context = credentials.context or "of this pod"
        say(f"Context {context} ({credentials.server}), namespace {namespace}")
        api = Client(credentials)
        target = find_target(api, body, namespace)
        say(f"Creating {target}{'' if target.namespace else ', which is cluster-scoped'}")
        with Specimen(api, target, ready, timeout, say) as specimen:
            verdicts = Probe(specimen, Patience(timeout, settle, rest), say).run(change)
    except (ProbeError, CredentialsError, ApiError) as error:
        raise _NothingJudged(str(error)) from error
    findings, not_judged = _without(ignore, *verdicts)
    rows = timeline(specimen)
    if format == "json":
        place = {"context": credentials.context, "namespace": target.namespace, "name": target.name}
        report.print_json(
            findings, not_judged, **place, left_behind=specimen.left_behind, timeline=rows
        )
    else:
        print_timeline(rows, findings, ready)
        report.print_summary(specimen.history.subject, findings, not_judged)
    return _exit_code(findings)


def main() -> NoReturn:
    run_command(specstatus)
