"""What to do about a child, as a table. test_matching_a_manifest.py holds it to the server."""

import copy
import dataclasses

import pytest

from specstatus import Kind, Object
from specstatus.backoff import FREE_ATTEMPTS, Backoff
from specstatus.controller.children import ownership
from specstatus.controller.children.decision import (
    Accept,
    AwaitCollector,
    ChildMemory,
    Leave,
    SetMarks,
    Situation,
    Write,
    decide,
)
from specstatus.controller.children.dry_run import dry_run_patch
from specstatus.controller.children.manifest import complete
from specstatus.controller.children.matching import Match, has_drifted
from specstatus.controller.children.projection import project_child
from specstatus.controller.settings import Timing
from specstatus.controller.traits import traits_of
from specstatus.kinds import Deployment
from specstatus.resources import Metadata

FOO, HASH = Kind("try.com/v1", "Foo", "foos"), "try.com/manifest-hash"
PARENT = Metadata("a", "n", "uid", "1", labels={"shard": "b"})
A, B = 'k:{"name":"A"}', 'k:{"name":"B"}'
NOW = 1000
SITUATION = Situation(NOW, Timing(), is_first_pass=False, was_ready=True, is_only_child=True)
SPEC = {
    "replicas": 2,
    "args": [],
    "env": [{"name": "A", "value": ""}, {"name": "B", "value": "1"}],
    "limits": {"cpu": "0.5"},
    "probe": {"tcpSocket": {"port": 80}},
}


def manifest(**spec):
    return complete({"spec": SPEC | spec}, Deployment.KIND, FOO, PARENT, "op", frozenset({"shard"}))


def stored(*changes):
    """What the server makes of the manifest, after these changes."""
    body = copy.deepcopy(manifest().body())
    body["metadata"]["resourceVersion"] = "5"
    body["spec"] |= {"limits": {"cpu": "500m"}, "strategy": {"rollingUpdate": {"maxSurge": 1}}}
    del body["spec"]["args"], body["spec"]["env"][0]["value"]
    variable = {".": {}, "f:name": {}, "f:value": {}}
    ours = {
        "f:metadata": {
            "f:annotations": {f"f:{HASH}": {}},
            "f:labels": {f"f:{label}": {} for label in body["metadata"]["labels"]},
            "f:ownerReferences": {'k:{"uid":"uid"}': {}},
        },
        "f:spec": {
            "f:replicas": {},
            "f:args": {},
            "f:env": {A: dict(variable), B: dict(variable)},
            "f:limits": {"f:cpu": {}},
            "f:probe": {"f:tcpSocket": {"f:port": {}}},
        },
    }
    theirs = {}
    body["metadata"]["managedFields"] = [
        {"manager": "op", "operation": "Apply", "fieldsV1": ours},
        {"manager": "person", "operation": "Update", "fieldsV1": theirs},
    ]
    for change in changes:
        change(body, ours, theirs)
    return body


def child(*changes):
    return project_child(stored(*changes), Deployment.KIND, Object, "op", FOO, lambda *_: None)


def sets(name, value, owned=None):
    def change(body, ours, theirs):
        body["spec"][name] = value
        ours["f:spec"].pop(f"f:{name}", None)
        theirs.setdefault("f:spec", {})[f"f:{name}"] = owned or {}

    return change


def admission_sets(name, value):
    return lambda body, *_: body["spec"].update({name: value})


def metadata(**fields):
    return lambda body, *_: body["metadata"].update(fields)


def label(name, value):
    return lambda body, *_: body["metadata"]["labels"].update({name: value})


def owner(kind, name):
    return metadata(
        ownerReferences=[{"apiVersion": "try.com/v9", "kind": kind, "name": name, "uid": "x"}]
    )


def reorders(body, *_):
    body["spec"]["env"].reverse()


def has_no_hash(body, ours, _):
    del body["metadata"]["annotations"], ours["f:metadata"]["f:annotations"]


def forges(body, ours, _):
    ours["f:spec"]["f:replicas"] = {"f:x": {}}


SWAPS_PROBE = sets("probe", {"httpGet": {"port": 80}}, {"f:httpGet": {".": {}, "f:port": {}}})


@pytest.mark.parametrize(
    ("spec", "changes", "action"),
    [
        ({}, [], Accept),
        ({}, [sets("paused", True)], Accept),
        ({}, [admission_sets("limits", {"cpu": "9"})], Accept),
        ({}, [has_no_hash], Write),
        ({"replicas": 0}, [], Write),
        ({}, [sets("replicas", 3)], Write),
        ({}, [sets("args", ["x"])], Write),
        ({}, [SWAPS_PROBE], Write),
        ({}, [sets("args", {"a": 1}, {".": {}, "f:a": {}})], Write),
        ({}, [reorders], Write),
        ({}, [forges], Write),
        ({}, [metadata(managedFields=[])], SetMarks),
        ({}, [admission_sets("replicas", 1)], Write),
        ({}, [label("app.kubernetes.io/managed-by", "other")], SetMarks),
        ({}, [label("shard", "c")], SetMarks),
        ({}, [metadata(ownerReferences=[])], SetMarks),
        ({}, [metadata(ownerReferences=[]), label("try.com/foo", "b")], Leave),
        ({}, [owner("Bar", "a")], Leave),
        ({}, [owner("Foo", "b")], Leave),
        ({}, [owner("Foo", "a")], AwaitCollector),
        ({}, [metadata(deletionTimestamp="now")], Leave),
    ],
)
def test_decisions(spec, changes, action):
    assert type(decide(manifest(**spec), child(*changes), ChildMemory(), SITUATION)) is action


def test_what_the_server_made_of_our_own_write_is_a_match():
    odd = child(reorders)
    assert (
        type(decide(manifest(), odd, ChildMemory(Match.of(manifest(), odd)), SITUATION)) is Accept
    )


def test_a_memory_that_another_leader_has_overtaken_causes_no_write_and_no_event():
    stale = Match.of(manifest(replicas=9), child())
    assert type(decide(manifest(), child(), ChildMemory(stale), SITUATION)) is Accept
    assert not has_drifted(manifest(replicas=9), child(), stale, was_ready=True)


def test_a_first_child_is_created_with_no_further_request():
    new = SITUATION._replace(is_first_pass=True, was_ready=False)
    assert decide(manifest(), None, ChildMemory(), new) == Write(confirm_parent=False)


@pytest.mark.parametrize(
    "found",
    [
        None,
        child(sets("replicas", 3)),
    ],
)
def test_a_repair_confirms_the_parent_and_has_an_event(found):
    write = decide(manifest(), found, ChildMemory(), SITUATION)
    assert (write.confirm_parent, write.event[0]) == (True, "DriftRepaired")


@pytest.mark.parametrize(
    ("change", "event"),
    [
        (metadata(ownerReferences=[]), "Adopted"),
        (label("app.kubernetes.io/managed-by", "other"), "DriftRepaired"),
        (label("shard", "c"), None),
    ],
)
def test_marks_have_an_event_unless_the_parent_has_moved(change, event):
    marks = decide(manifest(), child(change), ChildMemory(), SITUATION)
    assert (marks.event and marks.event[0]) == event


def test_additions_go_with_a_drift_only_where_the_spec_holds_no_data():
    drifted, usual = child(SWAPS_PROBE), manifest()
    custom = usual._replace(traits=traits_of(FOO))
    assert decide(usual, drifted, ChildMemory(), SITUATION).remove_additions
    assert not decide(custom, drifted, ChildMemory(), SITUATION).remove_additions


@pytest.mark.parametrize(
    ("change", "reason"),
    [(sets("replicas", 3), "Contested"), (admission_sets("replicas", 1), "ChildAltered")],
)
def test_repairs_that_do_not_last_are_paused(change, reason):
    memory = ChildMemory(Match.of(manifest(), child()), repairs=Backoff(FREE_ATTEMPTS, NOW))
    memory.was_unacceptable = reason == "ChildAltered"
    assert decide(manifest(), child(change), memory, SITUATION).obstacle.reason == reason
    later = SITUATION._replace(now=NOW + 2)
    assert type(decide(manifest(), child(change), memory, later)) is Write


@pytest.mark.parametrize(
    ("waited", "is_applied", "deletes"), [(1, True, False), (99, True, True), (99, False, False)]
)
def test_an_earlier_parents_child_is_deleted_only_if_we_made_it(waited, is_applied, deletes):
    left = dataclasses.replace(child(owner("Foo", "a")), applied_for="x" if is_applied else None)
    memory = ChildMemory(waiting_since=NOW - waited)
    assert decide(manifest(), left, memory, SITUATION).delete == deletes


@pytest.mark.parametrize(
    ("spec", "changes", "drifted"),
    [
        ({}, [sets("replicas", 3)], True),
        ({}, [has_no_hash, sets("replicas", 3)], True),
        ({"replicas": 5}, [], False),
        ({"replicas": 5}, [has_no_hash], False),
        ({}, [admission_sets("replicas", 1)], False),
    ],
)
def test_drift_with_no_memory(spec, changes, drifted):
    assert has_drifted(manifest(**spec), child(*changes), None, was_ready=True) == drifted


HTTP_GET = {"f:spec": {"f:probe": {"f:httpGet": {".": {}, "f:port": {}}}}}


@pytest.mark.parametrize(
    ("changes", "before", "taken"),
    [
        ([sets("replicas", 3), sets("paused", True)], {}, {}),
        ([SWAPS_PROBE], {}, HTTP_GET),
        ([SWAPS_PROBE], HTTP_GET, {}),
        ([SWAPS_PROBE], None, {}),
    ],
)
def test_what_came_with_a_drift(changes, before, taken):
    added = ownership.added_with_drift(stored(*changes), manifest(), before)
    assert added == taken


@pytest.mark.parametrize(
    ("refused", "taken"),
    [
        ("spec.probe.tcpSocket", HTTP_GET),
        ("spec.probe", HTTP_GET),
        ("spec.strategy.rollingUpdate", {"f:spec": {"f:strategy": {"f:rollingUpdate": {}}}}),
        ("spec.env[1].value", {}),
        ("spec.env[9].value", {}),
        ("metadata.name", {}),
        ("", {}),
    ],
)
def test_what_may_exclude_our_fields(refused, taken):
    assert ownership.may_exclude_ours(stored(SWAPS_PROBE), manifest(), [refused]) == taken


def test_fields_that_we_take_over_are_ours_alone():
    [ours] = ownership.with_ours(stored(SWAPS_PROBE), "op", HTTP_GET)
    assert ours["fieldsV1"]["f:spec"]["f:probe"] == HTTP_GET["f:spec"]["f:probe"]


def test_a_restored_child_has_no_co_owner_but_keeps_what_is_only_theirs():
    def restores(body, ours, theirs):
        theirs["f:spec"] = {"f:replicas": {}, "f:strategy": {"f:type": {}}}

    live = stored(restores)
    _, theirs = ownership.without_co_owners(live, live, manifest())
    assert theirs["fieldsV1"] == {"f:spec": {"f:strategy": {"f:type": {}}}}


def test_a_dry_run_sets_our_fields_and_removes_the_taken_and_the_dropped_ones():
    new = manifest(env=SPEC["env"][1:])
    del new.content["spec"]["limits"]
    patch = dry_run_patch(stored(SWAPS_PROBE), new, HTTP_GET)["spec"]
    assert patch["probe"] == {"tcpSocket": {"port": 80}, "httpGet": None}
    assert patch["env"] == [{"name": "B", "value": "1"}, {"name": "A", "$patch": "delete"}]
    assert (patch["limits"], patch["replicas"]) == (None, 2)
