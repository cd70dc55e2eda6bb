"""Every example, and each recipe that holds data, in one process.

$RELEASE is 1, 2 or 3. The second gives each parent a claim and a kept Secret, and has the newer
model of docs/upgrades.md. The third is the second with every kind moved from v1 to v2.
"""

import json
import os
import sys
from dataclasses import replace
from types import ModuleType

from specstatus.controller import Manager
from specstatus.kinds import Secret
from tests.docs.reader import ROOT, blocks_in

RELEASE = int(os.environ["RELEASE"])
NEW_NOTE_SPEC, BOTH_VERSIONS = (
    text
    for language, text in blocks_in((ROOT / "docs/upgrades.md").read_text())
    if language == "python"
)
OLD_NOTE_SPEC = """
class NoteSpec(Model, frozen=True):
    text: str

    def content(self):
        return self.text
"""
NOTES = """
from specstatus.kinds import ConfigMap

class Note(Resource, frozen=True, kw_only=True):
    KIND = Kind("example.com/v1", "Note", "notes")
    spec: NoteSpec

async def reconcile_note(note, writer):
    await writer.apply(ConfigMap, {"data": {"text": note.spec.content()}})
    await writer.prune()
    await writer.write_status(writer.obstacle or ready("Written", ""))

notes = Controller(name="notes", model=Note, reconcile=reconcile_note, owns=[ConfigMap])
"""


def load(name, source):
    if RELEASE == 3:
        source = source.replace('"example.com/v1"', '"example.com/v2"')
    module = sys.modules[name] = ModuleType(name)
    exec(source, vars(module))
    return module


def example(name):
    [program] = (ROOT / "examples" / name).glob("*_operator.py")
    return load(program.stem, program.read_text())


def in_this_release(controller):
    async def with_more_children(parent, writer):
        name = f"more-{parent.KIND.name.lower()}-{parent.metadata.name}"
        metadata = {"namespace": "default", "name": name}
        claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        await writer.apply(recipes.Claim, {"metadata": metadata, "spec": claim})
        key = {"key": os.urandom(8)}
        await writer.create(Secret, {"metadata": metadata, "data": key}, keep=True)
        await controller.reconcile(parent, writer)

    return replace(
        controller,
        reconcile=controller.reconcile if RELEASE == 1 else with_more_children,
        # The first release owns these kinds too, so that its `prune` and `children` see them.
        owns=list(dict.fromkeys([*controller.owns, recipes.Claim, Secret])),
    )


recipe_blocks = [text for _, text in blocks_in((ROOT / "docs/recipes.md").read_text())]
note_spec = OLD_NOTE_SPEC if RELEASE == 1 else NEW_NOTE_SPEC
recipes = load("recipes", "\n\n".join([*recipe_blocks, note_spec, NOTES]))
controllers = [
    in_this_release(controller)
    for controller in (
        *(example(n).CONTROLLER for n in ("greeting", "webapp", "postgres-role", "replicator")),
        *example("backup").MANAGER.controllers,
        *(recipes.logins, recipes.stores, recipes.buckets, recipes.notes),
    )
]

if sys.argv[1:] == ["both-versions"]:
    for controller in controllers:
        exec(BOTH_VERSIONS, {"controller": controller, "json": json})
else:
    Manager(name="all-in-one", controllers=controllers, lifespan=recipes.lifespan).main()
