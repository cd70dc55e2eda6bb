"""The call makes kopf watch no version, and no kind, that the operator's handlers do not."""

import pytest

from specstatus.sandbox import wait_for

pytestmark = pytest.mark.slow
OPERATOR = """
import kopf, specstatus.kopf

@kopf.on.create({handled})
def create(**_): ...

@kopf.on.delete({handled})
def delete(name, **_):
    print("deleted", name, flush=True)

for plural in ("tickets", "strangers"):
    specstatus.kopf.report_status({group!r}, "v1", plural)
"""


@pytest.mark.parametrize(
    ("named", "gains_it", "served"),
    [
        (None, "before the start", "v2"),
        (None, "while it runs", "v2"),
        ("v1", "before the start", "v1"),
        ("v2", "before the start", "v2"),
    ],
)
def test_it_reports_on_the_version_that_the_handlers_serve(group, named, gains_it, served):
    def watched():
        requests = [r for r in group.sandbox.audit.requests(mark) if "kopf" in r.agent]
        uris = (r.uri for r in requests if r.verb == "list" and group.name in r.uri)
        return [(uri.split("/")[3], uri.split("?")[0].rpartition("/")[2]) for uri in uris]

    for plural in ("tickets", "strangers"):
        group.install(plural)
    handled = f"'tickets', group={group.name!r}, version={named!r}"
    (source := group.folder / "handlers.py").write_text(
        OPERATOR.format(handled=handled, group=group.name)
    )
    mark = group.sandbox.audit.mark()
    if gains_it == "while it runs":
        group.start(source)
        group.create("tickets", size=1).reaches("Ready")
        mark = group.sandbox.audit.mark()
    group.add_version("tickets")
    if gains_it == "before the start":
        group.start(source)
    wait_for(lambda: (served, "tickets") in watched(), "kopf to watch it")

    tickets = [group.create("tickets", size=1) for _ in range(3)]
    for ticket in tickets:
        ticket.reaches("Ready")
        group.api.delete(ticket.path)
        wait_for(lambda t=ticket: group.api.find(t.path) is None, "the ticket to go")
        assert f"deleted {ticket.name}" in group.log()
    assert set(watched()) == {(served, "tickets")}
