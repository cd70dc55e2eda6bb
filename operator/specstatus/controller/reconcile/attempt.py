"""One reconcile of one object: what it works with, and what it asks for afterwards."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from specstatus.conditions import State
from specstatus.controller.reconcile.memory import Memory
from specstatus.controller.settings import Timing
from specstatus.resources import Resource

if TYPE_CHECKING:
    from specstatus.controller.kube.api import Api
    from specstatus.controller.kube.events import Events
    from specstatus.controller.reconcile.children import Child
    from specstatus.controller.watch.store import Store


class Superseded(Exception):
    """What this attempt read is out of date. That is no fault: the next one starts at once."""


@dataclass(frozen=True)
class Services:
    name: str
    api: Api
    parents: Store[Resource]
    children: Store[Child[Any]]
    events: Events
    mirrored_labels: frozenset[str]
    timing: Timing


@dataclass(slots=True)
class Attempt:
    services: Services
    resource: Resource
    memory: Memory
    # The newest versions that this attempt has taken into account.
    parent_version: int
    child_version: int
    state: State | None = None
    retry_within: float | None = None
    faulted: bool = False
    problem: str | None = None  # For /readyz.

    def retry(self, within: float) -> None:
        self.retry_within = min(within, self.retry_within or within)

    def event(self, reason: str, message: str, *, warning: bool = False) -> None:
        self.services.events.post(self.resource.metadata, reason, message, warning=warning)
