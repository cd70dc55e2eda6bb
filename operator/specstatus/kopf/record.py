"""Which handler did what on which spec: the part that kopf does not remember.

A cycle is one run of the handlers for one change. When it ends, kopf marks the present spec as
handled, even if a handler failed, or ran only on an earlier spec, or none matched.
"""

import hashlib
import json
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import msgspec

# Stands in for the digest of the spec before the first one.
NO_SPEC = "none"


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
