"""Who wrote each part of an object's status: this helper, the operator, or a stranger.

managedFields alone cannot tell. An operator that adds a condition sends ours back with it. And
unless the CRD makes the list a map, the last writer of the list becomes the manager of all of it.
So we also recognise our own values.
"""

import json
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from typing import Any

from specstatus import Json, State
from specstatus.conditions import OWN_TYPES
from specstatus.kopf.options import Options
from specstatus.kopf.reasons import Reason

# The server takes the name of a field manager from the client's User-Agent.
OUR_MANAGER = "specstatus-kopf"
_OPERATOR_MANAGERS = {
    "kopf",
    "OpenAPI-Generator",  # kubernetes and kubernetes_asyncio
    "pykube-ng",
    "kr8s",
    "python-httpx",  # lightkube, which sends the User-Agent of its HTTP library
    "python-httpx2",
}
_VALUE_KEYS = ("status", "reason", "message")
# The CRD's default for observedGeneration.
NOTHING_OBSERVED = -1

Author = Enum("Author", ["HELPER", "OPERATOR", "STRANGER"])


class Written:
    """What we have lately written to one object. The operator may send an old copy of it back."""

    def __init__(self) -> None:
        self.observed_generation = NOTHING_OBSERVED
        self.fingerprints: deque[int] = deque(maxlen=32)

    def remember(self, conditions: Iterable[Json]) -> None:
        self.fingerprints.extend(set(map(_fingerprint, conditions)).difference(self.fingerprints))


class Authors:
    """Of one version of an object."""

    def __init__(self, body: Mapping[str, Any], written: Written, options: Options) -> None:
        self.written, self._options, self._single = written, options, options.single_type
        self.status, self.conditions = status_of(body), conditions_of(body)
        self._managed_fields = body["metadata"].get("managedFields") or ()
        self._singles = [c for c in self.conditions if c.get("type") == self._single]

    def of_observed_generation(self) -> Author:
        value = self.status.get("observedGeneration", NOTHING_OBSERVED)
        managers = {manager for manager, _ in self._managed("observedGeneration")}
        if value == NOTHING_OBSERVED or managers == {OUR_MANAGER}:
            return Author.HELPER
        if not managers & _OPERATOR_MANAGERS:
            return Author.STRANGER
        is_old_copy = isinstance(value, int) and value < self.written.observed_generation
        return Author.HELPER if is_old_copy else Author.OPERATOR

    def may_write_observed_generation(self) -> bool:
        is_theirs = self.of_observed_generation() is Author.OPERATOR
        return self._options.observed_generation and not is_theirs

    def conditions_by(self, author: Author) -> list[Json]:
        """Only those of a type that we would write."""
        types = (*OWN_TYPES, self._single)
        return [c for c in self.conditions if c.get("type") in types and self._of(c) is author]

    def recognises(self, condition: Json) -> bool:
        if condition.get("type") not in (*OWN_TYPES, self._single):
            return False
        return _fingerprint(condition) in self.written.fingerprints or _has_our_reason(condition)

    def may_be_our_write(self, condition: Json) -> bool:
        """False if the server has recorded that only others have set it."""
        managers, of_whole_list = self._managers_of(condition)
        return of_whole_list or not managers or OUR_MANAGER in managers

    def operator_writes_conditions(self) -> bool:
        return any(manager in _OPERATOR_MANAGERS for manager, _ in self._managed("conditions"))

    def recall_after_restart(self) -> None:
        """A verdict chooses its own reasons, so only other signs are left to know them by."""
        if self._options.verdict and self._singles:
            self.written.remember(c for c in self._singles if "observedGeneration" in c)
        elif self._options.verdict and not self._options.condition and self._has_reported():
            # We wrote this observedGeneration and no single condition, so Ready was ours then.
            ours = self.status["observedGeneration"]
            self.written.remember(c for c in self.conditions if c.get("observedGeneration") == ours)
        # The operator may send them back without their generation.
        self.written.remember(self.conditions_by(Author.HELPER))

    def recall_same_answer(self, state: State) -> None:
        """After a restart, a condition that says just what we would say now is ours."""
        if self.written.fingerprints or self._options.condition:
            return
        # A verdict may only repeat the operator's own Ready, so it needs a second sign.
        is_sure = not self._options.verdict or self._has_reported()
        self.written.remember(
            condition
            for condition in self.conditions
            if (condition.get("reason"), condition.get("message")) == (state.reason, state.message)
            if is_sure or "observedGeneration" in condition
        )

    def _has_reported(self) -> bool:
        is_set = self.status.get("observedGeneration", NOTHING_OBSERVED) != NOTHING_OBSERVED
        return is_set and self.of_observed_generation() is Author.HELPER

    def _of(self, condition: Json) -> Author:
        if self.recognises(condition):
            return Author.HELPER
        managers, of_whole_list = self._managers_of(condition)
        if managers & _OPERATOR_MANAGERS:
            return Author.OPERATOR
        if of_whole_list and self._singles and condition not in self._singles:
            # We now write only our single condition. Later writers only copied this one.
            return Author.OPERATOR
        if managers != {OUR_MANAGER}:
            return Author.STRANGER
        # A writer that only removes keys from our condition becomes the manager of nothing.
        return Author.HELPER if "reason" in condition else Author.OPERATOR

    def _managers_of(self, condition: Json) -> tuple[set[str], bool]:
        """The managers of what it says, and whether the server tracks only the whole list."""
        managed = list(self._managed("conditions"))
        if not any(items for _, items in managed):
            return {manager for manager, _ in managed}, bool(managed)
        return {
            manager
            for manager, items in managed
            for key, fields in items.items()
            if key.startswith("k:") and json.loads(key[2:]).items() <= condition.items()
            if any(f"f:{name}" in fields for name in _VALUE_KEYS)
        }, False

    def _managed(self, name: str) -> Iterator[tuple[str, Json]]:
        for entry in self._managed_fields:
            of_status = entry.get("fieldsV1", {}).get("f:status", {})
            if f"f:{name}" in of_status:
                yield entry.get("manager"), of_status[f"f:{name}"]


def status_of(body: Mapping[str, Any]) -> Json:
    status = body.get("status")
    return status if isinstance(status, dict) else {}


def conditions_of(body: Mapping[str, Any]) -> list[Json]:
    listed = status_of(body).get("conditions")
    return [c for c in listed if isinstance(c, dict)] if isinstance(listed, list) else []


def _fingerprint(condition: Json) -> int:
    return hash(tuple(str(condition.get(key)) for key in ("type", *_VALUE_KEYS)))


def _has_our_reason(condition: Json) -> bool:
    """By this we know our conditions after a restart. Many operators say Deleting too."""
    # An operator may choose one of these reasons for its own Ready, but seldom gives a generation.
    if condition["type"] in OWN_TYPES and "observedGeneration" not in condition:
        return False
    return any(
        condition.get("status")
        in (str(reason.value.type in ("Ready", condition["type"])), "Unknown")
        for reason in Reason
        if reason is not Reason.DELETING and condition.get("reason") == reason.value.reason
    )
