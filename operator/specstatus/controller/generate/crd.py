"""A CRD from a controller's model: its schema, its subresources and its columns."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from specstatus.conditions import MAX_MESSAGE_BYTES, MAX_REASON_LENGTH, REASON
from specstatus.controller.definition import Definition
from specstatus.controller.generate.field_path import FieldPath, Warn
from specstatus.controller.generate.schema import object_schema
from specstatus.errors import UsageError
from specstatus.names import CONDITION_TYPE, MAX_CONDITION_TYPE_LENGTH
from specstatus.resources import Json, Resource

_DERIVED: Json = {
    "observedGeneration": {
        "description": "The generation that this status is about; -1 before the first pass.",
        "type": "integer",
        "format": "int64",
        "default": -1,
    },
    "conditions": {
        "description": "Ready, and while Ready is False either Reconciling or Stalled.",
        "type": "array",
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["type"],
        "items": {
            "type": "object",
            "required": ["type", "status", "reason", "message", "lastTransitionTime"],
            "properties": {
                "type": {
                    "type": "string",
                    "maxLength": MAX_CONDITION_TYPE_LENGTH,
                    "pattern": f"^{CONDITION_TYPE}$",
                },
                "status": {"type": "string", "enum": ["True", "False", "Unknown"]},
                "reason": {
                    "type": "string",
                    "minLength": 1,
                    "maxLength": MAX_REASON_LENGTH,
                    "pattern": f"^{REASON.pattern}$",
                },
                "message": {"type": "string", "maxLength": MAX_MESSAGE_BYTES},
                "observedGeneration": {"type": "integer", "format": "int64", "minimum": 0},
                "lastTransitionTime": {"type": "string", "format": "date-time"},
            },
        },
    },
}
# Each field that the scale subresource needs, its type in the schema, and how to declare it.
_SCALE_FIELDS = (
    ("spec", "replicas", "integer", "replicas: int = 1"),
    ("status", "replicas", "integer", "replicas: int | None = None"),
    ("status", "selector", "string", "selector: str | None = None"),
)
_READY = '.status.conditions[?(@.type=="Ready")]'
_FIRST_COLUMNS: list[Json] = [
    {"name": "Ready", "type": "string", "jsonPath": f"{_READY}.status"},
    {"name": "Reason", "type": "string", "jsonPath": f"{_READY}.reason"},
]
_LAST_COLUMNS: list[Json] = [
    {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
    {"name": "Message", "type": "string", "jsonPath": f"{_READY}.message", "priority": 1},
]
_COLUMN_PATH = re.compile(r"(\.[\w-]+)+")


def make_crd(definition: Definition, warn: Warn) -> Json:
    """`warn` gets one line for each field where the CRD cannot say what the model says."""
    kind = definition.kind
    root = _root(definition.model, warn, has_children=bool(definition.owns))
    subresources: Json = {"status": {}}
    if definition.scale:
        subresources["scale"] = _scale_subresource(root)
    names: Json = {"kind": kind.name, "plural": kind.plural, "singular": kind.name.lower()}
    if definition.short_names:
        names["shortNames"] = list(definition.short_names)
    # Only columns need the metadata's schema, which could fail for a model of the author's own.
    shown = _with_metadata(root, definition.model) if definition.columns else root
    version = {
        "name": kind.version,
        "served": True,
        "storage": True,
        "subresources": subresources,
        "additionalPrinterColumns": _printer_columns(definition.columns, shown),
        "schema": {"openAPIV3Schema": root},
    }
    crd = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": kind.qualified},
        "spec": {
            "group": kind.group,
            "scope": "Namespaced" if kind.namespaced else "Cluster",
            "names": names,
            "versions": [version],
        },
    }
    # A copy in plain JSON, so that an author who edits it changes nothing else.
    return msgspec.json.decode(msgspec.json.encode(crd), type=Json)


def _root(model: type[Resource], warn: Warn, *, has_children: bool) -> Json:
    root = object_schema(
        model, FieldPath("", warn), without=("apiVersion", "kind", "metadata", "status")
    )
    status_model = _type_of(model, "status")
    path = FieldPath(".status", warn)
    status = object_schema(status_model, path, without=tuple(_DERIVED))
    # Until the first pass there is no value, and a default would be a claim that nobody made.
    for name in status.pop("required", ()):
        path.field(status_model, name).warn(
            "has no default, so the model cannot read a new object", "Declare it with `= None`"
        )
    for field in status["properties"].values():
        field.pop("default", None)
    status["properties"] |= _DERIVED
    # With no status at all, kstatus would call a new object finished.
    root["properties"]["status"] = status | {"default": {"observedGeneration": -1}}
    if has_children:  # Its name is the value of a label on each.
        name = {"type": "string", "maxLength": 63}
        root["properties"]["metadata"] = {"type": "object", "properties": {"name": name}}
    return root


def _with_metadata(root: Json, model: type[Resource]) -> Json:
    """A CRD's schema may not describe the metadata, but a column may show it."""
    path = FieldPath(".metadata", on_warning=lambda _: None)
    metadata = object_schema(_type_of(model, "metadata"), path)
    return root | {"properties": root["properties"] | {"metadata": metadata}}


def _type_of(model: type[Resource], name: str) -> Any:
    return next(field.type for field in msgspec.structs.fields(model) if field.name == name)


def _scale_subresource(root: Json) -> Json:
    """`root` is the schema of the kind, which must have the three fields."""
    for part, name, type, declaration in _SCALE_FIELDS:
        fields = root["properties"].get(part, {}).get("properties", {})
        if fields.get(name, {}).get("type") != type:
            raise UsageError(
                f"scale=True needs the {type} field {part}.{name}. Declare `{declaration}` there."
            )
    # Without a value the server answers an autoscaler with an internal error.
    spec = root["properties"]["spec"]
    if not (_always_has(root, "spec") and _always_has(spec, "replicas")):
        raise UsageError(
            "scale=True needs a number in spec.replicas of every object."
            " Let neither spec nor replicas be None, and keep their defaults within their limits."
        )
    return {
        "specReplicasPath": ".spec.replicas",
        "statusReplicasPath": ".status.replicas",
        "labelSelectorPath": ".status.selector",
    }


def _always_has(record: Json, name: str) -> bool:
    field = record["properties"][name]
    is_filled_in = "default" in field or name in record.get("required", ())
    return is_filled_in and not field.get("nullable")


def _printer_columns(columns: Mapping[str, str], root: Json) -> list[Json]:
    """Ours, and between them the author's. `root` is the schema in which their paths must lie."""
    # kubectl prints each title in capitals, and adds the name itself.
    taken = {"NAME", *(column["name"].upper() for column in (*_FIRST_COLUMNS, *_LAST_COLUMNS))}
    own = []
    for title, path in columns.items():
        if not (isinstance(title, str) and title.strip() and title.isprintable()):
            raise UsageError(f"{title!r} is no title for a column. Use a word, such as 'Size'.")
        if title.upper() in taken:
            raise UsageError(f"There is already a column {title}. Give yours another title.")
        taken.add(title.upper())
        own.append(
            {
                "name": title,
                "type": _column_type(_column_field(title, path, root)),
                "jsonPath": path,
            }
        )
    return [*_FIRST_COLUMNS, *own, *_LAST_COLUMNS]


def _column_field(title: str, path: str, root: Json) -> Json:
    if not (isinstance(path, str) and _COLUMN_PATH.fullmatch(path)):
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


def _column_type(field: Json) -> str:
    if field.get("format") == "date-time":
        return "date"
    type = field.get("type")
    # A string column shows any value, also a list or a map.
    return type if type in ("integer", "number", "boolean") else "string"
