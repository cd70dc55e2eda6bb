"""Who wrote, and whom the rules blame, with the managedFields of a real server."""

import itertools

import pytest

from specstatus.check.rules.history import History, judge_history
from tests.check.widgets import condition, install, schema, widget, widget_crd

LATER = "2021-01-01T00:00:00Z"
_numbers = itertools.count()


@pytest.fixture(scope="module", params=["map", "atomic"])
def kind(sandbox, request):
    crd = widget_crd(f"{request.param}{next(_numbers)}.history.check.example")
    if request.param == "atomic":
        del schema(crd, "status", "conditions")["x-kubernetes-list-type"]
        del schema(crd, "status", "conditions")["x-kubernetes-list-map-keys"]
    return install(sandbox, crd)


class Story:
    """Writes to one object, and keeps each answer as an event."""

    def __init__(self, api, kind):
        name = f"w{next(_numbers)}"
        self.api, self.path, self.now = api, kind.path("default", name), 0
        self.history = History()
        self.history.add(api.create(kind.path("default"), widget(kind, metadata={"name": name})), 0)

    def write(self, manager, patch, endpoint="", gap=False):
        body = self.api.merge(self.path + endpoint, patch, fieldManager=manager)
        self.history.add(body, self.now, gap)

    def status(self, manager, *conditions, gap=False, **fields):
        listed = {"conditions": conditions} if conditions else {}
        self.write(manager, {"status": fields | listed}, "/status", gap)

    def edit(self):
        self.write("user", {"spec": {"colour": f"shade {next(_numbers)}"}})

    def broken(self, **options):
        findings = judge_history(self.history, lambda manager: manager == "operator", **options)
        return [(finding.rule, finding.event) for finding in findings]


@pytest.fixture
def story(sandbox, kind):
    story = Story(sandbox.api, kind)
    story.status("operator", condition(), observedGeneration=1)
    return story


def test_writers_within_one_second_are_told_apart(story):
    story.status("auditor", condition(), condition("Audited"))
    story.status("operator", replicas=0)
    story.edit()
    story.status("forger", condition(status="False"), condition("Audited"))
    story.status("operator", condition(), condition("Audited"))
    story.status("forger", replicas=None)
    story.status("forger", observedGeneration=7, gap=True)
    assert [moment.writer for moment in story.history.moments] == [
        *(None, "operator", "auditor", "operator"),
        *(None, "forger", "operator", None, None),
    ]


@pytest.mark.parametrize("wiped", [None, {"conditions": []}, {"observedGeneration": None}])
def test_a_wipe_is_not_the_operators(story, wiped):
    story.write("forger", {"status": wiped}, "/status")
    assert story.history.moments[-1].writer != "operator"
    story.status("operator", condition(), observedGeneration=1)
    assert story.broken() == []


def test_a_forgery_is_not_blamed_on_the_operator_that_carries_it_or_repairs_it(story):
    forged = condition(lastTransitionTime=LATER, reason="not one word")
    story.status("forger", forged, condition("Stalled"), observedGeneration=99)
    story.status("operator", replicas=1)
    story.status("operator", condition(), observedGeneration=1)
    assert story.broken() == []


def test_ready_may_be_lost_at_one_generation_and_within_one_second(story):
    story.status("operator", condition(status="False"), condition("Reconciling"))
    story.now = 60  # A write that was held up.
    story.status("operator", condition())
    assert story.broken() == []


def test_a_flip_long_after_the_stamp_must_move_it(story):
    story.now = 60
    story.edit()
    story.status("operator", condition(status="False"), observedGeneration=2)
    assert story.broken() == [("transition-time-stuck", 3)]


def test_going_back_is_seen_across_a_forgery(story):
    story.edit()
    story.status("operator", observedGeneration=2)
    story.status("forger", observedGeneration=0)
    story.status("operator", observedGeneration=1)
    assert story.broken() == [("observed-generation-went-back", 5)]


def test_an_old_ready_beside_reconciling_is_a_fault_only_to_the_strict(story):
    story.edit()
    story.status("operator", condition(), condition("Reconciling", observedGeneration=2))
    assert story.broken() == [("conditions-contradict", 3)]
    assert story.broken(strict=False) == []
    story.status("operator", observedGeneration=2)
    assert story.broken(strict=False) == [("conditions-contradict", 4)]


def test_an_erased_condition(story):
    story.status("auditor", condition(), condition("Audited"))
    story.status("operator", condition(), replicas=1)
    assert story.broken() == [("foreign-condition-erased", 3)]


@pytest.mark.parametrize("gap", [False, True])
@pytest.mark.parametrize(
    ("rule", "patch"),
    [
        ("observed-generation-absent", {"status": {"observedGeneration": None, "replicas": 1}}),
        ("observed-generation-ahead", {"status": {"observedGeneration": 2}}),
        (
            "observed-generation-ahead",
            {"status": {"conditions": [condition(observedGeneration=2)]}},
        ),
        (
            "transition-time-moved",
            {"status": {"conditions": [condition(lastTransitionTime=LATER)]}},
        ),
        ("conditions-contradict", {"status": {"conditions": [condition(), condition("Stalled")]}}),
        ("condition-incomplete", {"status": {"conditions": [condition(reason="two words")]}}),
        ("spec-written", {"spec": {"replicas": 2}}),
        ("state-in-annotations", {"metadata": {"annotations": {"seen": "yes"}}}),
    ],
)
def test_one_wrong_write_is_found_unless_events_were_missed(story, rule, patch, gap):
    story.write("operator", patch, "/status" if "status" in patch else "", gap)
    assert story.broken() == ([] if gap else [(rule, 2)])
