"""An operator that runs the program in each parent's spec, and holds its passes at gates.

The test sets the gates and counts the passes over HTTP, on a port that this prints.
"""

import asyncio
import secrets
from collections import Counter
from contextlib import asynccontextmanager

import msgspec
from aiohttp import web

from specstatus import Kind, Model, Resource, Status, ready
from specstatus.controller import Controller
from specstatus.controller.settings import Timing
from specstatus.kinds import ConfigMap, Secret
from tests.generated.programs import FAR, NAMES, SPEC, Program, child_name

NAME = "gated-operator"
MODELS = {"ConfigMap": ConfigMap, "Secret": Secret}
INPUT_LABEL = "input-of"
# Retries come soon. A watch that is held back is not given up, and a busy leader keeps its Lease.
TIMING = Timing(
    watch=600, soon=0.5, retry=1, recheck=1, contested=1, collector=0.5, lease=90, lease_poll=0.25
)


class Spec(Model, frozen=True):
    program: str  # As JSON.
    items: dict[str, str] = msgspec.field(default_factory=dict)
    keep: bool = False


class ParentStatus(Status, frozen=True):
    shown: dict[str, str] | None = None


class Parent(Resource, frozen=True, kw_only=True):
    KIND = Kind("generated.example.com/v1", "Parent", "parents")

    spec: Spec
    status: ParentStatus = ParentStatus()


class Gates:
    """Each parent has a namespace of its own, and at most one closed gate."""

    def __init__(self):
        self.passes = Counter()
        self.moving = 0  # Passes that are under way, and do not wait at a gate.
        self._closed = {}
        self._changed = asyncio.Event()

    async def go_through(self, namespace, gate):
        self.moving -= 1
        try:
            while self._closed.get(namespace) == gate:
                await self._changed.wait()
        finally:
            self.moving += 1

    @asynccontextmanager
    async def serve(self):
        runner = web.ServerRunner(web.Server(self._answer, access_log=None), shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        print(f"The gates are on port {runner.addresses[0][1]}.", flush=True)
        yield
        await runner.cleanup()

    async def _answer(self, request):
        if request.method == "PUT":
            self._closed = await request.json()
            self._changed.set()
            self._changed.clear()
        return web.json_response({"passes": self.passes, "moving": self.moving})


GATES = Gates()


def field_of(found, name):
    """`value` and `key` are the program's fields. Only somebody else sets `note`."""
    value = found.data.get(name, "")
    return value.decode() if isinstance(value, bytes) else value


def content(kind, **fields):
    return {"stringData" if kind == "Secret" else "data": fields}


class Run:
    """One pass of a program."""

    def __init__(self, parent, writer):
        self.parent, self.writer = parent, writer
        self.program = msgspec.json.decode(parent.spec.program, type=Program)
        self.items = {SPEC: parent.spec.items}  # By the id of the call that gave them.
        self.notes = {}  # Those of the children that each call gave, by the child's name.

    async def call(self, call):
        await getattr(self, call.verb.replace(" ", "_"))(call, MODELS.get(call.kind))

    async def read(self, call, model):
        found = await self.writer.read(model, call.name)
        self.items[call.id] = {call.name: field_of(found, "value")} if found else {}

    async def list(self, call, model):
        options = {"all_namespaces": True} if call.all_namespaces else {}
        selector = f"{INPUT_LABEL}={self.parent.metadata.namespace}"
        found = await self.writer.list(model, selector, **options)
        self.items[call.id] = {each.metadata.name: field_of(each, "value") for each in found}

    async def read_child(self, call, model):
        found = await self.writer.read(model, child_name(call.target, call.name))
        self._take_notes(call, [found] if found else [])

    async def children(self, call, model):
        self._take_notes(call, await self.writer.children(model))

    async def apply(self, call, model):
        await self._write(call, model, self.writer.apply, self.items[call.source])

    async def create(self, call, model):
        passwords = {name: secrets.token_hex(2) for name in self.items[call.source]}
        await self._write(call, model, self.writer.create, passwords)

    async def delete(self, call, model):
        for name in (*NAMES, FAR):
            if name not in self.items[call.source]:
                await self.writer.delete(model, child_name(call.target, name))

    async def prune(self, call, model):
        await self.writer.prune()

    async def _write(self, call, model, write, values):
        options = {"keep": call.keep == "always" or self.parent.spec.keep} if call.keep else {}

        seen = await self.writer.children(model) if call.has_key else []
        keys = {child.metadata.name: field_of(child, "key") for child in seen}

        async def write_one(name):
            metadata, fields = {"name": child_name(call.id, name)}, {"value": values[name]}
            if call.has_key:
                fields["key"] = keys.get(metadata["name"]) or secrets.token_hex(8)
            manifest = {"metadata": metadata} | content(call.kind, **fields)
            return name, (await write(model, manifest, **options)).child

        written = await asyncio.gather(*map(write_one, values))
        children = {name: child for name, child in written if child}
        self._take_notes(call, children.values())
        self.items[call.id] = {
            name: field_of(child, "value") + field_of(child, "note")
            for name, child in children.items()
        }

    def _take_notes(self, call, children):
        self.notes[call.id] = {child.metadata.name: field_of(child, "note") for child in children}

    def shown(self):
        """What each call gave, so the status is wrong if any of it is out of date."""
        shown = {}
        for call in self.program.calls:
            if call.verb in ("children", "read child"):
                shown |= self._notes_shown_by(call)
            else:
                items = self.items.get(call.id, {})
                shown |= {f"{call.id} {name}": value for name, value in items.items()}
        return shown

    def _notes_shown_by(self, call):
        """A pass's own writes start no other pass, so the status must allow for them."""
        shown = {}
        for write, name in self.program.children_shown_by(call):
            child = child_name(write.id, name)
            if child in self.notes[write.id]:
                was_written = self.program.is_before(write, call)
                otherwise = "missing" if was_written else self.notes[write.id][child]
                shown[f"{call.id} {child}"] = self.notes[call.id].get(child, otherwise)
        return shown


async def reconcile(parent, writer):
    namespace, run = parent.metadata.namespace, Run(parent, writer)
    GATES.passes[namespace] += 1
    GATES.moving += 1
    try:
        for gate, step in enumerate(run.program.steps):
            await GATES.go_through(namespace, gate)
            await asyncio.gather(*map(run.call, step))
        await GATES.go_through(namespace, run.program.gates[-2])
        observed = ParentStatus(shown=run.shown() or None)
        await writer.write_status(writer.obstacle or ready("Done", ""), observed)
        await GATES.go_through(namespace, run.program.gates[-1])
    finally:
        GATES.moving -= 1


if __name__ == "__main__":
    Controller(
        name=NAME,
        model=Parent,
        reconcile=reconcile,
        owns=list(MODELS.values()),
        reads=list(MODELS.values()),
        lifespan=GATES.serve,
        _timing=TIMING,
    ).main()
