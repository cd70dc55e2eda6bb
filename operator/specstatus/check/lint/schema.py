"""Where a path leads in an OpenAPI schema."""

from collections.abc import Iterable
from io import BytesIO
from typing import Literal

from specstatus.check.files.documents import Mapping, Place, read_documents
from specstatus.check.rules.fields import as_list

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
