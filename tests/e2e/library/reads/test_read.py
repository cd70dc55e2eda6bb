"""writer.read, and how the values of Secrets are kept out of all that the operator says."""

import pytest

from specstatus import reconciling
from specstatus.kinds import ConfigMap, Secret
from specstatus.sandbox import wait_for
from tests.e2e.support.parents import Parent
from tests.e2e.support.scripted_operator import report
from tests.e2e.support.webhook import refusing

pytestmark = [
    pytest.mark.sandbox_only("it starts an operator of its own"),
    pytest.mark.usefixtures("parent_operator"),
]
PASSWORD = "hunter2-'\"\\ü-password"


def create_secret(space, name, **data):
    space.api.create(f"{space.path}/secrets", {"metadata": {"name": name}, "stringData": data})


def keys_of(found):
    return found and dict.fromkeys(found.data, True)


async def report_the_secrets_keys(parent, writer):
    secret = await writer.read(Secret, parent.given["name"])
    await report(writer, found=keys_of(secret))


def test_a_reader_runs_again_when_the_object_appears_changes_and_goes(space):
    def found():
        return parent.get()["status"].get("found")

    parent = Parent(space, reconcile=report_the_secrets_keys, given={"name": "s"})
    assert "found" not in parent.wait()["status"]
    create_secret(space, "s", a="1", b="2")
    wait_for(lambda: found() == {"a": True, "b": True}, "it to be read")
    space.api.merge(f"{space.path}/secrets/s", {"data": {"b": None}})
    wait_for(lambda: found() == {"a": True}, "the key to leave the status")
    space.api.delete(f"{space.path}/secrets/s")
    wait_for(lambda: found() is None, "its absence to be read")
    assert parent.events() == {}


@pytest.mark.parametrize("name", ["", "..", "../secrets/x", "x?watch=1", "x#y", "%78", "a,b=c"])
def test_a_name_from_a_spec_stays_a_name(space, name):
    create_secret(space, "x", a="1")
    parent = Parent(space, reconcile=report_the_secrets_keys, given={"name": name})
    assert "found" not in parent.wait()["status"]


async def read_before_and_after_writing(parent, writer):
    await writer.read(ConfigMap, parent.metadata.name)
    if parent.given:
        await writer.apply(ConfigMap, {"data": parent.given})
    await writer.prune()
    await report(writer, found=keys_of(await writer.read(ConfigMap, parent.metadata.name)))


def test_a_pass_reads_its_own_writes_and_deletions(space):
    parent = Parent(space, reconcile=read_before_and_after_writing, given={"a": "1"})
    assert parent.wait()["status"]["found"] == {"a": True}
    assert parent.give(b="1").wait()["status"]["found"] == {"b": True}
    assert "found" not in parent.give().wait()["status"]


async def read_list_and_apply(parent, writer):
    await writer.read(Secret, "s")
    await writer.read(Secret, "absent")
    await writer.list(Secret, "!unrelated")
    await writer.apply(ConfigMap, {"data": {"a": "1"}})
    await report(writer)


def test_at_rest_it_sends_nothing_but_watches(cluster, space, parent_operator):
    create_secret(space, "s", a="1")
    parent = Parent(space, reconcile=read_list_and_apply)
    parent.wait()

    def a_quiet_spell():
        mark = cluster.audit.mark()
        unrelated = {"name": f"unrelated-{mark}", "labels": {"unrelated": ""}}
        space.api.create(f"{space.path}/secrets", {"metadata": unrelated})
        space.api.merge(parent.path, {"metadata": {"labels": {"poke": str(mark)}}})
        parent_operator.wait_a_full_watch()
        return {r.verb for r in cluster.audit.requests(mark) if r.agent == parent_operator.agent}

    # Other tests' objects may still be on their way out.
    wait_for(lambda: a_quiet_spell() == {"watch"}, "only watches")


async def read_the_password(writer):
    return (await writer.read(Secret, "s")).data["password"].decode()


async def raise_it(parent, writer):
    int(await read_the_password(writer))


async def say_it(parent, writer):
    message = f"{await read_the_password(writer)!r} in {await writer.read(Secret, 's')}"
    await writer.write_status(reconciling("Leaking", message, failure=True))


async def put_it_in_a_label(parent, writer):
    await writer.apply(ConfigMap, {"metadata": {"labels": {"a": await read_the_password(writer)}}})
    await report(writer)


async def show_it_to_a_webhook(parent, writer):
    await writer.apply(Secret, {"stringData": {"password": PASSWORD}})
    await report(writer)


async def give_it_the_wrong_type(parent, writer):
    await writer.apply(Secret, {"stringData": {"pin": 20261226}})
    await report(writer)


@pytest.mark.parametrize(
    "reconcile", [raise_it, say_it, put_it_in_a_label, show_it_to_a_webhook, give_it_the_wrong_type]
)
def test_a_secrets_value_reaches_no_log_event_status_or_metric(
    space, parent_operator, start_webhook, reconcile
):
    create_secret(space, "s", password=PASSWORD)
    if reconcile is show_it_to_a_webhook:
        start_webhook(space, lambda body: refusing(400, f"{body} {PASSWORD}")(body), ["secrets"])
    parent = Parent(space, reconcile=reconcile)
    wait_for(parent.events, "the failure to be reported")
    status, log = parent.get()["status"], parent_operator.log()
    assert "[redacted]" in str(log if reconcile is raise_it else status)
    said = str([status, log, parent.events(), parent_operator.fetch("/metrics")])
    assert not any(part in said for part in ("hunter2", "aHVudGVy", "20261226"))
    parent.delete()
