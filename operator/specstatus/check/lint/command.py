"""The command line of lint, which judges each CRD in some files."""

import json
from collections.abc import Sequence

import click

from specstatus.check.files.manifests import SUFFIXES, Manifest, read_manifests
from specstatus.check.lint.crd import is_crd, is_whole, judge_crd
from specstatus.check.lint.sarif import sarif
from specstatus.check.options import FILES, NothingJudged, report_options
from specstatus.check.report import Report, count
from specstatus.check.rules.catalog import Finding, Judgement, NotJudged


@click.command("lint")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=FILES)
@click.option("--allow-empty", is_flag=True, help="Pass if the input holds no CRD.")
@report_options("sarif")
def command(
    paths: Sequence[str], allow_empty: bool, format: str, ignore: Sequence[str], strict: bool
) -> int:
    """Judge CRD manifests, with no cluster.

    A PATH is a YAML or JSON file, a folder of them, or - for standard input.
    """
    crds, judgements = lint(paths)
    report = Report.of(judgements, ignore)
    if not crds and (report.findings or not allow_empty):
        raise NothingJudged(
            report.first_cause()
            or "The input holds no CustomResourceDefinition. In a folder, only "
            f"{', '.join(SUFFIXES)} files are read."
        )
    if format == "sarif":
        click.echo(json.dumps(sarif(report), indent=2))
    elif format == "json":
        report.print_json(crds=crds)
    else:
        report.print_text(count(crds, "CRD"))
    return report.exit_code(strict)


def lint(paths: Sequence[str]) -> tuple[int, list[Judgement]]:
    """How many CRDs were judged, and the judgements."""
    crds = 0
    judgements: list[Judgement] = []
    for entry in read_manifests(paths):
        if not isinstance(entry, Manifest):
            judgements.append(entry)
        elif is_crd(entry.place) and is_whole(entry.place):
            crds += 1
            judgements += sorted(judge_crd(entry.place, entry.file), key=_line)
        elif is_crd(entry.place):
            reason = "It lacks spec.names or spec.versions. Pipe in the built manifest."
            judgements.append(NotJudged("all", f"{entry.file}:{entry.place.line}", reason))
    return crds, judgements


def _line(judgement: Judgement) -> int:
    return judgement.line or 0 if isinstance(judgement, Finding) else 0
