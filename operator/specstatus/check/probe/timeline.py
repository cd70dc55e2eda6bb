"""What the probe saw, one row for each watch event of the object and of its workloads."""

import json
from collections.abc import Sequence

from rich.text import Text

from specstatus.check.probe.children import Children
from specstatus.check.probe.specimen import MANAGER, Specimen
from specstatus.check.report import COLOURS
from specstatus.check.rules.catalog import Finding
from specstatus.check.rules.fields import (
    as_dict,
    conditions,
    generation,
    leaves,
    observed_generation,
)
from specstatus.check.rules.writers import writer_of
from specstatus.check.table import print_table
from specstatus.resources import Json
from specstatus.terminal import first_few, shorten

_Cells = Sequence[str | Text]


def timeline(specimen: Specimen) -> list[Json]:
    moments = specimen.history.moments
    rows = []
    old: Json = {}
    for event, moment in enumerate(moments):
        body, action = moment.body, specimen.action(event)
        writer = moment.writer or moment.spec_writer or moment.annotation_writer
        if not writer and event and not moment.gap:
            writer = writer_of(moments[event - 1].body, body, "metadata")
        new = _other_fields(body)
        rows.append(
            {
                "seconds": round(moment.at - moments[0].at, 3),
                "generation": generation(body),
                "observedGeneration": observed_generation(body.get("status")),
                "conditions": list(conditions(body).values()),
                "changed": {key: new.get(key) for key in new | old if old.get(key) != new.get(key)},
                "writer": MANAGER if action else writer or "unknown",
                "action": action,
                "gap": moment.gap,
            }
        )
        old = new
    return rows


def _other_fields(body: Json) -> Json:
    """The part of the status that has no column of its own."""
    status = dict(as_dict(body.get("status")))
    if conditions(body):
        del status["conditions"]
    if observed_generation(status) is not None:
        del status["observedGeneration"]
    return dict(leaves(status))


def child_timeline(specimen: Specimen, children: Children) -> list[Json]:
    rows = []
    last: dict[str, Json] = {}
    for child in list(children.events):
        row = {
            "child": child.name,
            "generation": generation(child.body),
            "observedGeneration": observed_generation(child.body.get("status")),
            "pods": child.pods,
            "rolled_out": not child.waits_for if child.is_judged else None,
            "deleted": child.is_gone,
        }
        if row != last.get(child.uid):
            seconds = max(0.0, child.at - specimen.history.moments[0].at)
            rows.append({"seconds": round(seconds, 3), **row})
        last[child.uid] = row
    return rows


def print_timeline(
    rows: Sequence[Json], child_rows: Sequence[Json], findings: Sequence[Finding], ready: str
) -> None:
    timed: list[tuple[float, _Cells]] = []
    for event, row in enumerate(rows):
        writer = f"probe: {row['action']}" if row["action"] else row["writer"]
        writer = "(events were missed)" if row["gap"] else writer
        timed.append((row["seconds"], _cells(row, writer, _status(row, ready))))
        for finding in findings:
            if finding.event == event:
                mark = Text(f"^ {finding.severity} {finding.rule}", COLOURS[finding.severity])
                timed.append((row["seconds"], ("", "", "", "", mark)))
    timed += [(row["seconds"], _cells(row, f"  {row['child']}", _pods(row))) for row in child_rows]
    timed.sort(key=lambda entry: entry[0])
    titles = ("TIME", "GEN", "OBSERVED", "WRITER OR CHILD", "STATUS")
    print_table(titles, (cells for _, cells in timed), numbers=titles[:3])


def _cells(row: Json, who: str, what: str) -> _Cells:
    observed = "-" if row["observedGeneration"] is None else str(row["observedGeneration"])
    return f"{row['seconds']:.2f}s", str(row["generation"]), observed, who, what


def _status(row: Json, ready: str) -> str:
    def shown(condition: Json) -> str:
        reason = condition.get("reason") if condition["type"] == ready else None
        text = f"{condition['type']}={condition.get('status')}{f'({reason})' if reason else ''}"
        return shorten(text, 80)

    def field(path: str, value: object) -> str:
        text = "(removed)" if value is None else json.dumps(value, ensure_ascii=False)
        return shorten(f"{path}={text}", 60)

    listed = sorted(row["conditions"], key=lambda one: (one["type"] != ready, one["type"]))
    changed = first_few([field(*item) for item in row["changed"].items()], 5)
    return " ".join([*map(shown, listed), changed]).strip() or "-"


def _pods(row: Json) -> str:
    if row["deleted"]:
        return "deleted"
    counts = ", ".join(f"{number} {name}" for name, number in row["pods"].items())
    return {True: "rolled out: ", False: "rolling out: ", None: ""}[row["rolled_out"]] + counts
