"""Kubernetes spec/status conventions for any kind.

These names are pure values and functions. `specstatus.controller` runs them against a cluster,
and `specstatus.sandbox` supplies one.
"""

from specstatus.conditions import State, ready, reconciling, stalled
from specstatus.resources import Condition, Json, Kind, Model, Object, Resource, Status
from specstatus.rollout import rollout_state
from specstatus.status import status_patch

__all__ = [
    "Condition",
    "Json",
    "Kind",
    "Model",
    "Object",
    "Resource",
    "State",
    "Status",
    "ready",
    "reconciling",
    "rollout_state",
    "stalled",
    "status_patch",
]
