"""Kinds of a test's own, `kopf run`, and short ways to act on one object."""

import json
import re
import shlex
import sys
import time
from pathlib import Path
from uuid import uuid4

import yaml

from specstatus import Kind
from specstatus.sandbox import wait_for

PROGRAMS = Path(sys.executable).parent
PAGE = Path(__file__).parents[2] / "docs/kopf.md"
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
RECORD = "kopf.zalando.org/specstatus-record"
FREE_FORM = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def block(containing):
    """The one code block of the page that has this text."""
    blocks = re.findall(r"^```\w+\n(.*?)^```", PAGE.read_text(), re.MULTILINE | re.DOTALL)
    [found] = [text for text in blocks if containing in text]
    return found


def documented_version():
    version = yaml.safe_load(block("subresources:"))
    version["schema"]["openAPIV3Schema"]["properties"]["spec"] = FREE_FORM
    return version


def tutorial_version():
    root = {"type": "object", "properties": {"spec": FREE_FORM, "status": FREE_FORM}}
    return {"schema": {"openAPIV3Schema": root}}


def free_form_version():
    return tutorial_version() | {"subresources": {"status": {}}}


def unique(prefix):
    return f"{prefix}-{uuid4().hex[:8]}"


class Group:
    """An API group and a namespace, with the operators that serve them."""

    def __init__(self, sandbox, folder):
        self.sandbox, self.api, self.folder = sandbox, sandbox.api, folder
        self.namespace = unique("kopf")
        self.name = f"{self.namespace}.example"
        self.kinds, self.process = {}, None
        self.api.create("/api/v1/namespaces", {"metadata": {"name": self.namespace}})

    def install(self, plural, version=None, scope="Namespaced"):
        kind = Kind(f"{self.name}/v1", plural[:-1].title(), plural)
        spec = {
            "group": self.name,
            "scope": scope,
            "names": {"kind": kind.name, "plural": plural},
            "versions": [self._served(version or documented_version())],
        }
        self.api.create(CRDS, {"metadata": {"name": f"{plural}.{self.name}"}, "spec": spec})
        self.kinds[plural] = kind, self.namespace if scope == "Namespaced" else None
        wait_for(lambda: f"'{plural}'" in str(self.api.find(f"/apis/{self.name}/v1")), plural)
        wait_for(lambda: self.api.find(kind.path()), plural)

    def change_crd(self, plural, version):
        patch = {"spec": {"versions": [self._served(version)]}}
        self.api.merge(f"{CRDS}/{plural}.{self.name}", patch)

    def add_version(self, plural, name="v2"):
        """It becomes the preferred one."""
        path = f"{CRDS}/{plural}.{self.name}"
        [first] = self.api.get(path)["spec"]["versions"]
        self.api.merge(
            path, {"spec": {"versions": [first, first | {"name": name, "storage": False}]}}
        )
        wait_for(lambda: f"'{plural}'" in str(self.api.find(f"/apis/{self.name}/{name}")), name)
        # A kopf that runs reads discovery at each change of the CRD, at first perhaps too early.
        self.api.merge(path, {"metadata": {"labels": {"versions": "2"}}})

    def _served(self, version):
        return {"name": "v1", "served": True, "storage": True, **version}

    def grant(self, *rules):
        """Adds rules to the account `operator`, and returns its kubeconfig."""
        rbac, name = "rbac.authorization.k8s.io", unique("grant")
        account = f"/api/v1/namespaces/{self.namespace}/serviceaccounts"
        if not self.api.find(f"{account}/operator"):
            self.api.create(account, {"metadata": {"name": "operator"}})
        path = f"/apis/{rbac}/v1/namespaces/{self.namespace}"
        self.api.create(f"{path}/roles", {"metadata": {"name": name}, "rules": rules})
        binding = {
            "metadata": {"name": name},
            "roleRef": {"apiGroup": rbac, "kind": "Role", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": "operator"}],
        }
        self.api.create(f"{path}/rolebindings", binding)
        return str(self.sandbox.kubeconfig_for(self.namespace, "operator"))

    def rule(self, resource, *verbs):
        return {"apiGroups": [self.name], "resources": [resource], "verbs": verbs}

    def start(self, source=None, **env):
        self.kill()
        source = source or Path(__file__).with_name("scripted_operator.py")
        command = [PROGRAMS / "kopf", "run", "--standalone", "-n", self.namespace, source]
        env = {"GROUP": self.name, "SCRIPT": str(self.folder), **env}
        self.process = self.sandbox.spawn(self.namespace, command, env)

    def start_with_habits(self, habits, **env):
        source = Path(__file__).with_name("habitual_operator.py")
        self.start(source, HABITS=json.dumps(habits), **env)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def log(self):
        return self.sandbox.output(self.namespace) if self.process else ""

    def close(self):
        self.kill()
        print(self.log())
        for plural, (kind, _) in self.kinds.items():
            for item in self.api.get(kind.path())["items"]:
                if item["metadata"].get("finalizers"):
                    path = kind.path(item["metadata"].get("namespace"), item["metadata"]["name"])
                    self.api.merge(path, {"metadata": {"finalizers": None}})
            self.api.delete(f"{CRDS}/{plural}.{self.name}")
        self.api.delete(f"/api/v1/namespaces/{self.namespace}")

    def create(self, plural, orders=None, metadata=None, **spec):
        thing = Thing(self, plural)
        thing.order(**orders or {})
        body = {"apiVersion": thing.kind.api_version, "kind": thing.kind.name, "spec": spec}
        body["metadata"] = {**(metadata or {}), "name": thing.name}
        created = self.api.create(thing.kind.path(thing.namespace), body)
        thing.versions.append(created)
        return thing

    def writes(self, since):
        requests = self.sandbox.audit.requests(since)
        return [r for r in requests if r.is_write and self.name in r.uri and "kopf" in r.agent]


class Thing:
    def __init__(self, group, plural):
        self.group, self.api, self.name = group, group.api, unique("thing")
        self.kind, self.namespace = group.kinds[plural]
        self.path = self.kind.path(self.namespace, self.name)
        self.versions = []

    def get(self):
        return self.api.get(self.path)

    def edit(self, **spec):
        return self.api.merge(self.path, {"spec": spec})

    def label(self, **labels):
        return self.api.merge(self.path, {"metadata": {"labels": labels}})

    def write_status(self, status, manager="somebody"):
        return self.api.merge(f"{self.path}/status", {"status": status}, fieldManager=manager)

    def order(self, **outcomes):
        for handler, outcome in outcomes.items():
            draft = self.group.folder / "draft"
            draft.write_text(outcome)
            draft.replace(self.group.folder / f"{self.name}.{handler}")

    def calls(self, handler=None):
        """Each is [handler, reason, spec, old], or [handler, value] from habitual_operator.py."""
        path = self.group.folder / f"{self.name}.calls"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [call for call in map(json.loads, lines) if handler in (None, call[0])]

    def values(self, handler):
        return [value for _, value in self.calls(handler)]

    def sizes(self, handler):
        return [(reason, spec["size"]) for _, reason, spec, _ in self.calls(handler)]

    def await_calls(self, handler, count=1):
        wait_for(lambda: len(self.calls(handler)) >= count, f"{count} calls of {handler}")

    def reaches(self, state, reason=None):
        """The condition's message, once it holds for the current generation."""

        def check():
            found = holding(self.get())
            return found and found["type"] == state and reason in (None, found["reason"]) and found

        try:
            return wait_for(check, state)["message"]
        except TimeoutError:
            raise AssertionError(f"Not {state} {reason}: {self.get()}") from None

    def reaches_no_claim(self):
        """Its generation is observed, and it has none of the three conditions."""

        def check():
            body = self.get()
            is_observed = body["status"].get("observedGeneration") == body["metadata"]["generation"]
            return is_observed and not conditions(body).keys() & {"Ready", "Reconciling", "Stalled"}

        try:
            wait_for(check, "no claim", timeout=30)
        except TimeoutError:
            raise AssertionError(f"It makes a claim: {self.get()}") from None

    def make_again(self):
        """As `kubectl get -o json | kubectl replace --force -f -` does."""
        saved = json.dumps(self.get())
        self.group.sandbox.kubectl("replace", "--force", "-f-", stdin=saved)
        self.versions = [self.get()]

    def await_condition(self, type, status, reason=None):
        """Its message, once it says this of the current generation."""

        def check():
            body = self.get()
            found = conditions(body).get(type, {})
            is_current = found.get("observedGeneration") == body["metadata"]["generation"]
            says = is_current and found["status"] == status and reason in (None, found["reason"])
            return says and found

        try:
            return wait_for(check, type)["message"]
        except TimeoutError:
            raise AssertionError(f"Not {type}={status} {reason}: {self.get()}") from None

    def run_command_in(self, message):
        """Runs the kubectl command with which a condition's message ends."""
        self.group.sandbox.kubectl(*shlex.split(message.split("run: kubectl ")[1]))

    def end_delay(self):
        """Lets kopf retry now."""
        progress = {
            key: json.dumps(json.loads(text) | {"delayed": None})
            for key, text in self.get()["metadata"]["annotations"].items()
            if '"delayed"' in text
        }
        self.api.merge(self.path, {"metadata": {"annotations": progress}})

    def history(self):
        """Every version of the object so far."""
        last = self.get()["metadata"]["resourceVersion"]
        while (since := self.versions[-1]["metadata"]["resourceVersion"]) != last:
            path, only = self.kind.path(self.namespace), f"metadata.name={self.name}"
            for event in self.api.watch(path, since, fieldSelector=only):
                self.versions.append(event["object"])
                if event["object"]["metadata"]["resourceVersion"] == last:
                    break
        return self.versions

    def states(self, generation):
        """Those that it has shown for this generation, in order."""
        found = [holding(b) for b in self.history() if b["metadata"]["generation"] == generation]
        types = [condition["type"] for condition in found if condition]
        return [type for at, type in enumerate(types) if types[at - 1 : at] != [type]]


def come_to_rest(*things, seconds=1):
    """Waits until none of them has changed for that long."""
    last, since = None, 0

    def is_quiet():
        nonlocal last, since
        if (versions := [thing.get()["metadata"]["resourceVersion"] for thing in things]) != last:
            last, since = versions, time.monotonic()
        return time.monotonic() - since >= seconds

    wait_for(is_quiet, "the writes to end")


def conditions(body):
    listed = body.get("status", {}).get("conditions", [])
    by_type = {condition["type"]: condition for condition in listed}
    assert len(by_type) == len(listed), listed
    return by_type


def holding(body):
    """The one of our conditions that is True, if the status is about the current generation."""
    status, generation = body.get("status", {}), body["metadata"]["generation"]
    found = [
        condition
        for condition in status.get("conditions", [])
        if condition["type"] in ("Ready", "Reconciling", "Stalled")
        if (condition["status"], condition.get("observedGeneration")) == ("True", generation)
    ]
    assert len(found) <= 1, status
    # observedGeneration waits for the handlers, and Reconciling does not.
    is_current = status.get("observedGeneration") == generation
    return found[0] if found and (is_current or found[0]["type"] == "Reconciling") else None


def condition(type, **fields):
    time = "2020-01-01T00:00:00Z"
    entry = {"type": type, "status": "True", "reason": "ByHand", "message": ""}
    return entry | {"lastTransitionTime": time} | fields
