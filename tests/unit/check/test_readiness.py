"""The forms of --ready."""

import pytest

from specstatus.check.probe.readiness import parse_readiness
from tests.check.widgets import condition

STATUS = {"phase": "Running", "up": True, "pods": 3, "a.b/c-d": "x", "conditions": [condition()]}


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("Ready", True),
        ("condition=Ready", True),
        ("Available", False),
        ("jsonpath={.status.phase}=Running", True),
        ("jsonpath='{.status.phase}'='Running'", True),
        ("jsonpath=status.phase=Running", True),
        ("jsonpath={.status.phase}=running", False),
        ("jsonpath={.status.phase}", True),
        ("jsonpath={.status.absent}", False),
        ("jsonpath={.status.up}=true", True),
        ("jsonpath={.status.pods}=3", True),
        (r"jsonpath={.status.a\.b/c-d}=x", True),
        (r"jsonpath={.status['a\.b/c-d']}=x", True),
        ('jsonpath={.status.conditions[?(@.type=="Ready")].status}=True', True),
        ('jsonpath={.status.conditions[?(@.type!="Ready")].status}=True', False),
        ("jsonpath={.status.conditions[0].reason}=Because", True),
    ],
)
def test_forms(text, holds):
    assert parse_readiness(text).holds({"status": STATUS}) is holds


@pytest.mark.parametrize(
    "text",
    [
        "",
        "{.status.phase}",
        "phase=Up",
        "jsonpath=",
        "jsonpath={.a}=",
        "jsonpath={.a",
        "jsonpath=a[",
    ],
)
def test_mistakes(text):
    with pytest.raises(ValueError, match=r"as in 'jsonpath=|is not a JSONPath"):
        parse_readiness(text)
