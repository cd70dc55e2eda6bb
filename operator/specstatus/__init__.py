"""Kubernetes spec/status conventions for any kind.

These names are pure values and functions. `specstatus.controller` runs them against a cluster,
and `specstatus.sandbox` supplies one.
"""

from specstatus.conditions import State, ready, reconciling, stalled
from specstatus.resources import Condition, Json, Kind, Model, Object, Resource, Status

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
    "stalled",
]
