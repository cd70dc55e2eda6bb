"""The columns of `kubectl get`."""

import re
from collections.abc import Mapping

from specstatus.errors import UsageError
from specstatus.resources import Json

_READY = '.status.conditions[?(@.type=="Ready")]'
_FIRST: list[Json] = [
    {"name": "Ready", "type": "string", "jsonPath": f"{_READY}.status"},
    {"name": "Reason", "type": "string", "jsonPath": f"{_READY}.reason"},
]
_LAST: list[Json] = [
    {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
    {"name": "Message", "type": "string", "jsonPath": f"{_READY}.message", "priority": 1},
]
_PATH = re.compile(r"(\.[\w-]+)+")


def printer_columns(columns: Mapping[str, str], root: Json) -> list[Json]:
    """Ours, and between them the author's. `root` is the schema in which their paths must lie."""
    # kubectl prints each title in capitals, and adds the name itself.
    taken = {"NAME", *(column["name"].upper() for column in (*_FIRST, *_LAST))}
    own = []
    for title, path in columns.items():
        if not (isinstance(title, str) and title.strip() and title.isprintable()):
            raise UsageError(f"{title!r} is no title for a column. Use a word, such as 'Size'.")
        if title.upper() in taken:
            raise UsageError(f"There is already a column {title}. Give yours another title.")
        taken.add(title.upper())
        own.append({"name": title, "type": _type(_field(title, path, root)), "jsonPath": path})
    return [*_FIRST, *own, *_LAST]


def _field(title: str, path: str, root: Json) -> Json:
    if not (isinstance(path, str) and _PATH.fullmatch(path)):
        raise UsageError(
            f"The column {title} needs a path of field names, such as '.status.lastRun';"
            f" not {path!r}."
        )
    schema, reached = root, ""
    for name in path.split(".")[1:]:
        fields = schema.get("properties", {})
        if name in fields:
            schema = fields[name]
        elif "additionalProperties" in schema:
            schema = schema["additionalProperties"]
        elif schema.get("x-kubernetes-preserve-unknown-fields"):
            return {}
        else:
            has = f"only {', '.join(sorted(fields))}" if fields else "no fields"
            raise UsageError(
                f"The column {title} reads {path}, but {reached or 'the model'} has {has}."
            )
        reached += f".{name}"
    return schema


def _type(field: Json) -> str:
    if field.get("format") == "date-time":
        return "date"
    type = field.get("type")
    # A string column shows any value, also a list or a map.
    return type if type in ("integer", "number", "boolean") else "string"
