"""Runs passes and workers in process. The stand-in for the server only gives scripted answers.

It says nothing about Kubernetes, whose behaviour the e2e tests check on a real server.
"""

import asyncio
import copy
import itertools

from specstatus import Kind, Resource, Status
from specstatus.controller import Controller
from specstatus.controller.kube.api import APPLY
from specstatus.controller.observe.health import Health
from specstatus.controller.observe.metrics import Metrics, make_registry
from specstatus.controller.process.program import Options
from specstatus.controller.process.wiring import wire
from specstatus.controller.settings import Timing
from specstatus.controller.watch.watches import Watches
from specstatus.kinds import ConfigMap, Secret

KEY = ("space", "a")


class ThingStatus(Status, frozen=True):
    id: int | None = None


class Thing(Resource, frozen=True, kw_only=True):
    KIND = Kind("example.com/v1", "Thing", "things")

    status: ThingStatus = ThingStatus()


class ScriptedApi:
    """Keeps what it is sent. `before[part of a path]` runs first, and may raise or wait."""

    def __init__(self):
        self.objects, self.writes, self.before = {}, [], {}
        self.versions = itertools.count(10)

    def put(self, path, body):
        namespace, _, name = path.split("/namespaces/")[1].split("/")
        version = str(next(self.versions))
        body["metadata"] |= {"namespace": namespace, "name": name, "resourceVersion": version}
        self.objects[path] = body
        return copy.deepcopy(body)

    async def find(self, path):
        await self._run_script(path)
        return copy.deepcopy(self.objects.get(path))

    async def call(self, method, path, query=None, body=None, content_type=None):
        await self._run_script(path)
        if method == "GET":  # A list of one.
            found = self.objects.get(f"{path}/{query['fieldSelector'].partition('=')[2]}")
            items = [copy.deepcopy(found)] if found else []
            return {"items": items, "metadata": {"resourceVersion": str(next(self.versions))}}
        self.writes.append((method, path.split("/namespaces/space/")[-1]))
        if method in ("DELETE", "POST"):
            return self.objects.pop(path, {})
        stored = self.objects.get(path := path.removesuffix("/status"), {"metadata": {}})
        merged = stored | body | {"metadata": stored["metadata"] | body["metadata"]}
        if content_type == APPLY:
            owner = {f'k:{{"uid":"{o["uid"]}"}}': {} for o in body["metadata"]["ownerReferences"]}
            owned = {"f:metadata": {"f:ownerReferences": owner}}
            entry = {"manager": "op", "operation": "Apply", "fieldsV1": owned}
            merged["metadata"]["managedFields"] = [entry]
        return self.put(path, merged)

    async def _run_script(self, path):
        await asyncio.sleep(0)
        for part, step in list(self.before.items()):
            if part in path:
                await step()


class Harness:
    def __init__(self, reconcile, timing=None, **options):
        usual = {"model": Thing, "owns": [ConfigMap], "reads": [Secret], "conditions": ["Mine"]}
        controller = Controller(name="op", reconcile=reconcile, **usual | options)
        self.api, self.health, timing = ScriptedApi(), Health(), timing or Timing()
        self.workers, _ = wire(
            controller,
            Options(),
            timing,
            self.api,
            Watches(lambda: self.api, [], self.health, timing),
            self.health,
            Metrics("op", make_registry()),
        )
        self.reconciler = self.workers._reconciler
        self.context = self.reconciler.context
        for store in self.context.stores:
            store.set_discovered(is_served=True, is_absent=False)
            store.set_unwatched(set())

    def add_parent(self, key=KEY, **metadata):
        body = {"metadata": {"uid": "uid", "generation": 1} | metadata}
        self.context.parents.remember(self.api.put(Thing.KIND.path(*key), body))

    def stored(self, key=KEY):
        return self.api.objects[Thing.KIND.path(*key)]

    def said(self, key=KEY):
        """The stored state, as in "Stalled InternalError"."""
        listed = self.stored(key).get("status", {}).get("conditions", [])
        true = [c for c in listed if c["status"] == "True" and c["type"] != "Mine"]
        return true and f"{true[0]['type']} {true[0]['reason']}"

    async def run_pass(self):
        if self.context.parents.cache.get(KEY) is None:
            self.add_parent()
        return await self.reconciler.run(self.context.parents.cache.get(KEY))


def raising(error):
    async def step():
        raise error

    return step


async def until(check):
    async with asyncio.timeout(30):
        while not check():  # noqa: ASYNC110
            await asyncio.sleep(0.001)
