"""`Controller.crd()`, and the mistakes in `scale`, `columns` and `short_names`."""

import dataclasses
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest
import yaml

from specstatus import Resource, Status
from tests.e2e.support import pool_operator
from tests.e2e.support.pool_operator import CONTROLLER, PoolSpec, PoolStatus
from tests.e2e.support.things import struct


class BarePool(Resource, frozen=True, kw_only=True):
    KIND = CONTROLLER.kind


def model(spec=(PoolSpec,), status=PoolStatus):
    return struct(("spec", *spec), ("status", status), base=BarePool)


def changed(**arguments):
    return dataclasses.replace(CONTROLLER, **{"columns": {}} | arguments)


def column_types(controller):
    [version] = controller.crd()["spec"]["versions"]
    return {column["name"]: column["type"] for column in version["additionalPrinterColumns"]}


def test_it_is_what_the_command_prints_and_passes_a_strict_lint():
    printed = subprocess.check_output([sys.executable, pool_operator.__file__, "crd"])
    assert yaml.safe_load(printed) == CONTROLLER.crd()
    lint = [Path(sys.executable).with_name("specstatus"), "lint", "--strict", "-"]
    subprocess.run(lint, input=json.dumps(CONTROLLER.crd()), text=True, check=True)


def test_an_edit_to_one_result_does_not_reach_the_next():
    def empty(value):
        if isinstance(value, dict | list):
            for item in value.values() if isinstance(value, dict) else value:
                empty(item)
            value.clear()

    before = json.dumps(CONTROLLER.crd())
    empty(CONTROLLER.crd())
    assert json.dumps(CONTROLLER.crd()) == before


def test_a_difference_from_the_model_is_a_warning_at_the_callers_line():
    controller = changed(model=model([struct(("ttl", int | None, 3600))]), scale=False)
    with pytest.warns(UserWarning, match=r"spec\.ttl") as caught:
        assert controller.crd()["kind"] == "CustomResourceDefinition"
    assert [warning.filename for warning in caught] == [__file__]


def test_the_type_of_a_column_comes_from_the_model():
    own = list(column_types(CONTROLLER).values())[2:-2]
    assert own == ["integer", "number", "boolean", "string", "integer", "string", "date"]
    spec = struct(("free", dict[str, Any]), ("port", int | str))
    columns = {"Free": ".spec.free.a.b", "Port": ".spec.port"}
    types = column_types(changed(model=model([spec]), scale=False, columns=columns))
    assert (types["Free"], types["Port"]) == ("string", "string")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"columns": {"Last": ".status.last_run"}}, "Last reads .status.last_run, but .status has"),
        ({"columns": {"A": ".replicas"}}, "the model has only metadata, spec, status"),
        ({"columns": {"A": ".spec.replicas.x"}}, ".spec.replicas has no fields"),
        ({"columns": {"A": ".metadata.nmae"}}, ".metadata has only"),
        ({"columns": {"A": "spec.replicas"}}, "A needs a path of field names"),
        ({"columns": {"A": ".spec.zones[0]"}}, "A needs a path of field names"),
        ({"columns": {"A": None}}, "A needs a path of field names"),
        ({"columns": {"": ".spec.replicas"}}, "no title"),
        ({"columns": {"ready": ".spec.replicas"}}, "already a column ready"),
        ({"columns": [".spec.replicas"]}, "columns maps titles to paths"),
        ({"short_names": "pl"}, "short_names takes a list"),
        ({"short_names": None}, "short_names takes a list"),
        *(({"short_names": [name]}, "no short name") for name in ("PL", "1p", "p-", "p.l", "", 1)),
        ({"short_names": ["p" * 64]}, "no short name"),
        ({"scale": ".spec.size"}, "scale is True or False"),
        ({"model": BarePool}, "field spec.replicas"),
        ({"model": model([struct(("replicas", str))])}, "integer field spec.replicas"),
        ({"model": model(status=Status)}, "field status.replicas"),
        (
            {"model": model(status=struct(("replicas", int | None, None), base=Status))},
            "field status.selector",
        ),
        ({"model": model([struct(("replicas", int | None, None))])}, "a number in spec.replicas"),
        ({"model": model([struct(("replicas", int | None))])}, "a number in spec.replicas"),
        ({"model": model([PoolSpec | None, None])}, "a number in spec.replicas"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(monkeypatch, capsys, arguments, words):
    controller = changed(**arguments)
    with pytest.raises(ValueError, match=words):
        controller.crd()

    monkeypatch.setattr(sys, "argv", ["operator", "crd"])
    with pytest.raises(SystemExit) as exit:
        controller.main()
    out, err = capsys.readouterr()
    [line] = (err or exit.value.code).splitlines()
    assert line.startswith("Error: ")
    assert words in line
    assert not out
