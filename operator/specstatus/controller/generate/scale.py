"""The scale subresource, which `kubectl scale` and autoscalers use."""

from specstatus.errors import UsageError
from specstatus.resources import Json

# Each field, its type in the schema, and how to declare it.
_FIELDS = (
    ("spec", "replicas", "integer", "replicas: int = 1"),
    ("status", "replicas", "integer", "replicas: int | None = None"),
    ("status", "selector", "string", "selector: str | None = None"),
)


def scale_subresource(root: Json) -> Json:
    """`root` is the schema of the kind, which must have the three fields."""
    for part, name, type, declaration in _FIELDS:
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
