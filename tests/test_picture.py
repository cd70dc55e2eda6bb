"""The README's picture can still be made, and shows what the probe says today."""

import re
from xml.etree import ElementTree

import pytest

from tests.render_picture import PICTURE, draw, probe


def text_of(svg):
    parts = ElementTree.fromstring(svg).iterfind(".//{*}text")
    return " ".join(" ".join(part.text or "" for part in parts).split())


def test_the_picture_loads_nothing_from_the_web():
    svg = PICTURE.read_text(encoding="utf-8")
    assert re.findall(r"https?://[^\"')\s]+", svg) == ["http://www.w3.org/2000/svg"]


@pytest.mark.slow
def test_the_picture_has_the_findings_of_a_new_run():
    def findings(svg):
        return set(re.findall(r"\b(?:error|warning) [a-z]+(?:-[a-z]+)+", text_of(svg)))

    shown = findings(PICTURE.read_text(encoding="utf-8"))
    assert "error stale-ready" in shown
    assert findings(draw(probe())) == shown, "Run `make picture`."
