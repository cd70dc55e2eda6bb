"""Findings as text and as JSON."""

import json
from collections.abc import Sequence
from dataclasses import asdict

import click

from specstatus.check.rules.catalog import Finding, NotJudged
from specstatus.terminal import printable

_COLOURS = {"error": "red", "warning": "yellow"}


def print_json(
    findings: Sequence[Finding], not_judged: Sequence[NotJudged], **rest: object
) -> None:
    keys = ("rule", "severity", "subject", "message", "fix", "file", "line", "event")
    listed = [
        {key: value for key in keys if (value := getattr(finding, key)) is not None}
        for finding in findings
    ]
    document = {"findings": listed, "not_judged": list(map(asdict, not_judged)), **rest}
    click.echo(json.dumps(document, indent=2))


def location(finding: Finding) -> str:
    return f"{finding.file}:{finding.line}" if finding.line else str(finding.file)


def print_finding(finding: Finding, indent: str = "") -> None:
    title = click.style(f"{finding.severity} {finding.rule}", _COLOURS[finding.severity], bold=True)
    if finding.file:
        subject = "" if finding.subject == finding.file else f" ({printable(finding.subject)})"
        title = f"{printable(location(finding))}: {title}{subject}"
    click.echo(f"{indent}{title}")
    click.echo(f"{indent}  {printable(finding.message)}")
    click.echo(f"{indent}  Fix: {finding.fix}")


def print_summary(
    judged: str, findings: Sequence[Finding], not_judged: Sequence[NotJudged]
) -> None:
    if not_judged:
        click.echo("Not judged:")
    for entry in not_judged:
        click.echo(printable(f"  {entry.rule} ({entry.subject}): {entry.reason}"))
    errors = sum(finding.severity == "error" for finding in findings)
    counts = f"{count(errors, 'error')}, {count(len(findings) - errors, 'warning')}"
    rest = f", {len(not_judged)} not judged" if not_judged else ""
    click.echo(f"{printable(judged)}: {counts}{rest}.")


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
