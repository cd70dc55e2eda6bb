"""Where an object's record is kept, and how those of earlier releases are read."""

import base64
import json
import shlex
import zlib
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import kopf
import msgspec

from specstatus import Json
from specstatus.kopf.record import NO_SPEC, Attempt, Record, digest

_KEY = kopf.HandlerId("specstatus-record")


class RecordStorage:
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
