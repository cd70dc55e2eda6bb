"""A small right operator for Widgets. An object's label `flaw` makes it wrong in one way."""

import threading
import time
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from specstatus import Kind
from specstatus.conditions import timestamp
from specstatus.errors import ApiError
from tests.check.widgets import condition

MANAGER = {"fieldManager": "widget-operator"}
BAD_COLOUR = "impossible"
WRITE_STATUS_ONCE = ("create-only", "config-map", "unowned-child")
RETRACTS_AFTER = 6  # seconds from the forgery, which is past all that the probe waits for before it


@contextmanager
def running(api, kinds):
    stopped = threading.Event()

    def run():
        visited = {}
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
    done &= flaw != "lost-after-scale" or widget["spec"].get("replicas", 1) == 1
    is_bad = widget["spec"].get("colour") == BAD_COLOUR

    def write(status):
        nonlocal widget
        if status != widget.get("status"):
            widget = api.request("PUT", f"{path}/status", widget | {"status": status}, **MANAGER)

    if patch := patch_of_main(widget, flaw):
        api.merge(path, patch, **MANAGER)
        return
    if flaw == "absent" or (flaw == "skips-a-change" and metadata["generation"] == 2):
        return
    if flaw == "silent":
        return
    is_changed = metadata["generation"] > 1
    if flaw in ("config-map", "unowned-child") or (flaw == "create-only" and not is_changed):
        data = {"colour": widget["spec"].get("colour", "")}
        apply_child(api, widget, "ConfigMap", is_owned=flaw != "unowned-child", data=data)
    if flaw in WRITE_STATUS_ONCE and is_changed:
        return
    if flaw == "blind-to-bad" and is_bad:
        return
    if flaw == "retracts" and "ForgedByProbe" in str(stored):
        if (
            time.monotonic()
            > visited.setdefault((*work, "forged"), time.monotonic()) + RETRACTS_AFTER
        ):
            visited[(*work, "retracted")] = True
        else:
            return
    if (*work, "retracted") in visited:
        done = False
    if flaw == "needs-its-status" and done and "conditions" not in stored:
        visited[(*work, "retracted")], done = True, False
    if flaw == "flux":
        if not done and "conditions" in stored:
            at_work = condition("Reconciling", observedGeneration=metadata["generation"])
            write(stored | {"conditions": [*stored["conditions"], at_work]})
            visited[work] = True
        if not done or stored["observedGeneration"] != metadata["generation"]:
            write(right_status(widget, done=True) | {"selector": "app=widget"})
        visited[work] = True
        return
    if flaw in WORKLOADS:
        apply_workload(api, widget, flaw)
    if flaw == "ignores-forgery" and "ForgedByProbe" in str(stored):
        return
    if flaw == "ignores-wipe" and done and "conditions" not in stored:
        return
    if flaw == "number-first" and not done and metadata["generation"] > 1:
        write(stored | {"observedGeneration": metadata["generation"]})
    status = right_status(widget, done)
    if flaw == "stays-stalled" and "CannotPaint" in str(stored):
        is_bad = True
    if is_bad and flaw != "ready-anyway":
        status = right_status(widget, done=False)
        reason = "Done" if flaw == "unexplained" else "CannotPaint"
        status["conditions"][0]["reason"] = reason
        if flaw != "unexplained":
            status["conditions"].append(condition("Stalled", reason=reason))
    if flaw in UNFINISHED and metadata["generation"] > 1:
        status = unfinished_status(widget, flaw)
    spoil(status, stored, flaw)
    write(status)
    if flaw == "goes-back" and not done and metadata["generation"] == 2:
        write(status | {"observedGeneration": 1})
    visited[work] = True


def patch_of_main(widget, flaw):
    metadata = widget["metadata"]
    if flaw == "writes-spec" and "colour" not in widget["spec"]:
        return {"spec": {"colour": "grey"}}
    if flaw == "overwrites-spec" and widget["spec"].get("colour") == "red":
        return {"spec": {"colour": "grey"}}
    if flaw == "overwrites-a-default" and widget["spec"]["replicas"] == 1:
        return {"spec": {"replicas": 3}}
    if flaw in ("annotates", "silent") and "annotations" not in metadata:
        return {"metadata": {"annotations": {"check.example/seen": "yes"}}}
    if flaw == "holds" and "finalizers" not in metadata:
        return {"metadata": {"finalizers": ["check.example/for-ever"]}}
    return None


# flaw: the child's kind, and whether its pods can start. The operator never looks at them.
WORKLOADS = {
    "deployment": ("Deployment", True),
    "stuck-deployment": ("Deployment", False),
    "stateful-set": ("StatefulSet", True),
    "stuck-stateful-set": ("StatefulSet", False),
    "daemon-set": ("DaemonSet", True),
    "stuck-job": ("Job", False),
}


def apply_workload(api, widget, flaw):
    kind, can_start = WORKLOADS[flaw]
    labels = {"widget": widget["metadata"]["name"]}
    image = "registry.k8s.io/pause:3.10" if can_start else "registry.invalid/none"
    pod = {"containers": [{"name": "main", "image": image}]}
    spec = {"template": {"metadata": {"labels": labels}, "spec": pod}}
    if kind == "Job":
        pod["restartPolicy"] = "Never"
    else:
        spec["selector"] = {"matchLabels": labels}
    apply_child(api, widget, kind, spec=spec)


def apply_child(api, widget, name, is_owned=True, **fields):
    version = {"ConfigMap": "v1", "Job": "batch/v1"}.get(name, "apps/v1")
    metadata = widget["metadata"]
    owner = {key: widget[key] for key in ("apiVersion", "kind")}
    owner |= {key: metadata[key] for key in ("name", "uid")}
    own = {"name": metadata["name"], "ownerReferences": [owner] if is_owned else []}
    body = {"apiVersion": version, "kind": name, "metadata": own, **fields}
    path = Kind(version, name, f"{name.lower()}s").path(metadata["namespace"], metadata["name"])
    api.request("PATCH", path, body, "application/apply-patch+yaml", **MANAGER)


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


UNFINISHED = ("retries", "retries-beside-ready", "stalls-behind")


def unfinished_status(widget, flaw):
    """The conditions speak of the present generation, and the status's own number stays behind."""
    status = right_status(widget, done=flaw == "retries-beside-ready")
    status["observedGeneration"] = widget["status"]["observedGeneration"]
    present = {"observedGeneration": widget["metadata"]["generation"]}
    if flaw == "retries-beside-ready":
        del status["conditions"][0]["observedGeneration"]
        status["conditions"].append(condition("Handled", "False", **present))
    elif flaw == "stalls-behind":
        status["conditions"].append(condition("Stalled", **present))
    return status


def spoil(status, stored, flaw):
    conditions = status["conditions"]
    ready = conditions[0]
    match flaw:
        case "no-generation" | "create-only" | "config-map" | "unowned-child":
            del status["observedGeneration"], ready["observedGeneration"]
        case "string-generation":
            status["observedGeneration"] = str(status["observedGeneration"])
        case "forgets-generation" if "conditions" not in stored and "selector" not in stored:
            if status["observedGeneration"] > 1:
                status["observedGeneration"] = -1
        case "forgets-generation" if stored["observedGeneration"] == -1:
            status["observedGeneration"] = -1
        case "phase":
            del status["conditions"]
            status["note"] = "Running" if ready["status"] == "True" else "Pending"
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
