"""Types on which the API server and msgspec easily disagree, and what `crd` says of them."""

import datetime
import math
import uuid
import warnings
from typing import Annotated, Any, Literal

import msgspec
import pytest
from msgspec import Meta

from specstatus import Status
from specstatus.errors import ApiError
from tests.e2e.support.things import Things, struct

Moment = Annotated[datetime.datetime, Meta(tz=True)]
Address = struct(("ip", str | None))


def text(pattern):
    with warnings.catch_warnings(action="ignore"):  # Python doubts [[:alnum:]] too.
        return Annotated[str, Meta(pattern=pattern)]


# The type, the JSON that must be accepted, and the JSON that must be refused.
TYPES = {
    "none_in_a_list": (list[int | None], [[1, None]], [["a"]]),
    "none_in_a_set": (frozenset[int | None], [[1, None]], []),
    "none_in_a_map": (dict[str, int | None], [{"a": None}], []),
    "described_none": (Annotated[int | None, Meta(description="A")], [None, 1], ["a"]),
    "none_in_a_choice": (Literal["a", "b"] | None, [None, "a"], ["c"]),
    "none_as_a_choice": (Literal["a", None], [None, "a"], ["c"]),
    "anything": (Any, [None, 1], []),
    "any_bytes": (bytes, ["", "YQ=="], ["YQ", "a b="]),
    "two_bytes": (Annotated[bytes, Meta(min_length=2, max_length=2)], ["YWE="], ["YQ==", "YWFh"]),
    "int64": (Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)], [5, -(2**63), 2**63 - 1], []),
    "fractions": (Annotated[float, Meta(ge=0.5, lt=1.5)], [0.5, 1], [0, 0.4, 1.5]),
    "negative": (Annotated[float, Meta(gt=-1.5, le=-0.5)], [-0.5, -1], [0, -1.5]),
    "day": (datetime.date, ["2024-02-29"], ["0000-01-01", "2023-02-29", [], ["2024-02-29"]]),
    "moment": (Moment, ["2024-02-29T12:00:00+05:30"], ["2024-02-29T12:00:00+24:00"]),
    "id": (uuid.UUID, ["a" * 32], ["a" * 8 + "-" + "a" * 24]),
    "escapes": (text(r"^[\[:]\\u\141{1,1000}[*+]+$"), [r":\ua+"], ["a"]),
}
# The type, and a default that the server would refuse or change.
DEFAULTS = {
    "empty_bytes": (bytes, b""),
    "outside_its_limits": (Annotated[str, Meta(min_length=1)], ""),
    "needs_a_null": (Address, Address(ip=None)),
    "unordered": (frozenset[int | str], frozenset({1, "a"})),
    "infinite": (float, math.inf),
    "without_a_zone": (datetime.datetime, datetime.datetime.min),  # noqa: DTZ901
    "misread_pattern": (text("^[a-z]{,63}$"), "abc"),
}


@pytest.fixture(scope="module")
def things(cluster):
    boxes = [(name, struct(("value", row[0])) | None, None) for name, row in TYPES.items()]
    with Things(struct(*boxes)).install(cluster) as installed:
        yield installed


@pytest.mark.parametrize("name", TYPES)
def test_the_server_accepts_just_what_the_model_allows(things, name):
    type, accepted, refused = TYPES[name]
    [key] = struct((name, type)).__struct_encode_fields__
    assert key not in things.printed.stderr
    for value in accepted:
        spec = things.read(things.stored({key: {"value": value}})).spec
        assert getattr(spec, name).value == msgspec.convert(value, type)
    for value in refused:
        with pytest.raises(ApiError, match=f"spec.{key}.value"):
            things.stored({key: {"value": value}})


@pytest.mark.parametrize("name", DEFAULTS)
def test_any_default_installs_and_is_read_back(cluster, name):
    type, default = DEFAULTS[name]
    with Things(struct(("value", type, default))).install(cluster) as things:
        assert things.read(things.stored({})).spec.value == default


def test_a_limit_that_the_server_cannot_hold_refuses_no_value(cluster):
    whole, fraction = Annotated[int, Meta(lt=2**63 - 1)], Annotated[float, Meta(le=1e30)]
    with Things(struct(("a", whole), ("b", fraction))).install(cluster) as things:
        assert things.stored({"a": 5, "b": 5})["spec"] == {"a": 5, "b": 5}


def test_a_null_still_becomes_the_default_on_which_stored_objects_rely(cluster):
    with Things(struct(("ttl", int | None, 3600))).install(cluster) as things:
        assert "spec.ttl" in things.printed.stderr
        assert things.stored({"ttl": None})["spec"] == {"ttl": 3600}


@pytest.mark.parametrize(
    ("part", "field", "path", "way_round"),
    [
        ("status", (Address | None, None), ".ip", "`= None`"),
        ("status", (list[Address] | None, None), "[].ip", "`= None`"),
        ("status", (int | None, 3600), "", "`= None`"),
        ("status", (int,), "", "`= None`"),
        ("status", (dict[str, int | None] | None, None), ".*", "Take None out"),
        ("spec", (int | None, 3600), "", "`= None`"),
        ("spec", (uuid.UUID, msgspec.field(default_factory=uuid.uuid4)), "", "in reconcile"),
        ("spec", (datetime.datetime,), "", "Meta(tz=True)"),
        ("spec", (Annotated[int, Meta(le=2**53 + 1)],), "", "2**53"),
        ("spec", (Annotated[float, Meta(multiple_of=0.1)],), "", "Use an int"),
        ("spec", (text("^[a-z]{,63}$"),), "", "Write {0,63}"),
        ("spec", (text("[[:alnum:]]"),), "", "[a-zA-Z0-9]"),
        ("spec", (text("a{01}"),), "", "leading zeros"),
        ("spec", (text(r"^\S+$"),), "", "List the characters"),
        ("spec", (text(r"^[^\w]$"),), "", "List the characters"),
    ],
)
def test_a_warning_names_the_field_and_the_way_round(part, field, path, way_round):
    if part == "spec":
        printed = Things(struct(("odd_one", *field))).printed
    else:
        printed = Things(struct(), struct(("odd_one", *field), base=Status)).printed
    [warning] = printed.stderr.splitlines()
    assert warning.startswith(f"Warning: The field {part}.oddOne{path} ")
    assert way_round in warning
    assert printed.exit_code == 0
    assert "kind: CustomResourceDefinition" in printed.stdout


@pytest.mark.parametrize(
    "pattern", [r"^\d+(ms|s)$", r"^\w[\w.-]{0,62}$", r"^[\s\S]*$", r"(?i)^(a{10}|b{100}){10}c{99}"]
)
def test_a_usual_pattern_is_kept_without_a_warning(pattern):
    printed = Things(struct(("name", text(pattern)))).printed
    assert (printed.exit_code, printed.stderr) == (0, "")
    assert pattern in printed.stdout


@pytest.mark.parametrize(
    "pattern",
    [
        *(r"\u0020", r"[\u0020-\u007e]", r"\N{SPACE}", r"\é", r"[\b]", r"(a)\1", r"a\Z"),
        *("a{1,1024}", r"^([a-z]{1,63}\.){1,127}$", "a*+", "a{2}+", "(?x)a", "(?a:a)"),
        *("a(?=b)", "(?<!a)b"),
    ],
)
def test_the_server_names_the_field_of_a_pattern_that_go_cannot_compile(cluster, pattern):
    crd = Things(struct(("odd_one", text(pattern)))).printed.stdout
    run = cluster.kubectl("create", "--dry-run=server", "-f-", stdin=crd, check=False)
    assert "must be a valid regular expression" in run.stderr
    assert "oddOne" in run.stderr


def test_a_limit_that_msgspec_refuses_is_an_error_of_one_line():
    printed = Things(struct(("odd_one", Annotated[int, Meta(le=2**64)]))).printed
    [error] = printed.stderr.splitlines()
    assert "the field spec.oddOne" in error
    assert "int64" in error
