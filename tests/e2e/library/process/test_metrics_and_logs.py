"""Health, metrics and logs, as seen from outside."""

import json

import pytest

from specstatus.sandbox import wait_for
from tests.e2e.support.space import ROOT, env

REFUSED = {"resources": {"requests": {"cpu": "2"}, "limits": {"cpu": "1"}}}


def test_metrics_count_what_happens_and_name_no_foo(space, operator):
    def read():
        return (
            operator.metric("reconciles_total", result="stalled"),
            operator.metric("reconciles_total", result="ready"),
            operator.metric("writes_total", resource="deployments", code="201"),
            operator.metric("writes_total", resource="deployments", code="422"),
            operator.metric("writes_total", resource="foos/status", code="200"),
            operator.metric("reconcile_duration_seconds_count"),
            operator.metric("queue_wait_seconds_count"),
        )

    before = read()
    space.create_ready("unusual-name")
    space.create("refused", **REFUSED)
    space.stalled("ChildRejected", "refused")
    wait_for(lambda: all(map(float.__gt__, read(), map(float, before))), "each to rise")
    wait_for(lambda: operator.metric("foos", state="stalled") == 1, "one stalled Foo")
    wait_for(lambda: operator.metric("foos", state="ready") == 1, "one ready Foo")

    assert operator.fetch("/healthz") == (200, "ok\n")
    assert (operator.metric("ready"), operator.metric("leader")) == (1, 1)
    text = operator.fetch("/metrics")[1]
    assert "unusual-name" not in text
    assert space.name not in text


def test_every_metric_is_documented(operator):
    docs = (ROOT / "docs/operations.md").read_text()
    lines = operator.fetch("/metrics")[1].splitlines()
    names = {line.split()[2] for line in lines if line.startswith("# TYPE foo_operator")}
    assert "foo_operator_queue_depth" in names
    assert {name for name in names if name not in docs and not name.endswith("_created")} == set()


@pytest.mark.sandbox_only("it starts the operator with flags of its own")
@pytest.mark.parametrize("format", ["json", "text"])
def test_a_users_text_cannot_forge_a_log_line(space, start_operator, format):
    operator = start_operator(f"--log-format={format}", env={"BUGGY": "1"})
    space.create(env=env(RAISE="boom\n2000-01-01 INFO forged \x1b[2J"))
    space.stalled("InternalError")
    operator.stop()

    assert "\x1b" not in operator.log()
    lines = operator.log().splitlines()
    assert not any(line.startswith("2000") for line in lines)
    if format == "json":
        records = [record for record in map(json.loads, lines) if "traceback" in record]
        named = {"kind": "Foo", "namespace": space.name, "name": "a", "generation": 1}
        assert named.items() <= records[0].items()
    else:
        assert f"ERROR {space.name}/a generation 1: reconcile failed" in operator.log()
