"""Places in a manifest, and where a path leads in an OpenAPI schema."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from io import BytesIO
from typing import Any, Literal

from specstatus.check.files.documents import Mapping, read_documents
from specstatus.check.rules.reading import as_list

# The fields that every object has, whatever its schema says.
(_HEADER,) = read_documents(
    BytesIO(b"""
    apiVersion: &string {type: string}
    kind: *string
    metadata:
      type: object
      properties:
        {name: *string, generateName: *string, namespace: *string, uid: *string,
         resourceVersion: *string, creationTimestamp: *string, deletionTimestamp: *string,
         generation: &integer {type: integer}, deletionGracePeriodSeconds: *integer,
         labels: &map {type: object, additionalProperties: *string}, annotations: *map,
         finalizers: {type: array, items: *string}, managedFields: &list {type: array,
         items: {x-kubernetes-preserve-unknown-fields: true}}, ownerReferences: *list}
    """)
)
# .name, ['name'], or an index, a slice or a filter
_STEP = re.compile(r"""\.((?:[\w/$@:-]|\\.)+)|\.?\['([^'.]+)'\]|\.?\[(?:[-\d:*]+|\?\([^()]*\))\]""")


@dataclass(frozen=True)
class Place:
    """A value in a manifest. A missing one is None, at the line of its nearest parent."""

    value: Any
    line: int

    def __getitem__(self, key: str) -> "Place":
        if key in self:
            return Place(self.value[key], self.value.lines[key])
        return Place(None, self.line)

    def __contains__(self, key: str) -> bool:
        return isinstance(self.value, Mapping) and key in self.value

    def __bool__(self) -> bool:
        return self.value is not None  # Here {} counts: it is what turns a subresource on.

    def names(self) -> list[str]:
        return list(self.value) if isinstance(self.value, Mapping) else []

    def entries(self) -> list["Place"]:
        """The mappings in a list."""
        mappings = (item for item in as_list(self.value) if isinstance(item, Mapping))
        return [Place(item, min(item.lines.values(), default=self.line)) for item in mappings]


def requires(schema: Place, name: str) -> bool:
    return name in as_list(schema["required"].value)


def is_free_form(schema: Place) -> bool:
    return schema["x-kubernetes-preserve-unknown-fields"].value is True


def resolve(root: Place, steps: Iterable[str | None]) -> Place | Literal["pruned", "free-form"]:
    """The schema of the field at the end of a path, in which None steps into a list."""
    schema = root
    for step in steps:
        if schema is root and step is not None and step in _HEADER:
            schema = Place(_HEADER[step], root.line)
        elif step is None and schema["items"]:
            schema = schema["items"]
        elif step is not None and schema["properties"][step]:
            schema = schema["properties"][step]
        elif isinstance(schema["additionalProperties"].value, Mapping):
            schema = schema["additionalProperties"]
        else:
            embedded = schema["x-kubernetes-embedded-resource"].value
            is_open = is_free_form(schema) or schema["additionalProperties"].value or embedded
            return "free-form" if is_open else "pruned"
    return schema


def json_path_steps(path: str) -> list[str | None] | None:
    """The steps of a printer column's path, or None if it uses rarer parts of JSONPath."""
    steps: list[str | None] = []
    position = 0
    while position < len(path):
        if not (match := _STEP.match(path, position)):
            return None
        name = match[1] or match[2]
        steps.append(name.replace("\\", "") if name else None)
        position = match.end()
    return steps
