"""The objects of one case on the server, and the changes that somebody else makes to them."""

from datetime import UTC, datetime
from uuid import uuid4

import msgspec

from specstatus.errors import ApiError
from tests.e2e.support.space import APPLY
from tests.generated.cases import ChangeChild, ChangeParent, Inputs, SetInput, SetKeep
from tests.generated.gated_operator import INPUT_LABEL, MODELS, NAME, Parent, content
from tests.generated.programs import FAR, NAMES, SPEC, child_name

MANAGED_BY = "app.kubernetes.io/managed-by"
SHARD = "shard"
KEPT_FOR = f"{Parent.KIND.group}/kept-for"


class Subject:
    def __init__(self, api, case):
        self.api, self.case, self.program = api, case, case.program
        self.namespace = f"case-{uuid4().hex[:8]}"
        self.far_namespace = f"{self.namespace}-far"
        self.path = Parent.KIND.path(self.namespace, "parent")
        self.inputs = Inputs()
        self.history = []  # From which time on the cluster has asked for which children.
        self.keys = {}  # The key that each child must keep, as it is stored, by the child's uid.
        self.restores = []  # From the time of each restore until the next rest.
        self._restored_at = None
        self._shard = "a"
        self._is_replaced = False
        self._namespaces = set()

    def create(self):
        self._ensure(self.namespace)
        for move in self.case.start:
            self.inputs.record(move)
            if isinstance(move, SetInput) and move.place != SPEC:
                self._set_object(move)
        self.record_what_is_asked(is_at_rest=True)
        self._create_parent()

    def remove(self):
        """This sandbox has no controller that would empty a namespace."""
        for namespace in self._namespaces:
            for model in MODELS.values():
                self.api.delete(model.KIND.path(namespace))

    def remove_parent(self):
        self.api.delete(Parent.KIND.path(self.namespace))

    def make(self, move):
        self.inputs.record(move)
        self._is_replaced |= isinstance(move, ChangeParent) and move.how == "replace"
        self.record_what_is_asked()
        try:
            self._send(move)
        except ApiError as error:
            if error.code != 404:  # The object may not have been made yet.
                raise

    def record_what_is_asked(self, is_at_rest=False):
        self._is_replaced &= not is_at_rest
        # The children of a parent that was replaced go with it, unless they are kept.
        asked = set() if self._is_replaced else self.inputs.asked_for(self.program)
        for write in self.program.writes:
            if write.keep == "always":
                names = {(write.kind, child_name(write.id, name)) for name in (*NAMES, FAR)}
                if self.program.deletes_for(write):
                    names &= self.inputs.asked_for(self.program)
                asked |= names
        self.history.append((_now(), asked))

    def end_restore(self):
        if self._restored_at:
            self.restores.append((self._restored_at, _now()))
            self._restored_at = None

    def _send(self, move):
        match move:
            case SetKeep():
                self._merge(self.path, {"spec": {"keep": move.keep}})
            case SetInput() if move.place == SPEC:
                self._merge(self.path, {"spec": {"items": {move.name: move.value}}})
            case SetInput():
                self._set_object(move)
            case ChangeChild():
                self._change_child(move)
            case ChangeParent("label"):
                self._merge(self.path, {"metadata": {"labels": {"touched": move.value}}})
            case ChangeParent("wipe the status of"):
                self._merge(f"{self.path}/status", {"status": None})
            case ChangeParent("replace"):
                self.api.delete(self.path)
                self._create_parent()
            case ChangeParent("restore"):
                self._restore()
            case ChangeParent("move"):
                self._shard = "b" if self._shard == "a" else "a"
                self._merge(self.path, {"metadata": {"labels": {SHARD: self._shard}}})

    def _restore(self):
        """Each object gets a new uid, and no owner. The children come back before the parent."""
        self._restored_at = self._restored_at or _now()
        self.api.delete(self.path)
        for model in MODELS.values():
            path, ours = model.KIND.path(self.namespace), f"{Parent.KIND.group}/parent=parent"
            for child in self.api.get(path, labelSelector=ours)["items"]:
                metadata = {name: child["metadata"].get(name) for name in ("name", "annotations")}
                metadata["labels"] = child["metadata"]["labels"] | {MANAGED_BY: NAME}
                try:
                    self.api.delete(f"{path}/{metadata['name']}")
                    again = self.api.create(path, child | {"metadata": metadata})
                except ApiError as error:  # A pass that was under way has got in between.
                    if error.code not in (404, 409):
                        raise
                else:
                    self.keys[again["metadata"]["uid"]] = child["data"].get("key")
        self._create_parent()

    def _create_parent(self):
        program = msgspec.json.encode(self.program).decode()
        spec = {"program": program, "items": self.inputs.given_by(None), "keep": self.inputs.keep}
        body = {"apiVersion": Parent.KIND.api_version, "kind": "Parent", "spec": spec}
        metadata = {"name": "parent", "labels": {SHARD: self._shard}}
        self.api.create(Parent.KIND.path(self.namespace), body | {"metadata": metadata})

    def _set_object(self, move):
        namespace = self._ensure(self.far_namespace if move.name == FAR else self.namespace)
        path = MODELS[move.place].KIND.path(namespace, move.name)
        if move.value is None:
            self.api.delete(path)
            return
        labels = {INPUT_LABEL: self.namespace if move.is_listed else "nobody"}
        metadata = {"name": move.name, "labels": labels}
        body = {"apiVersion": "v1", "kind": move.place, "metadata": metadata}
        body |= content(move.place, value=move.value)
        self.api.request("PATCH", path, body, APPLY, fieldManager="somebody", force="true")

    def _change_child(self, move):
        path = MODELS[move.kind].KIND.path(self.namespace, move.name)
        patches = {
            "add a note to": content(move.kind, note=f"+{move.value}"),
            "change the value of": content(move.kind, value=move.value),
            "unlabel": {"metadata": {"labels": {MANAGED_BY: None}}},
            "orphan": {"metadata": {"ownerReferences": None}},
        }
        if move.how == "delete":
            self.api.delete(path)
        elif move.how not in ("unlabel", "orphan") or _has_label_and_parent(self.api.get(path)):
            self._merge(path, patches[move.how])

    def _merge(self, path, patch):
        self.api.merge(path, patch, fieldManager="somebody")

    def _ensure(self, namespace):
        if namespace not in self._namespaces:
            self._namespaces.add(namespace)
            self.api.create("/api/v1/namespaces", {"metadata": {"name": namespace}})
        return namespace


def _now():
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"


def _has_label_and_parent(child):
    """One that had lost both would rightly count as somebody else's."""
    metadata = child["metadata"]
    return MANAGED_BY in metadata["labels"] and ("ownerReferences" in metadata or is_kept(child))


def is_kept(child):
    """A restored child has the annotation too, but counts only once the operator has adopted it."""
    metadata = child["metadata"]
    managers = [entry["manager"] for entry in metadata["managedFields"]]
    return KEPT_FOR in metadata.get("annotations", {}) and NAME in managers
