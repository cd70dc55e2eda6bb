"""docs/reference.md says what the docstrings say, about every public name."""

import builtins
import contextlib
import pathlib
import re
import typing

import pytest

from tests import render_reference as reference


@pytest.fixture(scope="module")
def package():
    return reference.load()


def test_every_public_name_has_a_docstring(package):
    assert reference.undocumented(package) == []


def test_a_missing_docstring_is_noticed(package, monkeypatch):
    monkeypatch.setattr(package["sandbox.node.Node.hold"], "docstring", None)
    assert reference.undocumented(package) == ["specstatus.sandbox.node.Node.hold"]


def test_the_page_is_up_to_date(package):
    page = reference.REFERENCE.read_text(encoding="utf-8")
    assert page == reference.render(package), "Run `make reference`."


def test_the_page_names_no_private_module(package):
    page = reference.REFERENCE.read_text(encoding="utf-8")
    named = set(re.findall(r"\bspecstatus(?:\.[a-z_]+)*", page))
    public = {
        f"{module}.{item.name}"
        for module in reference.MODULES
        for item in reference.exported(package, module)
    }
    assert named - public == set(reference.MODULES)


def test_each_type_on_the_page_is_pythons_or_has_an_entry():
    page = reference.REFERENCE.read_text(encoding="utf-8")
    code = re.sub(r'".*?"', "", "".join(re.findall(r"```python(.*?)```", page, re.DOTALL)))
    # Type variables end in T, and constants have no small letter.
    types = set(re.findall(r"(?<![\w.])[A-Z][a-z]\w*(?<!T)\b", code))
    pythons = {name for module in (builtins, contextlib, pathlib, typing) for name in dir(module)}
    assert types - pythons <= set(re.findall(r"^### `(\w+)`", page, re.MULTILINE))
