"""Operators whose handlers wait at a gate. $OPERATORS maps each plural to its choice of them.

All that happens to an object is a line of `<object>.calls` in $SCRIPT. The call on line n waits
for the file `<object>.<n>`, which holds its outcome. `<object>.idle` names the last version on
which kopf had nothing to do.
"""

import asyncio
import json
import logging
import os
from pathlib import Path

import kopf
from kopf._core.actions import application

import specstatus.kopf

GROUP, SCRIPT = os.environ["GROUP"], Path(os.environ["SCRIPT"])
LAST_HANDLED = "kopf.zalando.org/last-handled-configuration"
present_specs = {}


@kopf.on.startup()
def configure(settings, **_):
    settings.posting.enabled = False
    settings.scanning.disabled = True


def note(name, **line):
    """Returns the number of the line."""
    with (path := SCRIPT / f"{name}.calls").open("a") as calls:
        print(json.dumps(line), file=calls)
    return path.read_text().count("\n") - 1


def note_end_of_cycle(record):
    if " is processed: " in record.getMessage():
        name = record.k8s_ref["name"]
        note(name, end=present_specs[name])
    return True


async def apply_and_note_idleness(*, body, patch, delays, stream_pressure, **arguments):
    def note_idleness():
        idle = {"version": body.metadata["resourceVersion"], "is_retrying": bool(delays)}
        (draft := SCRIPT / "idle").write_text(json.dumps(idle))
        draft.replace(SCRIPT / f"{body.metadata.name}.idle")

    if not patch and min(delays, default=1) > 0:
        note_idleness()
    result = await kopfs_apply(
        body=body, patch=patch, delays=delays, stream_pressure=stream_pressure, **arguments
    )
    if patch:
        note_idleness()  # It counts only if the patch has changed nothing.
    # Before 1.42, kopf repeats a handler if it gets to the test's edit before its own patch.
    if patch and stream_pressure.is_set() and isinstance(result, bool):
        await asyncio.sleep(1)
    return result


logging.getLogger("kopf.objects").addFilter(note_end_of_cycle)
kopfs_apply, application.apply = application.apply, apply_and_note_idleness


def about_spec(body):
    last_handled = json.loads(body.metadata.annotations.get(LAST_HANDLED, "{}"))
    return {"spec": dict(body.spec), "last_handled": last_handled.get("spec")}


async def pass_gate(handler, name, body, reason, old, new, diff, retry, refuses=False, **_):
    line = note(
        name,
        call=handler,
        arguments=[reason, old, new, sorted(diff), retry],
        # kopf's progress has times in it.
        status=body.get("status") and {k: v for k, v in body.status.items() if k != "kopf"},
        version=body.metadata["resourceVersion"],
        **about_spec(body),
    )
    while not (gate := SCRIPT / f"{name}.{line}").exists():  # noqa: ASYNC110
        await asyncio.sleep(0.05)
    outcome = "permanent" if refuses else gate.read_text()
    note(name, outcome=outcome)
    if outcome == "temporary":
        raise kopf.TemporaryError("Not now.", delay=3600)
    if outcome == "permanent":
        raise kopf.PermanentError("No.")


def serve(plural, handlers, field, watches, writes, guard, names_version):
    kind = (GROUP, "v1", plural) if names_version else (GROUP, plural)

    @kopf.on.event(*kind)
    async def note_spec(name, spec, **_):
        present_specs[name] = dict(spec)

    async def apply(status, patch, meta, spec, **arguments):
        await pass_gate("apply", **arguments)
        patch.status["size"] = spec["size"]
        if guard:
            patch.status["observedGeneration"] = meta["generation"]
        if writes:
            own = {"type": writes, "status": "False", "reason": "PodsDown"}
            own |= {"message": f"{spec['size']}", "lastTransitionTime": "2020-01-01T00:00:00Z"}
            others = [c for c in status.get("conditions", []) if c["type"] != writes]
            patch.status["conditions"] = [*others, own]

    async def refuser(old, new, **arguments):
        refuses = old["spec"]["groups"] != new["spec"]["groups"]
        await pass_gate("refuser", old=old, new=new, refuses=refuses, **arguments)

    async def parts(name, body, **_):
        for part in ("root", "crown"):
            kopf.register(plain(f"parts/{part}"), id=part)
        await kopf.execute()  # It returns once both have finished, even if they failed.
        note(name, parent="parts", **about_spec(body))

    def plain(handler):
        async def run(**arguments):
            await pass_gate(handler, **arguments)

        return run

    registrations = {
        "password": [(kopf.on.create, plain("password"), {})],
        "apply": [(kopf.on.create, apply, {}), (kopf.on.update, apply, {})],
        "refuser": [(kopf.on.update, refuser, {})],
        "paint": [(kopf.on.field, plain("paint"), {"field": field})],
        "parts": [(kopf.on.create, parts, {}), (kopf.on.update, parts, {})],
        "resume": [(kopf.on.resume, plain("resume"), {})],
        "watch": [(kopf.on.field, plain("watch"), {"field": watches})],
        "clean": [(kopf.on.delete, plain("clean"), {"when": lambda status, **_: not status})],
    }
    for handler in handlers:
        for decorator, function, filters in registrations[handler]:
            decorator(*kind, id=handler, **filters)(function)
    if not os.environ.get("WITHOUT"):
        specstatus.kopf.report_status(GROUP, "v1", plural, observed_generation=not guard)


for plural, choice in json.loads(os.environ["OPERATORS"]).items():
    serve(plural, **choice)
