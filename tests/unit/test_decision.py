"""What to do about a child, as a table. test_matching.py holds the same code to the server."""

import copy

import pytest

from specstatus import Kind, Object
from specstatus.controller.reconcile import ownership
from specstatus.controller.reconcile.decision import Action, Match, decide, has_drifted
from specstatus.controller.reconcile.manifest import complete
from specstatus.controller.watch.projections import project_child
from specstatus.kinds import Deployment
from specstatus.resources import Metadata

FOO, HASH = Kind("try.com/v1", "Foo", "foos"), "try.com/manifest-hash"
PARENT = Metadata("a", "n", "uid", "1", labels={"shard": "b"})
A, B = 'k:{"name":"A"}', 'k:{"name":"B"}'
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
    body = copy.deepcopy(manifest().body({"resourceVersion": "5"}))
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
    return project_child(stored(*changes), Deployment.KIND, Object, "op", HASH, lambda *_: None)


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
        ({}, [], Action.NOTHING),
        ({}, [sets("paused", True)], Action.NOTHING),
        ({}, [admission_sets("limits", {"cpu": "9"})], Action.NOTHING),
        ({}, [has_no_hash], Action.NOTHING),
        ({}, [has_no_hash, sets("paused", True)], Action.NOTHING),
        ({"limits": {"cpu": "501m"}}, [has_no_hash], Action.UPDATE),
        ({"replicas": None}, [has_no_hash, admission_sets("replicas", 0)], Action.UPDATE),
        ({"limits": {}}, [has_no_hash], Action.UPDATE),
        ({"replicas": 0}, [], Action.UPDATE),
        ({}, [sets("replicas", 3)], Action.UPDATE),
        ({}, [sets("args", ["x"])], Action.UPDATE),
        ({}, [SWAPS_PROBE], Action.UPDATE),
        ({}, [sets("args", {"a": 1}, {".": {}, "f:a": {}})], Action.UPDATE),
        ({}, [reorders], Action.UPDATE),
        ({}, [forges], Action.UPDATE),
        ({}, [metadata(managedFields=[])], Action.UPDATE),
        ({}, [admission_sets("replicas", 1)], Action.UPDATE),
        ({}, [label("app.kubernetes.io/managed-by", "other")], Action.UPDATE),
        ({}, [label("shard", "c")], Action.UPDATE),
        ({}, [metadata(ownerReferences=[])], Action.ADOPT),
        ({}, [metadata(ownerReferences=[]), label("try.com/foo", "b")], Action.REFUSE),
        ({}, [owner("Bar", "a")], Action.REFUSE),
        ({}, [owner("Foo", "b")], Action.REFUSE),
        ({}, [owner("Foo", "a")], Action.WAIT_FOR_COLLECTOR),
        ({}, [metadata(deletionTimestamp="now")], Action.WAIT_FOR_DELETION),
    ],
)
def test_decisions(spec, changes, action):
    assert decide(manifest(**spec), child(*changes)) == action


def test_what_the_server_made_of_our_own_write_is_a_match():
    assert decide(manifest(), None) == Action.CREATE
    odd = child(reorders)
    assert decide(manifest(), odd, Match.of(manifest(), odd)) == Action.NOTHING


def test_a_memory_that_another_leader_has_overtaken_causes_no_write_and_no_event():
    stale = Match.of(manifest(replicas=9), child())
    assert decide(manifest(), child(), stale) == Action.NOTHING
    assert not has_drifted(manifest(replicas=9), child(), stale, was_ready=True)


@pytest.mark.parametrize(
    ("spec", "changes", "drifted"),
    [
        ({}, [sets("replicas", 3)], True),
        ({}, [has_no_hash, sets("replicas", 3)], True),
        ({"replicas": 5}, [], False),
        ({"replicas": 5}, [has_no_hash], False),
        ({}, [admission_sets("replicas", 1)], False),
        ({}, [label("shard", "c")], False),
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
    added = ownership.added_with_drift(stored(*changes), "op", manifest(), before, lost_hash=False)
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
    assert ownership.excluding_ours(stored(SWAPS_PROBE), "op", manifest(), [refused]) == taken


def test_fields_that_we_take_over_are_ours_alone():
    [ours] = ownership.with_ours(stored(SWAPS_PROBE), "op", HTTP_GET)
    assert ours["fieldsV1"]["f:spec"]["f:probe"] == HTTP_GET["f:spec"]["f:probe"]


def test_a_restored_child_has_no_co_owner_but_keeps_what_is_only_theirs():
    def restores(body, ours, theirs):
        theirs["f:spec"] = {"f:replicas": {}, "f:strategy": {"f:type": {}}}

    live = stored(restores)
    _, theirs = ownership.without_co_owners(live, live, "op")
    assert theirs["fieldsV1"] == {"f:spec": {"f:strategy": {"f:type": {}}}}
