"""Label selectors, as kubectl's -l takes them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from specstatus.names import DNS_NAME, LABEL_VALUE

_KEY = rf"(?:(?=[^/]{{1,253}}/){DNS_NAME}/)?{LABEL_VALUE}"
_VALUE = rf" *(?:{LABEL_VALUE} *)?"
# Each gives the key, the operator and the values.
_FORMS = [
    re.compile(rf"(?P<operator>!?) *(?P<key>{_KEY})(?P<values>)"),
    re.compile(rf"(?P<key>{_KEY}) *(?P<operator>==?|!=)(?P<values>{_VALUE})"),
    re.compile(rf"(?P<key>{_KEY}) *(?P<operator>[<>]) *(?P<values>[0-9]{{1,18}})"),
    re.compile(rf"(?P<key>{_KEY}) +(?P<operator>in|notin) *\((?P<values>{_VALUE}(?:,{_VALUE})*)\)"),
]
_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^(]*\))")


class _Requirement(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...]

    def is_met_by(self, value: str | None) -> bool:
        match self.operator:
            case "":
                return value is not None
            case "!":
                return value is None
            case "!=" | "notin":
                return value not in self.values
            case "<" | ">":
                if not value or not value.isdecimal() or int(value) >= 2**63:
                    return False
                number, bound = int(value), int(self.values[0])
                return number < bound if self.operator == "<" else number > bound
        return value in self.values


@dataclass(frozen=True)
class Selector:
    text: str = ""
    requirements: tuple[_Requirement, ...] = ()

    @staticmethod
    @lru_cache(maxsize=1024)
    def parse(text: str) -> "Selector":
        if not text.strip():
            return Selector()
        return Selector(text, tuple(map(_requirement, _COMMA_OUTSIDE_BRACKETS.split(text))))

    @property
    def keys(self) -> frozenset[str]:
        return frozenset(requirement.key for requirement in self.requirements)

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(each.is_met_by(labels.get(each.key)) for each in self.requirements)


def _requirement(text: str) -> _Requirement:
    for form in _FORMS:
        if match := form.fullmatch(text.strip(" ")):
            values = tuple(value.strip(" ") for value in match["values"].split(","))
            return _Requirement(match["key"], match["operator"], values)
    raise ValueError(
        f"{text!r} is not a label requirement."
        " Write key=value, key!=value, 'key in (a,b)', key or '!key'."
    )
