"""Which handler did what on which spec: the part that kopf does not remember.

A cycle is one run of the handlers for one change. When it ends, kopf marks the present spec as
handled, even if a handler failed, or ran only on an earlier spec, or none matched.
"""

import base64
import hashlib
import json
import shlex
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any

import kopf
import msgspec

from specstatus import Json
from specstatus.kopf.scope import is_within

# Stands in for the digest of the spec before the first one.
NO_SPEC = "none"
FieldPath = tuple[str, ...]
_KEY = kopf.HandlerId("specstatus-record")


class Attempt(msgspec.Struct, frozen=True, omit_defaults=True):
    """A handler's last call, which did not succeed. With no message it waits for subhandlers."""

    cause: str  # "spec", "delete", or another word for a label change or a restart
    message: str = ""
    final: bool = False


class Record(msgspec.Struct, omit_defaults=True):
    """Specs appear as digests. All but `last_handled` leave out the ignored fields."""

    owner: str  # namespace/name, so that a copy of the object inherits nothing
    last_handled: str  # as in kopf's storage, unless kopf has gone on without us
    uid: str = ""  # of the object on which the handlers ran. Up to 0.2.0, records had none.
    # Nothing shows that a handler has succeeded on this object's last change of the spec.
    lacks_evidence: bool = msgspec.field(default=False, name="inherited")
    unhandled_since: str | None = None  # the spec before a change that no handler was asked about
    succeeded: dict[str, str] = {}  # each handler that kopf counts as finished, with what it saw
    missed: list[str] = []  # the handlers that finished on an earlier spec
    attempts: dict[str, Attempt] = {}  # by handler

    def note_success(self, handler: str, seen: str, declared: Collection[str]) -> None:
        self.attempts.pop(handler, None)
        kept = [other for other in declared if not is_within(handler, other)]
        for other in list(self.attempts):
            if is_within(other, handler) and not any(is_within(other, each) for each in kept):
                del self.attempts[other]  # Its parent has succeeded without it.
        self.succeeded[handler] = seen

    def note_attempt(self, handler: str, attempt: Attempt) -> None:
        earlier = self.attempts.get(handler)
        if attempt.cause != "delete" and earlier and earlier.cause == "spec":
            attempt = msgspec.structs.replace(attempt, cause="spec")  # That work is still undone.
        self.attempts[handler] = attempt
        self.succeeded.pop(handler, None)

    def still_owed(self) -> list[str]:
        """The handlers that have failed on a change of the spec."""
        return [name for name, attempt in self.attempts.items() if attempt.cause == "spec"]


def digest(essence: Mapping[str, Any] | None, ignored: Collection[FieldPath] = ()) -> str:
    """A hash of the part of kopf's essence whose changes raise metadata.generation."""
    if essence is None and not ignored:
        return NO_SPEC
    spec = {k: v for k, v in (essence or {}).items() if k not in ("metadata", "status")}
    leaves = _leaves(spec, (), ignored)
    return hashlib.sha256(json.dumps(sorted(leaves)).encode()).hexdigest()[:16]


def _leaves(
    value: object, path: FieldPath, ignored: Collection[FieldPath]
) -> Iterator[tuple[FieldPath, str]]:
    """As in kopf's diff, a list is one value, and a null equals an absent key."""
    if value is None or path in ignored:
        return
    if not isinstance(value, dict):
        yield path, json.dumps(value, sort_keys=True)
        return
    # A map that comes or goes with an ignored field is no change of its own.
    if not any(other[: len(path)] == path for other in ignored):
        yield path, "{}"
    for key, inner in value.items():
        yield from _leaves(inner, (*path, key), ignored)


class RecordStorage:
    """Where an object's record is kept. It also reads those of earlier releases."""

    def __init__(self, diffbase: object, progress: object) -> None:
        # kopf leaves its default prefix out of the diff of every operator, so no update follows.
        self._home: Any = kopf.AnnotationsProgressStorage(v1=False)
        # An operator that keeps all its state in status may have no permission to annotate.
        in_status = isinstance(diffbase, kopf.StatusDiffBaseStorage)
        if in_status and isinstance(progress, kopf.StatusProgressStorage):
            self._home = progress

    def read(self, body: kopf.Body, last: Json | None, ignored: Collection[FieldPath]) -> Record:
        """`last` is the essence that kopf has marked as handled."""
        owner, record = f"{body.metadata.namespace or ''}/{body.metadata.name}", None
        # It is absent, or was edited by hand. The handlers must go on without it.
        with suppress(LookupError, TypeError, ValueError, zlib.error):
            stored = json.loads(self._home.fetch(key=_KEY, body=body)["message"])
            is_old = "record" in stored
            record = _from_old(stored, last, ignored) if is_old else msgspec.convert(stored, Record)
        if record and record.owner != owner:
            return Record(owner, digest(last), unhandled_since=NO_SPEC)
        if not record or record.last_handled != digest(last):
            return Record(owner, digest(last), lacks_evidence=last is not None)
        # An object that is made again from its JSON brings its annotations along.
        is_own = record.uid == body.metadata.uid if record.uid else _was_written_here(body)
        record.lacks_evidence |= not is_own
        return record

    def write(self, record: Record, body: kopf.Body, patch: kopf.Patch) -> None:
        text = msgspec.json.encode(msgspec.structs.replace(record, uid=body.metadata.uid)).decode()
        self._home.store(key=_KEY, record={"message": text}, body=body, patch=patch)

    def removal_command(self, resource: kopf.Resource, body: kopf.Body) -> str:
        target = [f"{resource.plural}.{resource.group}".rstrip("."), body["metadata"]["name"]]
        if namespace := body.metadata.namespace:
            target += ["-n", namespace]
        if not isinstance(self._home, kopf.StatusProgressStorage):
            return shlex.join(["kubectl", "annotate", *target, f"{self._home.prefix}/{_KEY}-"])
        self._home.store(key=_KEY, record=None, body=body, patch=(patch := {}))  # type: ignore
        flags = ["--subresource=status", "--type=merge", "-p", json.dumps(patch)]
        return shlex.join(["kubectl", "patch", *target, *flags])


def _was_written_here(body: kopf.Body) -> bool:
    """A record that came with the object is its creator's, or has a time from before it."""
    return any(
        entry.get("manager") == "kopf"
        and entry.get("time", "") >= body.metadata["creationTimestamp"]
        and _KEY in str(entry.get("fieldsV1"))
        for entry in body.metadata.get("managedFields", ())
    )


class _OldRecord(msgspec.Struct):
    """Its release ran the handlers again, until they had led from each spec of the trail."""

    owner: str
    spec: str  # the one that the handlers last worked on
    trail: list[str]
    handled: str | None = None
    inherited: bool = False
    succeeded: dict[str, dict[str, Any]] = {}
    attempts: dict[str, Attempt] = {}
    stopped: bool = False  # by a failure


def _from_old(stored: Json, last: Json | None, ignored: Collection[FieldPath]) -> Record:
    old, packed = msgspec.convert(stored["record"], _OldRecord), stored.get("essences")
    essences = json.loads(zlib.decompress(base64.b64decode(packed))) if packed else {}
    essences |= {NO_SPEC: None, digest(last): last}

    def without_ignored(spec: str) -> str:
        return digest(essences[spec], ignored) if spec in essences else spec

    was_at_rest = old.stopped or old.trail == [old.spec]
    record = Record(old.owner, old.spec if was_at_rest else digest(last))
    record.lacks_evidence = old.inherited
    record.attempts = old.attempts
    if (handled := without_ignored(old.handled or NO_SPEC)) != digest(last, ignored):
        record.unhandled_since = handled
    if old.spec != digest(last):
        record.succeeded = {h: without_ignored(done["spec"]) for h, done in old.succeeded.items()}
    elif old.trail != [old.spec]:  # kopf sees nothing to do, so what was left stays undone.
        record.unhandled_since = NO_SPEC
    return record
