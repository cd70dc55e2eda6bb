"""How an object says that it is ready: by a condition, or by a field."""

import json
import re
from dataclasses import dataclass

import jsonpath

from specstatus.check.rules.fields import (
    conditions,
    described_generation,
    dig,
    generation,
    holds,
    observed_generation,
    wait_accepts,
)
from specstatus.resources import Json

_EXAMPLE = "as in 'jsonpath={.status.phase}=Running'"
_SINGLE_EQUALS = re.compile(r"(?<![=!<>])=(?!=)")
_NAME_OR_BRACKETS = re.compile(r"\[[^\]]*\]|\.((?:[^.\[\]\\*]|\\.)+)")


@dataclass(frozen=True)
class ByCondition:
    name: str

    def is_present(self, body: Json) -> bool:
        return self.name in conditions(body)

    def holds(self, body: Json) -> bool:
        return holds(body, self.name)

    def generation(self, body: Json) -> int | None:
        """The generation that it is about, if the object says."""
        return described_generation(body, self.name)

    def wait_returns(self, body: Json) -> bool:
        return wait_accepts(body, self.name)

    def shown(self, body: Json) -> str:
        condition = conditions(body).get(self.name, {})
        reason = f" ({condition['reason']})" if condition.get("reason") else ""
        return f"{self.name} is {condition.get('status', 'absent')}{reason}"


@dataclass(frozen=True)
class ByField:
    field: str
    value: str | None  # None: any value will do.
    query: jsonpath.JSONPath | jsonpath.CompoundJSONPath

    @property
    def name(self) -> str:
        return self.field if self.value is None else f"{self.field}={self.value}"

    def is_present(self, body: Json) -> bool:
        return bool(self._values(body))

    def holds(self, body: Json) -> bool:
        return self.is_present(body) if self.value is None else self._values(body) == [self.value]

    def generation(self, body: Json) -> int | None:
        return observed_generation(body.get("status"))

    def wait_returns(self, body: Json) -> bool:
        """For a field kubectl checks no generation, but its user can wait for that one first."""
        observed = self.generation(body)
        return self.holds(body) and (observed is None or observed >= generation(body))

    def shown(self, body: Json) -> str:
        return f"{self.field} is {', '.join(self._values(body)) or 'absent'}"

    def _values(self, body: Json) -> list[str]:
        found = self.query.findall(body)
        return [value if isinstance(value, str) else json.dumps(value) for value in found]


Readiness = ByCondition | ByField


def parse_readiness(text: str) -> Readiness:
    """A condition's type, or what `kubectl wait --for` takes. Raises ValueError."""
    if not text.startswith("jsonpath="):
        type = text.removeprefix("condition=")
        if not type or "=" in type or type.startswith(("{", ".")):
            raise ValueError(f"Give a condition's type, or a field {_EXAMPLE}.")
        return ByCondition(type)
    path, *values = (p.strip("'\"") for p in _SINGLE_EQUALS.split(text.removeprefix("jsonpath=")))
    path = path[1:-1] if path.startswith("{") and path.endswith("}") else path
    if not path.strip(".") or {"{", "}"} & set(path) or len(values) > 1 or values == [""]:
        raise ValueError(f"Give one path and at most one value, {_EXAMPLE}.")
    path = path if path.startswith(".") else f".{path}"
    try:
        query = jsonpath.compile(f"${_NAME_OR_BRACKETS.sub(_in_brackets, path)}")
    except jsonpath.JSONPathError as error:
        raise ValueError(f"{path} is not a JSONPath: {error.args[0]}.") from error
    return ByField(path, values[0] if values else None, query)


def _in_brackets(step: re.Match[str]) -> str:
    """kubectl takes any character in a name, and a dot after a backslash. The standard does not."""
    if step[1] is None:
        return step[0].replace("\\.", ".")
    return json.dumps([step[1].replace("\\", "")])


def turns_ready(ready: Readiness, before: Json, body: Json) -> bool:
    """A status that names no generation describes the one at which it became ready."""
    return ready.generation(body) is None and ready.holds(body) and not ready.holds(before)


def claims(ready: Readiness, body: Json, number: int) -> bool:
    """Whether kubectl or kstatus would take this status for the success of that generation."""
    is_busy = holds(body, "Reconciling") or holds(body, "Stalled")
    for_kstatus = not is_busy and dig(body, "status", "observedGeneration") == number
    return ready.holds(body) and (ready.generation(body) == number or for_kstatus)
