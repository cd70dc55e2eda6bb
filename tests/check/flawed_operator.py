"""A small right operator for Widgets. An object's label `flaw` makes it wrong in one way."""

import threading
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from specstatus.conditions import timestamp
from specstatus.errors import ApiError
from tests.check.widgets import condition

MANAGER = {"fieldManager": "widget-operator"}


@contextmanager
def running(api, kinds):
    stopped = threading.Event()

    def run():
        visited = set()
        while not stopped.wait(0.1):
            for kind in kinds:
                for widget in api.get(kind.path())["items"]:
                    with suppress(ApiError):  # A conflict, or it is gone.
                        visit(api, kind, widget, visited)

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()


def visit(api, kind, widget, visited):
    """`visited` stands for the world: a generation is rolled out once it has been visited."""
    metadata, stored = widget["metadata"], widget.get("status", {})
    flaw = metadata.get("labels", {}).get("flaw")
    path = kind.path(metadata.get("namespace"), metadata["name"])
    work = metadata["uid"], metadata["generation"]
    done = work in visited and flaw != "never-ready"

    def write(status):
        nonlocal widget
        if status != widget.get("status"):
            widget = api.request("PUT", f"{path}/status", widget | {"status": status}, **MANAGER)

    if patch := patch_of_main(widget, flaw):
        api.merge(path, patch, **MANAGER)
        return
    if flaw == "absent" or (flaw == "skips-a-change" and metadata["generation"] == 2):
        return
    if flaw == "ignores-forgery" and "ForgedByProbe" in str(stored):
        return
    if flaw == "ignores-wipe" and done and "conditions" not in stored:
        return
    if flaw == "number-first" and not done and metadata["generation"] > 1:
        write(stored | {"observedGeneration": metadata["generation"]})
    status = right_status(widget, done)
    spoil(status, stored, flaw)
    write(status)
    if flaw == "goes-back" and not done and metadata["generation"] == 2:
        write(status | {"observedGeneration": 1})
    visited.add(work)


def patch_of_main(widget, flaw):
    metadata = widget["metadata"]
    if flaw == "writes-spec" and "colour" not in widget["spec"]:
        return {"spec": {"colour": "grey"}}
    if flaw == "annotates" and "annotations" not in metadata:
        return {"metadata": {"annotations": {"check.example/seen": "yes"}}}
    if flaw == "holds" and "finalizers" not in metadata:
        return {"metadata": {"finalizers": ["check.example/for-ever"]}}
    return None


def right_status(widget, done):
    generation = widget["metadata"]["generation"]
    stored = {entry["type"]: entry for entry in widget.get("status", {}).get("conditions", [])}
    old = stored.pop("Ready", {})
    unchanged = old.get("status") == str(done)
    ready = {
        "type": "Ready",
        "status": str(done),
        "reason": "Done" if done else "Working",
        "message": "",
        "observedGeneration": generation,
        "lastTransitionTime": old["lastTransitionTime"] if unchanged else now(),
    }
    return {
        "observedGeneration": generation,
        "selector": "app=widget,tier in (a, b)",
        "conditions": [ready, *(entry for type, entry in stored.items() if "/" in type)],
    }


def spoil(status, stored, flaw):
    conditions = status["conditions"]
    ready = conditions[0]
    match flaw:
        case "no-generation":
            del status["observedGeneration"], ready["observedGeneration"]
        case "ahead":
            ready["observedGeneration"] += 1
        case "no-ready":
            ready |= condition("Up")
        case "restamps":
            ready["reason"] = "Fine"
            ready["status"] = "True"
            ready["lastTransitionTime"] = f"{2020 + status['observedGeneration']}-01-01T00:00:00Z"
        case "one-stamp":
            ready["lastTransitionTime"] = "2020-01-01T00:00:00Z"
        case "contradicts" if ready["status"] == "True":
            conditions.append(condition("Stalled"))
        case "stalls":
            ready |= condition(status="False")
            conditions.append(condition("Stalled"))
        case "boolean":
            conditions.append(condition("Healthy", status=True))
        case "prose-reason":
            ready["reason"] = "all \x1b[31m[/good]"
        case "erases":
            del conditions[1:]
        case "heartbeat":
            status["note"] = datetime.now(UTC).isoformat()
        case "counts":
            status["note"] = str(int(stored.get("note", 0)) + 1)
        case "bad-selector":
            status["selector"] = "{'app': 'widget'}&watch=true"
        case "no-selector":
            del status["selector"]


def now():
    return timestamp(datetime.now(UTC))
