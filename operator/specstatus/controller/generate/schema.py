"""From Python types to the structural schema that a CRD needs.

The server should accept what the model allows, and nothing that the model cannot read. Where a CRD
cannot say that, there is a warning. Where the server could not use the CRD, there is an error.
"""

import inspect
import re
from collections.abc import Sequence
from typing import Any, get_origin, get_type_hints

import msgspec
from msgspec import inspect as types

from specstatus.controller.generate.field_path import FieldPath
from specstatus.controller.generate.scalars import given, scalar_schema, sizes
from specstatus.plain_json import without_nulls
from specstatus.resources import Json

_RECORDS = (types.StructType, types.DataclassType, types.TypedDictType)
_JSON_TYPES = {str: "string", int: "integer", bool: "boolean"}
_TIME_WITHOUT_ZONE = re.compile(rb'"\d{4}-\d\d-\d\dT[\d:.]+"')


def object_schema(model: Any, path: FieldPath, without: Sequence[str] = ()) -> Json:
    try:
        type = types.type_info(model)
    except (TypeError, ValueError) as error:  # msgspec does not say where.
        why = f"msgspec cannot read its type ({error})"
        raise _unsupported_field(model, path).error(why) from None
    if not isinstance(type, types.StructType):
        raise path.error("it must be a subclass of Status")
    return _record(type, path, without)


def _unsupported_field(model: Any, path: FieldPath) -> FieldPath:
    is_struct = isinstance(model, type) and issubclass(model, msgspec.Struct)
    for field in msgspec.structs.fields(model) if is_struct and model not in path.records else ():
        try:
            types.type_info(field.type)
        except (TypeError, ValueError):
            return _unsupported_field(field.type, path.field(model, field.encode_name))
    return path


def _schema(type: types.Type, path: FieldPath) -> Json:
    """Without regard to None, whose meaning depends on what holds the value."""
    match type:
        case types.Metadata():
            extra = type.extra_json_schema or {}
            kept = {name: value for name, value in extra.items() if name != "examples"}
            return _schema(type.type, path) | kept
        case types.UnionType():
            return _union(type, path)
        case types.AnyType():
            return {"x-kubernetes-preserve-unknown-fields": True}
        case types.LiteralType():
            return _enum([value for value in type.values if value is not None], path)
        case types.EnumType():
            return _enum([member.value for member in type.cls], path)
        case types.ListType() | types.VarTupleType() | types.SetType() | types.FrozenSetType():
            return _array(type, path)
        case types.DictType():
            return _map(type, path)
    if isinstance(type, _RECORDS):
        return _record(type, path)
    if scalar := scalar_schema(type, path):
        return scalar
    name = getattr(type, "cls", type.__class__).__name__.removesuffix("Type")
    raise path.error(f"it has no form for {name}")


def _record(type: Any, path: FieldPath, without: Sequence[str] = ()) -> Json:
    if type.cls in path.records:
        raise path.error(f"{type.cls.__name__} contains itself")
    if getattr(type, "array_like", False) or getattr(type, "tag", None) is not None:
        raise path.error("it has no form for a tagged or array-like struct")
    fields = [field for field in type.fields if field.encode_name not in without]
    annotations = _annotations(type)
    properties = {
        field.encode_name: _property(
            field, annotations[field.name], path.field(type.cls, field.encode_name)
        )
        for field in fields
    }
    required = [field.encode_name for field in fields if field.required]
    is_ours = type.cls.__module__.startswith("specstatus.") or isinstance(type, types.DataclassType)
    description = None if is_ours or not type.cls.__doc__ else inspect.cleandoc(type.cls.__doc__)
    return given(
        description=description, type="object", required=required or None, properties=properties
    )


def _annotations(record: Any) -> dict[str, Any]:
    if isinstance(record, types.StructType):
        return {field.name: field.type for field in msgspec.structs.fields(record.cls)}
    return get_type_hints(get_origin(record.cls) or record.cls, include_extras=True)


def _property(field: types.Field, annotation: Any, path: FieldPath) -> Json:
    """The server drops a null unless the field is nullable, and then fills in the default."""
    schema, default = _schema(field.type, path), _default(field, path)
    if default is None:
        return schema
    has_default = default is not msgspec.NODEFAULT and default is not msgspec.UNSET
    if _allows_none(field.type):
        if path.is_in_status:
            path.warn(
                "allows None but has no default of None, and a status leaves None out",
                "Declare it with `= None`",
            )
        elif has_default:
            path.warn(
                "allows None, but the server replaces a null with the default",
                "Declare it with `= None`, or take None out of its type",
            )
        if not has_default:
            return _nullable(schema)
    if has_default:
        return schema | given(default=_default_for_server(default, annotation))
    return schema


def _default(field: types.Field, path: FieldPath) -> Any:
    if field.default_factory is msgspec.NODEFAULT:
        return field.default
    default = field.default_factory()
    if default != field.default_factory():
        path.warn(
            "has a default that changes with each call, but a CRD gives every object the same one",
            "Declare it with `= None`, and make the value in reconcile",
        )
    return default


def _default_for_server(default: Any, annotation: Any) -> Any:
    """None if the server would refuse or change it. The model then fills it in as it reads.

    msgspec does not check a default against its own type, but the server does.
    """
    try:
        encoded = _encode(default)
        stored = without_nulls(msgspec.json.decode(encoded))
        read = msgspec.convert(stored, annotation)
    except (msgspec.ValidationError, TypeError):  # Such as a set of mixed types, with no order.
        return None
    is_same = read == default or msgspec.json.decode(_encode(read)) == msgspec.json.decode(encoded)
    return stored if is_same and not _TIME_WITHOUT_ZONE.search(encoded) else None


def _encode(value: Any) -> bytes:
    return msgspec.json.encode(value, order="deterministic")


def _allows_none(type: types.Type) -> bool:
    match type:
        case types.Metadata():
            return _allows_none(type.type)
        case types.UnionType():
            return any(map(_allows_none, type.types))
        case types.LiteralType():
            return None in type.values
    return isinstance(type, types.NoneType | types.AnyType)


def _nullable(schema: Json) -> Json:
    schema = schema | {"nullable": True}
    if "enum" in schema:  # The server holds a null to `enum` too, but not to `allOf`.
        schema["allOf"] = [*schema.get("allOf", ()), {"enum": schema.pop("enum")}]
    return schema


def _element(type: types.Type, path: FieldPath) -> Json:
    """An item of a list, or a value of a map."""
    schema = _schema(type, path)
    return _nullable(schema) if _allows_none(type) else schema


def _union(type: types.UnionType, path: FieldPath) -> Json:
    schemas = [_schema(t, path) for t in type.types if not isinstance(t, types.NoneType)]
    if len(schemas) == 1:
        return schemas[0]
    if sorted(schema.get("type", "") for schema in schemas) != ["integer", "string"]:
        raise path.error("the only union that it has is int | str")
    if any("enum" in schema for schema in schemas):
        raise path.error("int | str cannot be limited to given values")
    limits = {k: v for schema in schemas for k, v in schema.items() if k not in ("type", "format")}
    return {"x-kubernetes-int-or-string": True, **limits}


def _array(type: types.CollectionType, path: FieldPath) -> Json:
    items = _element(type.item_type, path.items())
    schema = {"type": "array", "items": items, **sizes(type, "Items")}
    # The server has sets only of scalars that cannot be null.
    fits_a_set = items.get("type") not in (None, "object", "array") and "nullable" not in items
    if isinstance(type, types.SetType | types.FrozenSetType) and fits_a_set:
        schema["x-kubernetes-list-type"] = "set"
    return schema


def _map(type: types.DictType, path: FieldPath) -> Json:
    if type.key_type not in (types.StrType(), types.AnyType()):
        raise path.error("the keys of a map are plain str")
    if isinstance(type.value_type, types.AnyType):
        values = _schema(type.value_type, path)
    else:
        values = {"additionalProperties": _element(type.value_type, path.values())}
        if path.is_in_status and _allows_none(type.value_type):
            path.values().warn(
                "allows None, but a status leaves out a key whose value is None",
                "Take None out of its type",
            )
    return {"type": "object", **values, **sizes(type, "Properties")}


def _enum(values: Sequence[Any], path: FieldPath) -> Json:
    kinds = {_JSON_TYPES.get(type(value)) for value in values}
    if len(kinds) != 1 or None in kinds:
        raise path.error("its values must be all text or all integers")
    return {"type": kinds.pop(), "enum": list(values)}
