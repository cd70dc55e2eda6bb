"""What the author of an operator declares, checked and put into one form."""

import re
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from specstatus.conditions import OWN_TYPES, State
from specstatus.errors import UsageError
from specstatus.resources import Json, Kind, Object, Resource

_CONDITION_TYPE = re.compile(r"([a-z0-9][-a-z0-9.]*/)?[A-Za-z0-9]([-\w.]*[A-Za-z0-9])?", re.ASCII)
_SHORT_NAME = re.compile(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?")


@dataclass(frozen=True)
class Definition:
    name: str
    kind: Kind
    model: type[Resource]
    reconcile: Callable[[Any, Any], Awaitable[None]]
    finalize: Callable[[Any, Any], Awaitable[State | None]] | None
    owns: Mapping[type[Object], Kind]
    reads: Mapping[type[Object], Kind]
    conditions: Sequence[str]
    resync: float | None
    timeout: float | None
    scale: bool = False
    columns: Mapping[str, str] = field(default_factory=dict)
    short_names: Sequence[str] = ()
    optional: Sequence[Kind] = ()
    permissions: Sequence[Json] = ()

    def __post_init__(self) -> None:
        if isinstance(self.conditions, str):
            raise UsageError(f"conditions takes a list: conditions=[{self.conditions!r}].")
        for type in self.conditions:
            if type in OWN_TYPES:
                raise UsageError(f"{type} is always written. Leave it out of conditions.")
            if not _CONDITION_TYPE.fullmatch(type):
                raise UsageError(f"{type!r} is no condition type. Use one CamelCase word.")
        for name, seconds in (("resync", self.resync), ("timeout", self.timeout)):
            if seconds is not None and not (isinstance(seconds, int | float) and seconds > 0):
                raise UsageError(
                    f"{name} is a number of seconds above 0, or None; not {seconds!r}."
                )
        for child in self.owns.values():
            if self.kind.namespaced and not child.namespaced:
                raise UsageError(
                    f"{self.kind.name} is namespaced, so it cannot own {child.name},"
                    " which is cluster-scoped."
                )
        for kind in self.optional:
            if kind.qualified not in (used.qualified for used in self.used_kinds):
                raise UsageError(f"{kind.name} is optional, but it is in neither owns nor reads.")
        self._check_permissions()
        self._check_crd_arguments()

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
            if not (isinstance(name, str) and _SHORT_NAME.fullmatch(name)):
                raise UsageError(
                    f"{name!r} is no short name. Use up to 63 small letters, digits and dashes."
                    " Start with a letter, and do not end with a dash."
                )

    @property
    def used_kinds(self) -> list[Kind]:
        return [*self.owns.values(), *self.reads.values()]

    def is_optional(self, kind: Kind) -> bool:
        return any(optional.qualified == kind.qualified for optional in self.optional)

    @property
    def finalizer(self) -> str:
        return f"{self.kind.group}/{self.name}"


def _is_rule(rule: Any) -> bool:
    if not isinstance(rule, dict) or not all(isinstance(v, list | tuple) for v in rule.values()):
        return False
    keys = rule.keys() - {"resourceNames"}
    return keys in ({"apiGroups", "resources", "verbs"}, {"nonResourceURLs", "verbs"})


def kind_of(model: type[Object]) -> Kind:
    kind = getattr(model, "KIND", None)
    if not (isinstance(kind, Kind) and isinstance(model, type) and issubclass(model, Object)):
        name = getattr(model, "__name__", model)
        raise UsageError(f"{name} must be a subclass of Object that sets KIND = Kind(...).")
    return kind


def kinds_of(models: Iterable[type[Object]], argument: str) -> dict[type[Object], Kind]:
    if not isinstance(models, Iterable):
        raise UsageError(f"{argument} takes a list of models.")
    kinds = {model: kind_of(model) for model in models}
    names = [kind.qualified for kind in kinds.values()]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise UsageError(f"{argument} has two models for {repeated[0]}. Keep one.")
    return kinds
