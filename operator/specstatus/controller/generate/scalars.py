"""The schemas of numbers and strings, written so that the server checks what msgspec checks."""

import math
from typing import Any

from msgspec import inspect as types

from specstatus.controller.generate.field_path import FieldPath
from specstatus.controller.generate.patterns import pattern_for_server
from specstatus.resources import Json

_MIN_INT64, _MAX_INT64 = -(2**63), 2**63 - 1

# The server's formats let through some text that msgspec cannot read, such as the year 0000 or a
# UUID with only some of its dashes. These patterns close that gap.
_YEAR = "([1-9]...|0[1-9]..|00[1-9].|000[1-9])"
_TIME = r"..:..:..(\.[0-9]+)?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])"
_DATE = f"^{_YEAR}-..-..$"
_DATE_TIME = f"^{_YEAR}-..-..[Tt]{_TIME}$"
_UUID = "^([^-]{32}|.{36})$"
# In place of the format `byte`, which refuses empty bytes.
_BASE64 = "^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$"


def scalar_schema(type: types.Type, path: FieldPath) -> Json | None:
    """None if it is not a scalar that a CRD has."""
    match type:
        case types.BoolType():
            return {"type": "boolean"}
        case types.IntType():
            return {"type": "integer", "format": "int64", **_integer_limits(type, path)}
        case types.FloatType():
            return {"type": "number", **_float_limits(type, path)}
        case types.StrType():
            pattern = type.pattern and pattern_for_server(type.pattern, path)
            return {"type": "string", **sizes(type, "Length"), **given(pattern=pattern)}
        case types.BytesType():
            return {"type": "string", "pattern": _BASE64, **_base64_sizes(type)}
        case types.DateTimeType():
            if not type.tz:
                path.warn(
                    "allows a time without a time zone, which the server refuses",
                    "Use Annotated[datetime, Meta(tz=True)]",
                )
            return _formatted("date-time", _DATE_TIME)
        case types.DateType():
            return _formatted("date", _DATE)
        case types.UUIDType():
            return _formatted("uuid", _UUID)
    return None


def sizes(type: Any, unit: str) -> Json:
    return given(**{f"min{unit}": type.min_length, f"max{unit}": type.max_length})


def given(**values: Any) -> Json:
    return {name: value for name, value in values.items() if value is not None}


def _formatted(format: str, pattern: str) -> Json:
    # The server takes a list for a string that has a format. No list has these two sizes.
    no_list = {"minItems": 1, "maxItems": 0}
    return {"type": "string", "format": format, "pattern": pattern, **no_list}


def _integer_limits(type: types.IntType, path: FieldPath) -> Json:
    """The server keeps each limit as a float64. Above 2**53 that rounds it, and at 2**63 wraps."""

    def exact(limit: int | None) -> int | None:
        if limit is None or (float(limit) == limit and limit != _MIN_INT64):
            return limit
        path.warn(
            f"has the limit {limit}, which the server cannot hold exactly,"
            " so the CRD leaves it out",
            "Use a limit between -2**53 and 2**53",
        )
        return None

    # The format int64 already says these two.
    ge = None if type.ge == _MIN_INT64 else type.ge
    le = None if type.le == _MAX_INT64 else type.le
    bounds = _bounds(gt=exact(type.gt), ge=exact(ge), lt=exact(type.lt), le=exact(le))
    return bounds | given(multipleOf=exact(type.multiple_of))


def _float_limits(type: types.FloatType, path: FieldPath) -> Json:
    """To check a whole number, the server first cuts each limit to an int64."""

    def in_range(limit: float | None) -> float | None:
        if limit is None or _MIN_INT64 < float(limit) < _MAX_INT64:
            return limit
        path.warn(
            f"has the limit {limit}, which the server cannot compare with a whole number,"
            " so the CRD leaves it out",
            "Use a limit between -1e18 and 1e18",
        )
        return None

    if type.multiple_of is not None:
        path.warn(
            "is a float with multiple_of, which the server and the model round differently,"
            " so the CRD leaves that out",
            "Use an int, in a smaller unit",
        )
    gt, ge, lt, le = map(in_range, (type.gt, type.ge, type.lt, type.le))
    # So `>= 0.5` would let 0 in, and `< 1.5` would keep 1 out. `> 0.4999...` and `<= 1.4999...`
    # mean the same for floats, and are still right when they are cut.
    if ge is not None and ge > math.trunc(ge):
        gt, ge = math.nextafter(ge, -math.inf), None
    elif gt is not None and gt < math.trunc(gt):
        ge, gt = math.nextafter(gt, math.inf), None
    if le is not None and le < math.trunc(le):
        lt, le = math.nextafter(le, math.inf), None
    elif lt is not None and lt > math.trunc(lt):
        le, lt = math.nextafter(lt, -math.inf), None
    return _bounds(gt=gt, ge=ge, lt=lt, le=le)


def _bounds(*, gt: float | None, ge: float | None, lt: float | None, le: float | None) -> Json:
    return given(
        minimum=gt if ge is None else ge,
        exclusiveMinimum=gt is not None or None,
        maximum=lt if le is None else le,
        exclusiveMaximum=lt is not None or None,
    )


def _base64_sizes(type: types.BytesType) -> Json:
    """The model counts bytes, and the server characters.

    Each four characters hold three bytes, less one for each `=` at the end. So in text of just
    the limit's length, the padding decides.
    """
    limits: Json = {}
    either: list[list[Json]] = []
    if least := type.min_length:
        limits["minLength"] = length = 4 * math.ceil(least / 3)
        either.append([{"minLength": length + 4}, {"pattern": f"[^=]={{0,{-least % 3}}}$"}])
    if (most := type.max_length) is not None:
        limits["maxLength"] = length = 4 * math.ceil(most / 3)
        if padding := "=" * (-most % 3):
            either.append([{"maxLength": length - 4}, {"pattern": f"{padding}$"}])
    return limits | given(allOf=[{"anyOf": choices} for choices in either] or None)
