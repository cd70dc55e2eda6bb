"""Saves, loses and restores objects, in the ways that backup tools do."""

from contextlib import suppress

from specstatus.errors import ApiError
from specstatus.sandbox import wait_for

MADE_BY_KUBERNETES = ("kube-root-ca.crt", "kubernetes")


def objects(api, kinds):
    """Each object under its kind, namespace and name, in the order of `kinds`."""
    return {
        (kind, body["metadata"].get("namespace", ""), body["metadata"]["name"]): body
        for kind in kinds
        for body in api.get(kind.path())["items"]
        if not body["metadata"].get("namespace", "").startswith("kube-")
        if body["metadata"]["name"] not in MADE_BY_KUBERNETES
    }


def lose(api, kinds):
    """No finalizer gets to run, as when a cluster is lost."""
    for kind, namespace, name in objects(api, kinds):
        with suppress(ApiError):  # The garbage collector may be quicker.
            api.delete(kind.path(namespace, name), propagationPolicy="Background")
            api.merge(kind.path(namespace, name), {"metadata": {"finalizers": None}})
    wait_for(lambda: not objects(api, kinds), "every object to be gone")


def restore(api, saved, *, owners, status, managed_fields):
    """`saved` is from `objects`, with each owner before its children."""
    new_uids = {}
    for (kind, namespace, name), body in saved.items():
        if body.get("status", {}).get("completionTime"):  # Velero leaves out a complete Job.
            continue
        old = body["metadata"]
        metadata = {key: old.get(key) for key in ("name", "labels", "annotations", "finalizers")}
        if owners:
            references = old.get("ownerReferences", ())
            metadata["ownerReferences"] = [r | {"uid": new_uids[r["uid"]]} for r in references]
        new = body | {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata}
        if kind.name == "Job":  # The server makes the selector and the pods' labels from the uid.
            template = {"spec": body["spec"]["template"]["spec"]}
            new["spec"] = body["spec"] | {"selector": None, "template": template}
        created = api.create(kind.path(namespace), new, fieldManager="restore")
        new_uids[old["uid"]] = created["metadata"]["uid"]

        path = kind.path(namespace, name)
        if status and kind.group == "example.com":
            api.merge(f"{path}/status", {"status": body["status"]}, fieldManager="restore")
        if managed_fields and "managedFields" in old:
            api.merge(path, {"metadata": {"managedFields": old["managedFields"]}})
