"""The command line of audit, which judges the objects of a cluster or of some files."""

from collections.abc import Sequence

import click

from specstatus.check.audit.cluster import Scope, audit_cluster
from specstatus.check.audit.tally import Tally, as_warning
from specstatus.check.files.manifests import Manifest, read_manifests
from specstatus.check.options import FILES, NothingJudged, cluster_options, report_options, seconds
from specstatus.check.report import Report, count
from specstatus.check.rules.catalog import Judgement, NotJudged
from specstatus.check.rules.snapshot import MAY_BE_PROGRESS
from specstatus.check.server import connect
from specstatus.check.table import print_table
from specstatus.resources import Json


@click.command("audit")
@click.argument("kinds", metavar="[KIND]...", nargs=-1)
@click.option("-n", "--namespace", metavar="NAME", help="In place of the context's.")
@click.option("-A", "--all-namespaces", is_flag=True, help="Look in every namespace.")
@click.option("-l", "--selector", metavar="LABELS", default="", help="Such as app=web.")
@cluster_options
@click.option(
    "-f",
    "--filename",
    "paths",
    metavar="PATH",
    multiple=True,
    type=FILES,
    help="A file, a folder or - to read in place of a cluster. Repeatable.",
)
@seconds("--wait", 10, "The pause before a second look at what is behind.", may_be_zero=True)
@report_options()
def command(
    kinds: Sequence[str],
    namespace: str | None,
    all_namespaces: bool,
    selector: str,
    kubeconfig: str | None,
    context: str | None,
    paths: Sequence[str],
    wait: float,
    format: str,
    ignore: Sequence[str],
    strict: bool,
) -> int:
    """Find the objects whose status cannot be trusted. It only reads.

    A KIND is named as for kubectl. With none, every custom kind is judged.
    """
    if paths:
        if kinds or namespace or selector or kubeconfig or context:
            raise click.UsageError(
                "-f judges every object in the files, with no cluster. Repeat -f for each path, "
                "and leave out KIND, -n, -l, --kubeconfig and --context."
            )
        tallies, judgements = _audit_files(paths)
        nothing = "The input holds no object that can be judged."
    else:
        api, namespace = connect(kubeconfig, context, namespace, all_namespaces=all_namespaces)
        scope = Scope(api, None if all_namespaces else namespace, selector)
        tallies, judgements = audit_cluster(scope, kinds, wait, ignore)
        where = f" in the namespace {scope.namespace}. -A looks in all" if scope.namespace else ""
        nothing = f"No {'' if kinds else 'custom '}object was found{where}."
    report = Report.of(judgements, ignore)
    rows = [tally.row() for tally in sorted(tallies, key=lambda tally: tally.name)]
    if not (objects := sum(tally.objects for tally in tallies)):
        raise NothingJudged(f"{report.first_cause() or ''} {nothing}".strip())
    if format == "json":
        report.print_json(objects=objects, kinds=rows)
    else:
        shown = [row for row in rows if row["objects"] or kinds]
        _print_kinds(shown)
        report.print_text(f"{count(objects, 'object')} of {count(len(shown), 'kind')}")
    return report.exit_code(strict)


def _print_kinds(rows: Sequence[Json]) -> None:
    def trust(row: Json, reader: str) -> str:
        answers = {True: "yes", False: f"no: {row[f'{reader}_reason']}", None: "-"}
        return answers[row[f"{reader}_trusted"]]

    def cells(row: Json) -> list[str]:
        numbers = (str(row[key]) for key in ("objects", "ready", "not_ready", "behind"))
        name = f"{row['kind']}.{row['group']}".rstrip(".")
        return [name, *numbers, trust(row, "wait"), trust(row, "kstatus")]

    titles = ("KIND", "OBJECTS", "READY", "NOT READY", "BEHIND", "TRUST WAIT", "TRUST KSTATUS")
    print_table(titles, map(cells, rows), numbers=titles[1:5])


def _audit_files(paths: Sequence[str]) -> tuple[list[Tally], list[Judgement]]:
    """Here there is no second look, so what may be in progress is only a warning."""
    tallies: dict[tuple[str, str], Tally] = {}
    judgements: list[Judgement] = []
    for entry in read_manifests(paths):
        if not isinstance(entry, Manifest):
            judgements.append(entry)
            continue
        file, place = entry
        kind, api_version = place["kind"].value, place["apiVersion"].value
        if not kind or not isinstance(kind, str):
            judgements.append(NotJudged("all", f"{file}:{place.line}", "It has no kind."))
            continue
        group = api_version.rpartition("/")[0] if isinstance(api_version, str) else ""
        tally = tallies.setdefault((kind, group), Tally(kind, group))
        tally.add(place.value, file, place.line)
    for tally in tallies.values():
        for finding, _ in tally.findings():
            judgements.append(as_warning(finding) if finding.rule in MAY_BE_PROGRESS else finding)
        judgements += tally.not_judged()
    return list(tallies.values()), judgements
