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

# Stands in for the digest of the spec before the first one.
NO_SPEC = "none"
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
    inherited: bool = False  # kopf handled it before there was a record
    unhandled_since: str | None = None  # the spec before the changes that no handler succeeded on
    succeeded: dict[str, str] = {}  # each handler that kopf counts as finished, with its spec
    missed: list[str] = []  # the handlers that finished on an earlier spec
    attempts: dict[str, Attempt] = {}  # by handler

    def note_success(self, handler: str, cause: str, spec: str, declared: Collection[str]) -> None:
        earlier = self.attempts.pop(handler, None)
        kept = [other for other in declared if not is_within(handler, other)]
        for other in list(self.attempts):
            if is_within(other, handler) and not any(is_within(other, each) for each in kept):
                del self.attempts[other]  # Its parent has succeeded without it.
        self.succeeded[handler] = spec
        if cause == "spec":
            self.missed = []
        if cause == "spec" or (earlier and earlier.cause == "spec"):
            self.unhandled_since, self.inherited = None, False

    def note_attempt(self, handler: str, attempt: Attempt) -> None:
        earlier = self.attempts.get(handler)
        if attempt.cause != "delete" and earlier and earlier.cause == "spec":
            attempt = msgspec.structs.replace(attempt, cause="spec")  # That work is still undone.
        self.attempts[handler] = attempt
        self.succeeded.pop(handler, None)

    def end_cycle(self, old: str, new: str, had_handlers: bool) -> None:
        if self.unhandled_since is None and new not in self.succeeded.values():
            self.unhandled_since = old
        if self.unhandled_since == new:
            self.unhandled_since = None
        if had_handlers:  # Only then does kopf forget which of them have finished.
            self.missed, self.succeeded = self.missed_by(new), {}

    def missed_by(self, spec: str) -> list[str]:
        """The handlers that have not seen this spec, if no more of them are going to run."""
        earlier = (handler for handler, seen in self.succeeded.items() if seen != spec)
        return sorted({*self.missed, *earlier})


def is_within(handler: str, parent: str) -> bool:
    """Whether it is that handler, or a subhandler of it at any depth."""
    return f"{handler}/".startswith(f"{parent}/")


def registered_for(name: str, handlers: list[Any]) -> Any:
    """A subhandler's name starts with its parent's. A field handler's ends with its field."""
    parents = (handler for handler in handlers if is_within(name, handler.id))
    return max(parents, key=lambda handler: len(handler.id), default=None)


def digest(essence: Mapping[str, Any] | None, ignored: Collection[str] = ()) -> str:
    """A hash of the part of kopf's essence whose changes raise metadata.generation."""
    if essence is None and not ignored:
        return NO_SPEC
    spec = {k: v for k, v in (essence or {}).items() if k not in ("metadata", "status")}
    leaves = _leaves(spec, (), [tuple(field.split(".")) for field in ignored])
    return hashlib.sha256(json.dumps(sorted(leaves)).encode()).hexdigest()[:16]


def _leaves(
    value: object, path: tuple[str, ...], ignored: list[tuple[str, ...]]
) -> Iterator[tuple[tuple[str, ...], str]]:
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

    def read(self, body: kopf.Body, last: Json | None, ignored: Collection[str]) -> Record:
        """`last` is the essence that kopf has marked as handled."""
        owner, record = f"{body.metadata.namespace or ''}/{body.metadata.name}", None
        # It is absent, or was edited by hand. The handlers must go on without it.
        with suppress(LookupError, TypeError, ValueError, zlib.error):
            stored = json.loads(self._home.fetch(key=_KEY, body=body)["message"])
            is_old = "record" in stored
            record = _from_old(stored, last, ignored) if is_old else msgspec.convert(stored, Record)
        if record and record.owner != owner:
            return Record(owner, digest(last), unhandled_since=NO_SPEC)
        if record and record.last_handled == digest(last):
            return record
        return Record(owner, digest(last), inherited=last is not None)

    def write(self, record: Record, body: kopf.Body, patch: kopf.Patch) -> None:
        text = msgspec.json.encode(record).decode()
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


def _from_old(stored: Json, last: Json | None, ignored: Collection[str]) -> Record:
    old, packed = msgspec.convert(stored["record"], _OldRecord), stored.get("essences")
    essences = json.loads(zlib.decompress(base64.b64decode(packed))) if packed else {}
    essences |= {NO_SPEC: None, digest(last): last}

    def without_ignored(spec: str) -> str:
        return digest(essences[spec], ignored) if spec in essences else spec

    was_at_rest = old.stopped or old.trail == [old.spec]
    record = Record(old.owner, old.spec if was_at_rest else digest(last), old.inherited)
    record.attempts = old.attempts
    if (handled := without_ignored(old.handled or NO_SPEC)) != digest(last, ignored):
        record.unhandled_since = handled
    if old.spec != digest(last):
        record.succeeded = {h: without_ignored(done["spec"]) for h, done in old.succeeded.items()}
    elif old.trail != [old.spec]:  # kopf sees nothing to do, so what was left stays undone.
        record.unhandled_since = NO_SPEC
    return record
