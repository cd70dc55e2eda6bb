"""Which requests try to change a status through the main endpoint, from a real audit log."""

import secrets

import pytest

from specstatus.check.probe.local_operator import LocalOperator
from specstatus.check.probe.target import find_target
from specstatus.check.rules.dropped_writes import dropped_writes
from specstatus.client import Client
from specstatus.errors import ApiError
from specstatus.sandbox import Sandbox, wait_for
from tests.check.widgets import condition, free_form_crd, install, widget

pytestmark = pytest.mark.slow  # It restarts the API server, so it has a sandbox of its own.

STORED = {"phase": "Pending", "db": {"host": "a"}, "conditions": [condition(), condition("Up")]}
MERGE, JSON_PATCH = "application/merge-patch+json", "application/json-patch+json"
APPLY, PUT = "application/apply-patch+yaml", "application/json"


def with_status(body, **fields):
    return body | {"status": body["status"] | fields}


def unversioned(body):
    return body | {"metadata": {"name": body["metadata"]["name"]}}


def operation(op, path, **rest):
    return lambda *_: [{"op": op, "path": path, **rest}]


# The content type, the body from the object as it is now and as it was created, and the fields.
REQUESTS = {
    "merge": (MERGE, lambda *_: {"status": {"phase": "Running"}}, ["status.phase"]),
    "merge-nested": (MERGE, lambda *_: {"status": {"db": {"host": "b"}}}, ["status.db.host"]),
    "merge-removal": (MERGE, lambda *_: {"status": {"phase": None}}, ["status.phase"]),
    "merge-zero": (MERGE, lambda *_: {"status": {"pods": 0}}, ["status.pods"]),
    "merge-shorter-list": (
        MERGE,
        lambda *_: {"status": {"conditions": [condition()]}},
        ["status.conditions"],
    ),
    "merge-earlier-value": (
        MERGE,
        lambda _, created: {"status": created["status"]},
        ["status.observedGeneration"],
    ),
    "merge-no-change": (MERGE, lambda *_: {"status": {"phase": "Pending", "gone": None}}, []),
    "merge-spec": (MERGE, lambda *_: {"spec": {"colour": "red"}}, []),
    "json-replace": (
        JSON_PATCH,
        operation("replace", "/status/phase", value="x"),
        ["status.phase"],
    ),
    "json-remove": (JSON_PATCH, operation("remove", "/status/db"), ["status.db"]),
    "json-append": (
        JSON_PATCH,
        operation("add", "/status/conditions/-", value="x"),
        ["status.conditions.-"],
    ),
    "json-test": (JSON_PATCH, operation("test", "/status/phase", value="Pending"), []),
    "json-no-change": (
        JSON_PATCH,
        operation("add", "/status/conditions/0/type", value="Ready"),
        [],
    ),
    "json-label": (JSON_PATCH, operation("add", "/metadata/labels", value={"status": "x"}), []),
    "apply": (APPLY, lambda now, _: unversioned(now) | {"status": {"pods": 1}}, ["status.pods"]),
    "put": (PUT, lambda now, _: with_status(now, phase="Running"), ["status.phase"]),
    "put-condition": (
        PUT,
        lambda now, _: with_status(now, conditions=[condition(status="False")]),
        ["status.conditions"],
    ),
    "put-as-read": (PUT, lambda now, _: now | {"spec": {"colour": "red"}}, []),
    "put-without-status": (PUT, lambda now, _: now | {"status": None}, []),
    "put-typed": (
        PUT,
        lambda now, _: (
            now | {"status": {"phase": "Pending", "pods": 0, "conditions": [condition()]}}
        ),
        [],
    ),
    "whole-read-earlier": (MERGE, lambda _, created: unversioned(created), []),
    "whole-read-earlier-and-changed": (
        MERGE,
        lambda _, created: with_status(unversioned(created), phase="Running"),
        ["status.phase"],
    ),
}


@pytest.fixture(scope="module")
def local():
    with Sandbox(controllers=False) as sandbox:
        yield LocalOperator(sandbox, process=None)


@pytest.fixture(scope="module")
def kind(local):
    kind = install(local.sandbox, free_form_crd("logged.check.example"))
    local.sandbox.audit_bodies_of(kind)
    return kind


@pytest.fixture
def api(local):
    return Client(local.sandbox.api.credentials, "painter/1.0")


@pytest.fixture
def target(api, kind):
    return find_target(api, widget(kind), "default")


@pytest.fixture
def created(api, target):
    created = api.create(target.collection, target.body)
    api.merge(f"{target.path}/status", {"status": STORED | {"observedGeneration": 1}})
    return created


@pytest.fixture
def dropped(local, target, created):
    def judge(requests):
        """Waits until the log has that many requests after the two of `created`."""
        wait_for(lambda: len(local.writes_to(target)) == 2 + requests, "the audit log")
        return list(dropped_writes(local.writes_to(target), lambda name: name != "probe", True))

    return judge


@pytest.mark.parametrize("name", REQUESTS)
def test_only_an_attempt_to_change_the_status_is_found(api, target, created, dropped, name):
    content_type, make_body, fields = REQUESTS[name]
    now, method = api.get(target.path), "PUT" if content_type == PUT else "PATCH"
    stored = api.request(
        method, target.path, make_body(now, created), content_type, fieldManager="painter"
    )
    assert stored["status"] == now["status"]
    assert [one.fields for one in dropped(1)] == ([fields] if fields else [])


def test_refusals_dry_runs_and_the_probes_own_writes_do_not_count(api, target, created, dropped):
    with pytest.raises(ApiError, match="has been modified"):
        api.merge(target.path, with_status(created, phase="Running"))
    api.merge(target.path, {"status": {"phase": "Running"}}, dryRun="All")
    api.merge(target.path, {"status": {"phase": "Running"}}, fieldManager="probe")
    assert dropped(1) == []


@pytest.mark.parametrize(("phase", "is_repeated"), [("Running", True), ("Failed", False)])
def test_a_client_may_send_the_same_to_both_endpoints(api, target, dropped, phase, is_repeated):
    api.merge(target.path, {"status": {"phase": "Running"}})
    api.merge(f"{target.path}/status", {"status": {"phase": phase}})
    (one,) = dropped(2)
    assert one.is_repeated is is_repeated
    assert one.fact.startswith("painter/1.0 sent a change of status.phase ")


def test_no_other_kinds_bodies_are_logged(local, api, kind):
    crd = free_form_crd(kind.group)
    crd["metadata"]["name"] = f"gadgets.{kind.group}"
    crd["spec"]["names"] = {"kind": "Gadget", "plural": "gadgets"}
    gadgets = install(local.sandbox, crd)
    hidden, shown = secrets.token_hex(), secrets.token_hex()
    secret = {"metadata": {"name": "s", "annotations": {"note": hidden}}}
    api.create("/api/v1/namespaces/default/secrets", secret)
    api.create(gadgets.path("default"), widget(gadgets, spec={"colour": hidden}))
    api.create(kind.path("default"), widget(kind, spec={"colour": shown}))
    log = local.sandbox.folder / "audit.jsonl"
    wait_for(lambda: shown in log.read_text(), "the audit log")
    assert hidden not in log.read_text()


def test_a_request_in_yaml_is_known_to_be_missing(local, target, created):
    assert not local.has_unlogged_writes
    manifest = f"apiVersion: {created['apiVersion']}\nkind: Widget\nstatus: {{phase: Running}}"
    path = f"{target.path}?fieldManager=painter"
    assert local.sandbox.api._send("PATCH", path, manifest.encode(), APPLY, 0).status == 200
    wait_for(lambda: local.has_unlogged_writes, "the server's complaint")
