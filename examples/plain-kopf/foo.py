"""Foo in plain kopf. Run it with: kopf run --standalone --all-namespaces foo.py"""

import logging
import threading

import kopf
import kubernetes
from kubernetes.client import ApiException

from specstatus import reconciling, rollout_state, stalled, status_patch

MANAGER, LABEL = "foo-operator", "try.com/foo"
COUNTS = ("replicas", "readyReplicas", "updatedReplicas", "availableReplicas")
APPLY = {"_content_type": "application/apply-patch+yaml", "force": True}
WRITE = {"field_manager": MANAGER, "_request_timeout": 30}

kubernetes.config.load_config()
api = kubernetes.client.CustomObjectsApi()  # It speaks plain dicts, for Deployments too.
one_at_a_time = threading.Lock()
retries = {}


@kopf.on.startup()
def configure(settings, **_):
    settings.scanning.disabled = True  # So it needs no permission on CRDs or namespaces.
    settings.persistence.finalizer = "try.com/unused"  # Else kopf removes other operators' one.


# Unlike on.create and on.update, on.event writes nothing to the object, and sees a changed status.
@kopf.on.event("try.com", "v1alpha1", "foos")
@kopf.on.event("apps", "v1", "deployments", labels={LABEL: kopf.PRESENT})
def on_event(namespace, name, **_):
    """A Deployment has its Foo's name. kopf never retries on.event, so a timer does."""
    with one_at_a_time:
        if retry := retries.pop((namespace, name), None):
            retry.cancel()
        try:
            delay = reconcile(namespace, name)
        except Exception as error:
            logging.warning("Will retry %s/%s: %s", namespace, name, error)
            delay = 5
        if delay:
            retries[namespace, name] = retry = threading.Timer(delay, on_event, [namespace, name])
            retry.daemon = True
            retry.start()


def reconcile(namespace, name):
    """Look at what is, make it what the spec asks, and say so. Returns when to look again."""
    foo_at = ("try.com", "v1alpha1", namespace, "foos", name)
    child_at = ("apps", "v1", namespace, "deployments", name)
    foo, child = read(foo_at), read(child_at)
    if not foo:
        return None

    owners = child["metadata"].get("ownerReferences", []) if child else []
    if "deletionTimestamp" in foo["metadata"]:
        state = reconciling("Deleting", "The Foo is being deleted.")
    elif child and foo["metadata"]["uid"] not in [owner["uid"] for owner in owners]:
        child, state = None, stalled("NameTaken", f"Deployment {name} is not owned by this Foo.")
    else:
        try:
            child = api.patch_namespaced_custom_object(*child_at, deployment(foo), **APPLY, **WRITE)
            state = rollout_state(child, foo)
        except ApiException as error:  # A refusal is reported too, so observedGeneration advances.
            message = f"{error.reason}: {error.body}"
            if error.status in (400, 403, 422):
                state = stalled("ChildRejected", message)
            else:
                state = reconciling("Retrying", message, failure=True)

    # /scale reads status.replicas and status.selector.
    fields = {count: child["status"].get(count, 0) if child else 0 for count in COUNTS}
    if patch := status_patch(foo, state, fields | {"selector": f"{LABEL}={name}"}):
        try:
            api.patch_namespaced_custom_object_status(*foo_at, patch, **WRITE)
        except ApiException as error:
            if error.status != 409:  # Else the Foo has changed, and its event is on the way.
                raise
    return state.recheck_within or (10 if state.failure else None)


def read(where):
    try:
        return api.get_namespaced_custom_object(*where, _request_timeout=30)
    except ApiException as error:
        if error.status != 404:
            raise
        return None


def deployment(foo):
    name, spec = foo["metadata"]["name"], foo["spec"]
    main = {"name": "main", "image": spec["image"]}
    main |= {key: spec[key] for key in ("command", "env", "resources") if spec.get(key)}
    pod = {"automountServiceAccountToken": False, "containers": [main]}
    if port := spec.get("port"):
        main["ports"] = [{"containerPort": port, "protocol": "TCP"}]
        main["readinessProbe"] = {"tcpSocket": {"port": port}, "periodSeconds": 2}
    if user := spec.get("runAsUser"):
        pod["securityContext"] = {"runAsUser": user, "runAsNonRoot": True}
        pod["securityContext"]["seccompProfile"] = {"type": "RuntimeDefault"}
        main["securityContext"] = {"allowPrivilegeEscalation": False}
        main["securityContext"]["capabilities"] = {"drop": ["ALL"]}
    labels = {LABEL: name}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {
            "name": name,
            "labels": labels | {"app.kubernetes.io/managed-by": MANAGER},
            "ownerReferences": [kopf.build_owner_reference(foo)],
        },
        "spec": {
            "replicas": spec["replicas"],
            "progressDeadlineSeconds": spec["progressDeadlineSeconds"],
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    }
