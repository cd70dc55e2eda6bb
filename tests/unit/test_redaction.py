"""What is left of a text that quotes the values of Secrets."""

import base64
import json
from urllib.parse import quote

import pytest

from specstatus.controller.reconcile import redaction
from specstatus.controller.reconcile.redaction import Redactor

VALUE = 'pass "wörd" /+1'


def knowing(*values):
    redactor = Redactor()
    for value in values:
        redactor.learn({"stringData": {"key": value}})
    return redactor


@pytest.mark.parametrize(
    "spelling",
    [VALUE, base64.b64encode(VALUE.encode()).decode(), json.dumps(VALUE)[1:-1], quote(VALUE)],
)
def test_each_spelling_goes_also_after_a_shorter_text(spelling):
    redactor = knowing(VALUE)
    assert redactor.text("short") == "short"
    assert redactor.text(f"got{spelling}, {spelling}") == "got[redacted], [redacted]"


def test_a_short_value_goes_only_where_it_stands_alone():
    assert knowing("abc", "").text("abc abcd xabc _abc") == "[redacted] abcd xabc _[redacted]"
    assert knowing("abc").text("abc", shortest=6) == "abc"


def test_nothing_is_left_of_values_that_overlap():
    assert knowing("12345678ab", "ab87654321").text("<12345678ab87654321>") == "<[redacted]>"


def test_a_value_is_spelled_once_however_much_a_pass_says(monkeypatch):
    spelled = []
    monkeypatch.setattr(redaction, "quote_plus", lambda data: spelled.append(data) or "")
    redactor = Redactor()
    for number in range(100):
        redactor.learn({"stringData": {"key": f"password-{number}"}})
        assert redactor.text(f"The server refuses password-{number}.").endswith(" [redacted].")
    assert len(spelled) == len(set(spelled))
