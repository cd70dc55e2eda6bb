"""What the author of an operator declares. `Controller` extends it, and explains each field."""

import re
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from specstatus.conditions import OWN_TYPES, State
from specstatus.errors import UsageError
from specstatus.names import DNS_LABEL, LABEL_VALUE, is_condition_type
from specstatus.resources import Json, Kind, Object, Resource


@dataclass(frozen=True, kw_only=True)
class Definition:
    name: str
    model: type[Resource]
    reconcile: Callable[[Any, Any], Awaitable[None]]
    owns: Sequence[type[Object]] = ()
    reads: Sequence[type[Object]] = ()
    conditions: Sequence[str] = ()
    finalize: Callable[[Any, Any], Awaitable[State | None]] | None = None
    resync: float | None = None
    timeout: float | None = None
    scale: bool = False
    columns: Mapping[str, str] = field(default_factory=dict, hash=False)
    short_names: Sequence[str] = ()
    optional: Sequence[type[Object]] = ()
    permissions: Sequence[Json] = ()

    @cached_property
    def kind(self) -> Kind:
        return _kind_of(self.model)

    @cached_property
    def owned_kinds(self) -> dict[type[Object], Kind]:
        return _kinds_of(self.owns, "owns")

    @cached_property
    def read_kinds(self) -> dict[type[Object], Kind]:
        return _kinds_of(self.reads, "reads")

    @property
    def used_kinds(self) -> list[Kind]:
        return [*self.owned_kinds.values(), *self.read_kinds.values()]

    @property
    def finalizer(self) -> str:
        return f"{self.kind.group}/{self.name}"

    def is_optional(self, kind: Kind) -> bool:
        return any(model.KIND.qualified == kind.qualified for model in self.optional)

    def check(self) -> None:
        """Not on construction, so that a program can end with one line and no traceback."""
        if not (isinstance(self.name, str) and re.fullmatch(LABEL_VALUE, self.name)):
            raise UsageError(
                f"{self.name!r} is no name for a controller."
                " Use at most 63 small letters, digits and dashes."
            )
        model: Any = self.model
        if not (isinstance(model, type) and issubclass(model, Resource)):
            raise UsageError("model must be a subclass of Resource.")
        for name, seconds in (("resync", self.resync), ("timeout", self.timeout)):
            if seconds is not None and not (isinstance(seconds, int | float) and seconds > 0):
                raise UsageError(
                    f"{name} is a number of seconds above 0, or None; not {seconds!r}."
                )
        self._check_kinds()
        self._check_conditions()
        self._check_permissions()
        self._check_crd_arguments()

    def _check_conditions(self) -> None:
        if isinstance(self.conditions, str):
            raise UsageError(f"conditions takes a list: conditions=[{self.conditions!r}].")
        for type in self.conditions:
            if type in OWN_TYPES:
                raise UsageError(f"{type} is always written. Leave it out of conditions.")
            if not (isinstance(type, str) and is_condition_type(type)):
                raise UsageError(f"{type!r} is no condition type. Use one CamelCase word.")

    def _check_kinds(self) -> None:
        parent, used = self.kind, {kind.qualified for kind in self.used_kinds}
        for child in self.owned_kinds.values():
            if parent.namespaced and not child.namespaced:
                raise UsageError(
                    f"{parent.name} is namespaced, so it cannot own {child.name},"
                    " which is cluster-scoped."
                )
        for kind in _kinds_of(self.optional, "optional").values():
            if kind.qualified not in used:
                raise UsageError(f"{kind.name} is optional, but it is in neither owns nor reads.")

    def _check_permissions(self) -> None:
        rules: Any = self.permissions
        if not isinstance(rules, list | tuple) or not all(map(_is_rule, rules)):
            raise UsageError(
                "permissions takes a list of RBAC rules, each a dict of lists, such as"
                " {'apiGroups': [''], 'resources': ['pods'], 'verbs': ['get']}."
            )

    def _check_crd_arguments(self) -> None:
        """What depends on the model's schema is checked when the CRD is made."""
        if not isinstance(self.scale, bool):
            raise UsageError(f"scale is True or False; not {self.scale!r}.")
        if not isinstance(self.columns, Mapping):
            raise UsageError("columns maps titles to paths: columns={'Size': '.spec.size'}.")
        if isinstance(self.short_names, str) or not isinstance(self.short_names, Sequence):
            raise UsageError(f"short_names takes a list, such as ['db']; not {self.short_names!r}.")
        for name in self.short_names:
            if not (isinstance(name, str) and re.fullmatch(f"(?=[a-z]){DNS_LABEL}", name)):
                raise UsageError(
                    f"{name!r} is no short name. Use up to 63 small letters, digits and dashes."
                    " Start with a letter, and do not end with a dash."
                )


def _is_rule(rule: Any) -> bool:
    if not isinstance(rule, dict) or not all(isinstance(v, list | tuple) for v in rule.values()):
        return False
    keys = rule.keys() - {"resourceNames"}
    return keys in ({"apiGroups", "resources", "verbs"}, {"nonResourceURLs", "verbs"})


def _kind_of(model: type[Object]) -> Kind:
    kind = getattr(model, "KIND", None)
    if not (isinstance(kind, Kind) and isinstance(model, type) and issubclass(model, Object)):
        name = getattr(model, "__name__", model)
        raise UsageError(f"{name} must be a subclass of Object that sets KIND = Kind(...).")
    return kind


def _kinds_of(models: Iterable[type[Object]], argument: str) -> dict[type[Object], Kind]:
    if not isinstance(models, Iterable):
        raise UsageError(f"{argument} takes a list of models.")
    kinds = {model: _kind_of(model) for model in models}
    names = [kind.qualified for kind in kinds.values()]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise UsageError(f"{argument} has two models for {repeated[0]}. Keep one.")
    return kinds
