"""What the probe saw, one row for each watch event."""

from collections.abc import Sequence

import click

from specstatus.check.probe.specimen import MANAGER, Specimen
from specstatus.check.report import print_finding
from specstatus.check.rules.catalog import Finding
from specstatus.check.rules.reading import conditions, generation, observed_generation
from specstatus.check.rules.writers import writer_of
from specstatus.resources import Json
from specstatus.terminal import printable


def timeline(specimen: Specimen) -> list[Json]:
    moments = specimen.history.moments
    rows = []
    for event, moment in enumerate(moments):
        body, action = moment.body, specimen.action(event)
        writer = moment.writer or moment.spec_writer or moment.annotation_writer
        if not writer and event and not moment.gap:
            writer = writer_of(moments[event - 1].body, body, "metadata")
        rows.append(
            {
                "seconds": round(moment.at - moments[0].at, 3),
                "generation": generation(body),
                "observedGeneration": observed_generation(body.get("status")),
                "conditions": list(conditions(body).values()),
                "writer": MANAGER if action else writer or "unknown",
                "action": action,
                "gap": moment.gap,
            }
        )
    return rows


def print_timeline(rows: Sequence[Json], findings: Sequence[Finding], ready: str) -> None:
    table: list[tuple[str, ...]] = [("TIME", "GEN", "OBSERVED", "WRITER", "CONDITIONS")]
    table += [_cells(row, ready) for row in rows]
    width = max(len(cells[3]) for cells in table)
    for event, (seconds, wanted, observed, writer, listed) in enumerate(table, -1):
        click.echo(f"{seconds:>7}  {wanted:>3}  {observed:>8}  {writer:<{width}}  {listed}")
        for finding in findings:
            if finding.event == event:
                print_finding(finding, indent=" " * 9)


def _cells(row: Json, ready: str) -> tuple[str, ...]:
    def shown(condition: Json) -> str:
        reason = condition.get("reason") if condition["type"] == ready else None
        return f"{condition['type']}={condition.get('status')}{f'({reason})' if reason else ''}"

    listed = sorted(row["conditions"], key=lambda one: (one["type"] != ready, one["type"]))
    writer = f"probe: {row['action']}" if row["action"] else row["writer"]
    observed = row["observedGeneration"]
    cells = (
        f"{row['seconds']:.2f}s",
        str(row["generation"]),
        "-" if observed is None else str(observed),
        "(events were missed)" if row["gap"] else writer,
        " ".join(map(shown, listed)) or "-",
    )
    return tuple(map(printable, cells))
