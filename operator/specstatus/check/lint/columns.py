"""Whether the API server can fill a printer column.

The server's JSONPath is client-go's, which is narrower than the standard: a filter is one
comparison, and it has no bare words. So no JSONPath library can answer this.
"""

import re
from typing import NamedTuple

from specstatus.check.files.documents import Place
from specstatus.check.lint.schema import resolve

_NAME = r"(?:[^\s.,\[\]$@{}\\*]|\\.)+"
_STEP = re.compile(
    rf"""\.(?P<names>{_NAME}) | \.?\['(?P<quoted>{_NAME}(?:\.{_NAME})*)'\]
    | \.?\[(?:[-\d:]+|\*)\] | \.?\[\?\((?P<filter>.*?)\)\]""",
    re.VERBOSE,
)
_FIELD = r"""(?:\.(?:[\w/:-]|\\.)+|\['[^']+'\]|\[[-\d:*]+\])"""
_FILTER = re.compile(
    rf"""\ *(?:@(?P<field>{_FIELD}*)|(?P<bare>{_FIELD}+))\ *
    (?:(?:[=!]=|[<>]=?)\ *(?:
        (?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*') | (?P<number>[-+]?\d+(?:\.\d*)?)
        | (?P<boolean>true|false) | [@$]{_FIELD}*
    )\ *)?""",
    re.VERBOSE,
)
_WIDE = re.compile(r"\.[.*]|\.?\[[^\]]*,")  # Recursion, a wildcard or a union.
# The field types that go with a column or a constant of each type. A string column shows any.
_FITS = {
    "integer": ("integer", "number"),
    "number": ("integer", "number"),
    "boolean": ("boolean",),
    "date": ("string",),
}

_Steps = list[str | None]  # None steps into a list.


class ColumnProblem(NamedTuple):
    text: str
    is_certain: bool = True


def judge_column(root: Place, path: str, type: str) -> ColumnProblem | None:
    if not path.startswith("."):
        return ColumnProblem("but a path starts with a dot")
    parsed = _parse(root, path, [])
    if isinstance(parsed, ColumnProblem):
        return parsed
    field = resolve(root, parsed)
    if field == "pruned":
        return ColumnProblem("which the schema lacks")
    if not isinstance(field, Place):
        return ColumnProblem("in a free-form part", is_certain=False)
    if type in _FITS and (has := field["type"].value) not in (None, *_FITS[type]):
        return ColumnProblem(f"whose type is {has}, not {type}")
    return None


def _parse(root: Place, path: str, start: _Steps) -> _Steps | ColumnProblem:
    steps, position = list(start), 0
    while position < len(path.rstrip()):
        if not (match := _STEP.match(path, position)):
            if "[" in path[position : position + 2] and not _WIDE.match(path, position):
                return ColumnProblem("which the server cannot parse")
            return ColumnProblem("that lint cannot follow", is_certain=False)
        if names := match["names"] or match["quoted"]:  # Even in quotes, a dot parts two names.
            steps += [name.replace("\\", "") for name in re.findall(_NAME, names)]
        else:
            steps.append(None)
        if match["filter"] is not None and (problem := _judge_filter(root, match["filter"], steps)):
            return problem
        position = match.end()
    return steps


def _judge_filter(root: Place, text: str, item: _Steps) -> ColumnProblem | None:
    if not (match := _FILTER.fullmatch(text)):
        return ColumnProblem("whose filter the server cannot use")
    name = match["field"] or match["bare"] or ""
    steps = _parse(root, name, item)
    if isinstance(steps, ColumnProblem):
        return steps
    field = resolve(root, steps)
    if field == "pruned" and resolve(root, item) != "pruned":
        return ColumnProblem(f"whose filter names {name}, which the schema lacks")
    constant = next((type for type in ("string", "number", "boolean") if match[type]), None)
    has = field["type"].value if isinstance(field, Place) else None
    if constant and has not in (None, *_FITS.get(constant, ("string",))):
        return ColumnProblem(f"whose filter compares a {constant} with {name}, of the type {has}")
    return None
