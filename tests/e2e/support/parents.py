"""Installs and drives the scripted operator, under the CRD and the permissions that it prints."""

import json
import os
import subprocess
import sys
from pathlib import Path
from uuid import uuid4

from specstatus.sandbox import wait_for
from tests.e2e.support.operators import OperatorProcess
from tests.e2e.support.scripted_operator import KINDS, MODELS
from tests.e2e.support.space import EVENT, ROOT, conditions, is_in

PROGRAM = Path(__file__).with_name("scripted_operator.py")
GADGETS = Path(__file__).with_name("gadgets.yaml")
CLAIM = {"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}


def run_program(*arguments, kind="Parent", **env):
    env = os.environ | {"PARENT_KIND": kind, "PYTHONPATH": str(ROOT)} | env
    command = [sys.executable, PROGRAM, *arguments]
    return subprocess.run(command, env=env, capture_output=True, text=True)


def install(sandbox):
    folder = sandbox.folder / "parents"
    if not folder.exists():
        folder.mkdir()
        everything = " ".join(name for name in MODELS if name != "Namespace")
        for kind in KINDS:
            for word in ("crd", "rbac"):
                printed = run_program(word, kind=kind, OWNS=everything).stdout
                (folder / f"{kind}-{word}.yaml").write_text(printed)
        sandbox.install(folder, GADGETS)


def scripted_operator(sandbox, kind="Parent", *flags, controller="", env=None, **options):
    install(sandbox)
    agent = f"{kind.lower()}-operator"
    return OperatorProcess(
        sandbox,
        *flags,
        **{"short_timeouts": True} | options,
        program=[PROGRAM],
        user={"token": sandbox.service_account_token("default", agent)},
        env={"PARENT_KIND": kind, "CONTROLLER": controller} | (env or {}),
        serves=(agent, KINDS[kind].plural),
    )


def running_scripted_operator(sandbox, kind="Parent", **options):
    """The body of a fixture: it yields the operator once that is ready, and stops it afterwards."""
    operator = scripted_operator(sandbox, kind, **options)
    operator.start()
    operator.wait_until_ready()
    yield operator
    operator.stop()
    print(operator.log())


def call(verb, kind, argument, **options):
    """A call on the writer, for a reconcile function that makes the calls that it is given."""
    return verb, kind, argument, options


def name_of(function):
    return f"{function.__module__}:{function.__name__}" if function else ""


class Parent:
    def __init__(
        self,
        space,
        *,
        reconcile=None,
        finalize=None,
        given=None,
        kind="Parent",
        name=None,
        **metadata,
    ):
        self.space, self.api, self.kind = space, space.api, KINDS[kind]
        self.name = name or f"p{uuid4().hex[:8]}"
        self.path = self.kind.path(space.name, self.name)
        body = {
            "apiVersion": self.kind.api_version,
            "kind": kind,
            "metadata": {"name": self.name, **metadata},
            "spec": {
                "reconcile": name_of(reconcile),
                "finalize": name_of(finalize),
                "given": json.dumps(given or {}),
            },
        }
        self.uid = self.api.create(self.kind.path(space.name), body)["metadata"]["uid"]

    def get(self):
        return self.api.get(self.path)

    def switch_to(self, reconcile, **given):
        spec = {"reconcile": name_of(reconcile), "given": json.dumps(given)}
        self.api.merge(self.path, {"spec": spec})
        return self

    def give(self, **given):
        self.api.merge(self.path, {"spec": {"given": json.dumps(given)}})
        return self

    def wait(self, state="Ready", reason=None):
        try:
            return wait_for(lambda: is_in(body := self.get(), state, reason) and body, state)
        except TimeoutError:
            raise AssertionError(f"Not {state} {reason}: {self.get()}") from None

    def message(self, state, reason):
        return conditions(self.wait(state, reason))["Ready"]["message"]

    def child_path(self, kind, name=None):
        return MODELS[kind].KIND.path(self.space.name, name or self.name)

    def child(self, kind, name=None):
        return self.api.find(self.child_path(kind, name))

    def events(self):
        found = self.api.get(EVENT.path(), fieldSelector=f"involvedObject.uid={self.uid}")
        return {event["reason"]: event for event in found["items"]}

    def delete(self):
        self.api.delete(self.path)
