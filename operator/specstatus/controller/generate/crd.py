"""A CRD from a controller's model."""

from typing import Any

import msgspec

from specstatus.conditions import MAX_MESSAGE_BYTES, MAX_REASON_LENGTH, REASON
from specstatus.controller.definition import Definition
from specstatus.controller.generate.columns import printer_columns
from specstatus.controller.generate.field_path import FieldPath, Warn
from specstatus.controller.generate.scale import scale_subresource
from specstatus.controller.generate.schema import object_schema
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


def make_crd(definition: Definition, warn: Warn) -> Json:
    """`warn` gets one line for each field where the CRD cannot say what the model says."""
    kind = definition.kind
    root = _root(definition.model, warn, has_children=bool(definition.owns))
    subresources: Json = {"status": {}}
    if definition.scale:
        subresources["scale"] = scale_subresource(root)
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
        "additionalPrinterColumns": printer_columns(definition.columns, shown),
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
