"""One namespace, and short ways to act in it and to wait on it."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from foo_operator.model import FOO
from specstatus import Kind
from specstatus.errors import ApiError
from specstatus.kinds import Deployment
from specstatus.sandbox import Sandbox, wait_for

DEPLOYMENT = Deployment.KIND
ROOT = Path(__file__).parents[3]
DEPLOY = ROOT / "deploy"
PLAIN_KOPF = DEPLOY / "overlays/plain-kopf"
EXAMPLES = ROOT / "examples"
CRD_FILE = DEPLOY / "crds/foos.yaml"
CRD_PATH = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/foos.try.com"
OPERATOR_USER = "system:serviceaccount:foo-system:foo-operator"
STATUS_REMOVAL = [{"op": "remove", "path": "/spec/versions/0/subresources/status"}]
JSON_PATCH = "application/json-patch+json"
APPLY = "application/apply-patch+yaml"

POD = Kind("v1", "Pod", "pods")
EVENT = Kind("v1", "Event", "events")
LEASE = Kind("coordination.k8s.io/v1", "Lease", "leases")

# Neither a real node nor the simulated one can start this.
UNPULLABLE = "registry.invalid/nothing:1"
BUSYBOX = os.environ.get("WORKLOAD_IMAGE") or "busybox:1.37"


def manifest(name="a", labels=None, **spec):
    metadata = {"name": name} | ({"labels": labels} if labels else {})
    return {"apiVersion": FOO.api_version, "kind": "Foo", "metadata": metadata, "spec": spec}


def env(**values):
    return [{"name": name, "value": value} for name, value in values.items()]


def conditions(foo):
    return {entry["type"]: entry for entry in foo["status"].get("conditions", [])}


def condition(type, status="True", **fields):
    time = "2020-01-01T00:00:00Z"
    entry = {"type": type, "status": status, "reason": "ByHand", "message": ""}
    return entry | {"lastTransitionTime": time} | fields


def container(deployment, name="main"):
    containers = deployment["spec"]["template"]["spec"]["containers"]
    return next(entry for entry in containers if entry["name"] == name)


def is_in(foo, state, reason=None):
    found = conditions(foo).get(state, {})
    return (
        found.get("status") == "True"
        and reason in (None, found["reason"])
        and found.get("observedGeneration") == foo["metadata"]["generation"]
        and foo["status"]["observedGeneration"] == foo["metadata"]["generation"]
    )


class Space:
    kind, agent = FOO, "foo-operator"

    def __init__(self, cluster, labels):
        self.cluster = cluster
        self.api = cluster.api
        self.name = f"test-{uuid4().hex[:8]}"
        self.path = f"/api/v1/namespaces/{self.name}"
        self.election = (
            "--leader-elect",
            "--lease-namespace=foo-system",
            f"--lease-name={self.name}",
        )
        self.lease_path = LEASE.path("foo-system", self.name)
        self._opened = cluster.audit.mark() if isinstance(cluster, Sandbox) else None
        self.api.create("/api/v1/namespaces", {"metadata": {"name": self.name, "labels": labels}})
        # Pods are refused until it exists.
        wait_for(lambda: self.api.find(f"{self.path}/serviceaccounts/default"), "a ServiceAccount")

    def close(self):
        for kind in (FOO, DEPLOYMENT):
            for item in self.list(kind):
                if item["metadata"].get("finalizers") == ["example.com/hold"]:
                    self.hold(item["metadata"]["name"], kind, held=False)
        if self.api.find(self.path):
            self.api.delete(self.kind.path(self.name))
            with suppress(ApiError):  # Only some tests install this kind.
                self.api.delete(f"/apis/parents.example.com/v1/namespaces/{self.name}/parents")
            if isinstance(self.cluster, Sandbox):
                self._delete_what_was_written()
            else:
                self.api.delete(self.path)

    def _delete_what_was_written(self):
        """To delete the namespace would cost more than most tests: it goes through every kind."""
        collection = re.compile(rf"/.*/namespaces/{self.name}/[^/?]+")
        written = (
            collection.match(request.uri)
            for request in self.cluster.audit.requests(self._opened)
            if request.verb in ("create", "patch") and "kube-controller" not in request.agent
        )
        for path in dict.fromkeys(found[0] for found in written if found):
            with suppress(ApiError):  # The test may have removed the kind.
                self.api.delete(path, propagationPolicy="Background")

    def kubectl(self, *arguments, body=None, **options):
        if body is not None:
            arguments, options["stdin"] = (*arguments, "--filename=-"), json.dumps(body)
        return self.cluster.kubectl(f"--namespace={self.name}", *arguments, **options)

    def foo_path(self, name="a"):
        return self.kind.path(self.name, name)

    def child_path(self, name="a"):
        return DEPLOYMENT.path(self.name, name)

    def create(self, name="a", labels=None, **spec):
        return self.api.create(FOO.path(self.name), manifest(name, labels, **spec))

    def create_ready(self, name="a", labels=None, **spec):
        self.create(name, labels, **spec)
        return self.ready(name)

    def create_stranger(self, name="a", **metadata):
        """A Deployment that even has the selector which ours would have."""
        labels = {"try.com/foo": name}
        pod = {"containers": [{"name": "theirs", "image": UNPULLABLE}]}
        template = {"metadata": {"labels": labels}, "spec": pod}
        spec = {"replicas": 0, "selector": {"matchLabels": labels}, "template": template}
        body = {"metadata": {"name": name, **metadata}, "spec": spec}
        return self.api.create(DEPLOYMENT.path(self.name), body)

    def get(self, name="a"):
        return self.api.get(self.foo_path(name))

    def child(self, name="a"):
        return self.api.find(self.child_path(name))

    def edit(self, name="a", **spec):
        return self.api.merge(self.foo_path(name), {"spec": spec})

    def label(self, name="a", **labels):
        return self.api.merge(self.foo_path(name), {"metadata": {"labels": labels}})

    def edit_child(self, name="a", **spec):
        return self.api.merge(self.child_path(name), {"spec": spec}, fieldManager="meddler")

    def write_status(self, name="a", **status):
        path = f"{self.foo_path(name)}/status"
        return self.api.merge(path, {"status": status or None}, fieldManager="meddler")

    def delete(self, name="a", cascade="Background"):
        return self.api.delete(self.foo_path(name), propagationPolicy=cascade)

    def hold(self, name="a", kind=FOO, held=True):
        finalizers = ["example.com/hold"] if held else None
        self.api.merge(kind.path(self.name, name), {"metadata": {"finalizers": finalizers}})

    def list(self, kind, **query):
        return self.api.get(kind.path(self.name), **query)["items"]

    def pods(self, name="a"):
        pods = self.list(POD, labelSelector=f"try.com/foo={name}")
        return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]

    def pod_identities(self, name="a"):
        """Changes if a pod is replaced, or if a container restarts."""
        return {
            (pod["metadata"]["uid"], state.get("restartCount"))
            for pod in self.pods(name)
            for state in pod["status"].get("containerStatuses", [{}])
        }

    def events(self, name="a"):
        found = self.list(
            EVENT, fieldSelector=f"involvedObject.kind=Foo,involvedObject.name={name}"
        )
        return {event["reason"]: event for event in found}

    def event(self, reason, name="a"):
        return wait_for(lambda: self.events(name).get(reason), f"an Event {reason} on {name}")

    def wait(self, check, name="a", timeout=90):
        """Return the Foo once it passes the check."""
        try:
            return wait_for(lambda: check(foo := self.get(name)) and foo, name, timeout)
        except TimeoutError:
            raise AssertionError(f"Timed out on {json.dumps(self.get(name), indent=1)}") from None

    def ready(self, name="a"):
        return self.wait(lambda foo: is_in(foo, "Ready"), name)

    def reconciling(self, reason, name="a"):
        return self.wait(lambda foo: is_in(foo, "Reconciling", reason), name)

    def stalled(self, reason, name="a"):
        return self.wait(lambda foo: is_in(foo, "Stalled", reason), name)

    def wait_child(self, check, name="a"):
        return wait_for(lambda: (c := self.child(name)) and check(c) and c, f"Deployment {name}")

    def wait_gone(self, path):
        wait_for(lambda: self.api.find(path) is None, f"{path} to go", timeout=120)

    def writes(self, since=0, agent=None):
        """The write requests here of our operator or another agent, from the audit log."""
        return [
            request
            for request in self.cluster.audit.requests(since)
            if request.is_write and request.agent == (agent or self.agent)
            if request.namespace == self.name
        ]
