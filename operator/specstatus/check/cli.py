"""The specstatus command."""

from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches
from typing import Any, NoReturn

import click

from specstatus.check import report
from specstatus.check.lint import SUFFIXES, lint
from specstatus.check.rules import RULES, Finding, NotJudged
from specstatus.terminal import run_command

_FILE = click.Path(exists=True, allow_dash=True)


class _NothingJudged(click.ClickException):
    exit_code = 2


def _known_rules(_context: object, _option: object, names: Sequence[str]) -> Sequence[str]:
    for name in names:
        if name not in RULES:
            hint = "".join(f" Did you mean {close}?" for close in get_close_matches(name, RULES, 1))
            raise click.BadParameter(f"There is no rule {name!r}.{hint}")
    return names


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


def main() -> NoReturn:
    run_command(specstatus)
