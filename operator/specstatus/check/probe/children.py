"""What the probe's object owns: its workloads, which are watched, and a look at all the rest."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from specstatus.check.probe.target import Target
from specstatus.check.rules.fields import dig, generation
from specstatus.check.rules.workloads import pod_counts, unfinished_rollout
from specstatus.check.server import discover, follow, list_objects
from specstatus.client import Client
from specstatus.errors import ApiError
from specstatus.resources import Json, Kind

_JOB = Kind("batch/v1", "Job", "jobs")  # Shown and not judged: Ready need not wait for one.
_WORKLOADS = [
    Kind("apps/v1", name, f"{name.lower()}s") for name in ("Deployment", "StatefulSet", "DaemonSet")
]


@dataclass(frozen=True)
class ChildEvent:
    """One watch event of a child."""

    kind: Kind
    body: Json
    at: float
    is_gone: bool

    @property
    def name(self) -> str:
        return f"{self.kind.name}/{self.body['metadata']['name']}"

    @property
    def uid(self) -> str:
        return str(self.body["metadata"]["uid"])

    @property
    def is_judged(self) -> bool:
        return self.kind != _JOB

    @property
    def waits_for(self) -> str | None:
        if self.is_gone or not self.is_judged:
            return None
        return unfinished_rollout(self.kind.name, self.body)

    @property
    def pods(self) -> dict[str, int]:
        if self.is_judged:
            return pod_counts(self.kind.name, self.body)
        return {
            key: dig(self.body, "status", key) or 0 for key in ("active", "succeeded", "failed")
        }


class Children:
    """Watches inside a `with`, which must begin before the owner is created."""

    def __init__(self, api: Client, target: Target) -> None:
        self.events: list[ChildEvent] = []
        self.hidden: list[str] = []  # The workloads that we may not watch.
        self._api = api
        self._target = target
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        for kind in (*_WORKLOADS, _JOB):
            try:
                listed = self._api.get(kind.path(self._target.namespace), limit=1)
            except ApiError:
                self._hide(kind)
            else:
                since = listed["metadata"]["resourceVersion"]
                threading.Thread(target=self._watch, args=[kind, since], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._closed.set()

    def unfinished(self) -> list[tuple[ChildEvent, float]]:
        """Each workload that has not rolled out, and since when."""
        found: dict[str, tuple[ChildEvent, float]] = {}
        for child in list(self.events):
            _, since = found.pop(child.uid, (None, child.at))
            if child.waits_for:
                found[child.uid] = child, since
        return list(found.values())

    def read_again(self, child: ChildEvent) -> ChildEvent:
        metadata = child.body["metadata"]
        body = self._api.find(child.kind.path(metadata["namespace"], metadata["name"]))
        return ChildEvent(child.kind, body or child.body, time.monotonic(), body is None)

    def inventory(self) -> dict[str, object]:
        """Every child of any kind that we may list, with a value that changes when it is edited."""
        namespace = self._target.namespace
        found: dict[str, object] = {}
        for served in discover(self._api)[0]:
            is_ownable = served.namespaced or not namespace
            if is_ownable and served.can_be_watched and served.kind.name != "Event":
                with suppress(ApiError):
                    found |= {
                        body["metadata"]["uid"]: generation(body)
                        or body["metadata"]["resourceVersion"]
                        for body in list_objects(self._api, served.kind.path(namespace))
                        if self._is_owned(body)
                    }
        return found

    def _is_owned(self, body: Json) -> bool:
        # By name, which is random, because the uid is not known until the owner exists.
        owners = dig(body, "metadata", "ownerReferences") or ()
        ours = self._target.kind.name, self._target.name
        return any((owner["kind"], owner["name"]) == ours for owner in owners)

    def _watch(self, kind: Kind, since: str) -> None:
        path = kind.path(self._target.namespace)
        try:
            for type, body in follow(self._api, path, since, self._closed):
                if self._is_owned(body) and not self._closed.is_set():
                    is_gone = type == "DELETED" or "deletionTimestamp" in body["metadata"]
                    self.events.append(ChildEvent(kind, body, time.monotonic(), is_gone))
        except ApiError:
            self._hide(kind)

    def _hide(self, kind: Kind) -> None:
        if kind != _JOB:
            self.hidden.append(kind.plural)
