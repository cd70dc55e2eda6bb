"""What must hold at rest. It is judged from the server's objects and audit log alone."""

import base64
from collections import defaultdict
from typing import NamedTuple

from tests.e2e.support.space import is_in
from tests.generated.gated_operator import MODELS, NAME, Parent
from tests.generated.programs import FAR, NAMES, SPEC, child_name
from tests.generated.subjects import MANAGED_BY, is_kept

KIND_OF = {model.KIND.plural: kind for kind, model in MODELS.items()}

NOT_READY = "The parent does not become Ready"
FALSE_READY = "Ready is not true"
RESTLESS = "The passes never end"
WRONG_DELETION = "A child was deleted that the cluster asked for all along"
REPLACED_KEY = "A generated key was replaced"
FRESH_WRITE = "A fresh process writes"


class Fault(NamedTuple):
    check: str
    detail: str

    def __str__(self):
        return f"{self.check}: {self.detail}"


def stored_objects(api):
    """By namespace, and then by kind and name."""
    found = defaultdict(dict)
    for model in (Parent, *MODELS.values()):
        for body in api.get(model.KIND.path())["items"]:
            kind, metadata = model.KIND.name, body["metadata"]
            found[metadata["namespace"]][kind, metadata["name"]] = body | {"kind": kind}
    return found


def operators_writes(audit, mark):
    """By namespace, in the order of their arrival."""
    found = defaultdict(list)
    for request in sorted(audit.requests(mark), key=lambda request: request.received):
        if request.is_write and request.agent == NAME and request.resource != "events":
            found[request.namespace].append(request)
    return found


def wrong_state(subject, objects):
    parent = objects["Parent", "parent"]
    if not is_in(parent, "Ready"):
        return Fault(NOT_READY, str(parent["status"].get("conditions", [None])[0]))
    untruth = next(_untruths(subject, parent, objects), None)
    return untruth and Fault(FALSE_READY, untruth)


def wrong_deletion(subject, writes):
    """A pass may still act on a child that was not asked for at some time since it was made."""
    created_at = {}
    for request in writes:
        child = KIND_OF.get(request.resource), request.name
        if request.code == 201:
            created_at[child] = request.received
        elif request.verb == "delete" and request.code == 200:
            since = created_at.get(child)
            if since and any(start < since < end for start, end in subject.restores):
                continue  # A pass that was under way may have made it for the parent that is gone.
            if since is None or _was_asked_for(subject.history, child, since, request.received):
                return Fault(WRONG_DELETION, " ".join(child))
    return None


def replaced_key(subject, objects):
    """Notes each key that it sees for the first time. A child that is made again gets a new one."""
    for title, body in objects.items():
        key = body.get("data", {}).get("key")
        if subject.keys.setdefault(body["metadata"]["uid"], key) != key:
            return Fault(REPLACED_KEY, " ".join(title))
    return None


def fresh_write(writes):
    titles = [f"{request.verb} {request.resource} {request.name}" for request in writes]
    return Fault(FRESH_WRITE, ", ".join(titles)) if titles else None


def _was_asked_for(history, child, since, until):
    at_first = [asked for time, asked in history if time <= since][-1]
    later = [asked for time, asked in history if since < time <= until]
    return all(child in asked for asked in (at_first, *later))


def _untruths(subject, parent, objects):
    """Works out what each call would give now, and compares the children and the status."""
    program, inputs = subject.program, subject.inputs
    items, shown = {SPEC: inputs.given_by(None)}, {}
    for call in program.calls:
        if call.verb in ("read", "list"):
            items[call.id] = inputs.given_by(call)
        elif call.is_write:
            items[call.id] = {}
            for name in (*NAMES, FAR):
                title = call.kind, child_name(call.id, name)
                child, value = objects.get(title), items[call.source].get(name)
                if flaw := _flaw(subject, parent, call, child, value):
                    yield f"{' '.join(title)} {flaw}"
                elif value is not None:
                    items[call.id][name] = _field(child, "value") + _field(child, "note")
        shown |= {f"{call.id} {name}": value for name, value in items.get(call.id, {}).items()}

    for call in program.calls:
        if call.verb in ("children", "read child"):
            for write, name in program.children_shown_by(call):
                if name in items[write.id]:
                    child = child_name(write.id, name)
                    shown[f"{call.id} {child}"] = _field(objects[write.kind, child], "note")

    reported = parent["status"].get("shown", {})
    for key in sorted(shown.keys() | reported.keys()):
        if shown.get(key) != reported.get(key):
            yield f"the status has {reported.get(key)!r} for {key}, not {shown.get(key)!r}"


def _flaw(subject, parent, write, child, value):
    """With no value, the cluster does not ask for this child."""
    if child is None:
        return None if value is None else "is missing"
    program, metadata = subject.program, child["metadata"]
    owners = [owner["uid"] for owner in metadata.get("ownerReferences", ())]
    is_owned, has_label = owners == [parent["metadata"]["uid"]], MANAGED_BY in metadata["labels"]
    if value is None:
        is_ours = is_owned or is_kept(child)
        is_removed = (is_owned and program.prunes) or (is_ours and program.deletes_for(write))
        return "is left over" if is_removed and has_label else None
    if write.verb == "apply" and _field(child, "value") != value:
        return f"has the value {_field(child, 'value')}, not {value}"
    if not has_label:
        return "lacks our label"
    if write.keep == "always" or (write.keep and subject.inputs.keep):
        return "has an owner, though it is kept" if owners else None
    return None if is_owned else "does not belong to the parent"


def _field(body, name):
    value = body.get("data", {}).get(name, "")
    return base64.b64decode(value).decode() if body["kind"] == "Secret" else value
