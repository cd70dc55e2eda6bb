"""What the probe puts back into a status, and what it leaves as the operator wrote it."""

import pytest

from specstatus.check.probe.steps.status import FORGED_REASON, undo_forgery, undo_wipe
from specstatus.check.rules.snapshot import FOREIGN_TYPE
from tests.check.widgets import condition

DEFAULTS = {"observedGeneration": -1, "phase": "Pending"}
BEFORE = {"observedGeneration": 2, "phase": "Running", "db": {"name": "a", "up": True}, "pods": 3}


@pytest.mark.parametrize(
    ("now", "undone"),
    [
        ({}, BEFORE),
        (DEFAULTS, BEFORE),
        ({"pods": 0, "new": 1}, BEFORE | {"pods": 0, "new": 1}),
        ({"db": {"up": False}}, BEFORE | {"db": {"name": "a", "up": False}}),
    ],
)
def test_missing_and_defaulted_fields_come_back(now, undone):
    assert undo_wipe(BEFORE, DEFAULTS, now) == undone


def test_a_missing_condition_comes_back_unless_it_has_ended_or_is_the_probes():
    before = [
        condition(status="False"),
        *map(condition, ["Reconciling", FOREIGN_TYPE, "Provisioned"]),
    ]
    undone = undo_wipe({"conditions": before}, {}, {"conditions": [condition()]})
    assert undone == {"conditions": [condition(), condition("Provisioned")]}


def test_only_a_forgery_that_still_stands_is_replaced():
    forged = {"conditions": [condition(status="False", reason=FORGED_REASON), condition("Up")]}
    assert undo_forgery(condition(), forged) == {"conditions": [condition(), condition("Up")]}
    for status in ({}, {"conditions": [condition(status="False", reason="PodsDown")]}):
        assert undo_forgery(condition(), status) == status
