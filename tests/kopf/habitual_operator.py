"""Operators with the habits of real ones. $HABITS maps each plural to its habits, as JSON.

A handler that does its work adds a line to `<object>.calls` in $SCRIPT.
"""

import json
import os
import time
from pathlib import Path

import kopf
import kubernetes

import specstatus.kopf
from specstatus import ready, reconciling

GROUP, SCRIPT = os.environ["GROUP"], Path(os.environ["SCRIPT"])
kubernetes.config.load_kube_config(os.environ["KUBECONFIG"])
api = kubernetes.client.CustomObjectsApi()


@kopf.on.startup()
def configure(settings, **_):
    settings.posting.enabled = False
    settings.scanning.disabled = True
    settings.execution.max_workers = 20


def note(handler, name, value):
    with (SCRIPT / f"{name}.calls").open("a") as calls:
        print(json.dumps([handler, value]), file=calls)


def order(name, handler):
    path = SCRIPT / f"{name}.{handler}"
    return path.read_text() if path.exists() else ""


def own_conditions(habits, status, spec):
    """The list that it writes, in one of the ways that operators build it."""
    own = {"type": habits["writes"], "status": "False", "reason": "PodsDown"}
    own |= {"message": f"Size {spec['size']}.", "lastTransitionTime": "2020-01-01T00:00:00Z"}
    listed = [dict(condition) for condition in status.get("conditions", [])]
    if habits.get("style") == "typed model":  # It has no observedGeneration.
        for condition in listed:
            condition.pop("observedGeneration", None)
    if habits.get("style") == "replace":
        return [own]
    if habits.get("style") == "add if absent":
        return listed if any(c["type"] == own["type"] for c in listed) else [*listed, own]
    for condition in listed:
        if condition["type"] == own["type"]:
            condition.update(own)
            return listed
    return [*listed, own]


def verdict(name, **_):
    note("verdict", name, None)
    if order(name, "verdict") == "down":
        return reconciling("PodsLost", "A pod has died.")
    return ready("PodsUp", order(name, "verdict") or "All pods are up.")


def serve(plural, habits):
    kind = (GROUP, "v1", plural)

    def apply(name, namespace, spec, meta, status, patch, retry, **_):
        if habits.get("guard") and status.get("observedGeneration") == meta["generation"]:
            return
        note("attempt", name, spec["size"])
        if order(name, "apply") == "permanent":
            raise kopf.PermanentError("No.")
        if order(name, "apply") == "temporary" or (habits.get("retry") and retry == 0):
            raise kopf.TemporaryError("Not yet.", delay=0.5)
        note("apply", name, spec["size"])
        written = {"size": spec["size"]}
        if habits.get("guard"):
            written["observedGeneration"] = meta["generation"]
        if habits.get("writes"):
            written["conditions"] = own_conditions(habits, status, spec)
        if habits.get("client"):
            where = (GROUP, "v1", namespace, plural, name)
            api.patch_namespaced_custom_object_status(*where, {"status": written})
        else:
            patch.status.update(written)

    kopf.on.create(*kind, id="create")(apply)
    kopf.on.update(*kind, id="update", field=habits.get("field"))(apply)
    if habits.get("resume"):
        kopf.on.resume(*kind, id="resume")(apply)

    if habits.get("watches"):

        @kopf.on.field(*kind, field=habits["watches"])
        def watch(name, new, **_):
            note("watch", name, new)

    if habits.get("timer"):

        @kopf.timer(*kind, interval=0.2)
        def apply_ttl(spec, status, patch, **_):
            if status.get("ttl") != spec.get("ttl"):
                patch.status["ttl"] = spec.get("ttl")

    if habits.get("insists"):

        @kopf.on.event(*kind)
        def insist(name, namespace, spec, status, type, **_):
            wanted = own_conditions(habits, status, spec)
            if type != "DELETED" and status.get("conditions") != wanted:
                note("insist", name, time.time())
                where = (GROUP, "v1", namespace, plural, name)
                api.patch_namespaced_custom_object_status(
                    *where, {"status": {"conditions": wanted}}
                )

    if not os.environ.get("WITHOUT"):
        arguments = habits.get("arguments", {})
        if habits.get("verdict"):
            arguments["verdict"] = verdict
        specstatus.kopf.report_status(*kind, **arguments)


for plural, habits in json.loads(os.environ["HABITS"]).items():
    serve(plural, habits)
