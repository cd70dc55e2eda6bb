"""A CRD, a role or a login that is not right: one line of advice, and the advice works."""

import json
import os

import kopf
import pytest
import yaml

from specstatus.sandbox import wait_for
from specstatus.sandbox.cluster import write_kubeconfig
from tests.e2e.support.proxy import Proxy
from tests.kopf.support import FREE_FORM, documented_version, tutorial_version

pytestmark = pytest.mark.slow


def status_schema(version):
    return version["schema"]["openAPIV3Schema"]["properties"]["status"]


DOCUMENTED_FIELDS = status_schema(documented_version())["properties"]


def merge(schema, addition):
    for key, value in addition.items():
        if isinstance(value, dict):
            merge(schema.setdefault(key, {}), value)
        else:
            schema[key] = value


def advice_after_handling(group, **env):
    """The objects, once their handlers have run, and the YAML from the one log line."""
    group.start(**env)
    tickets = [group.create("tickets", size=1) for _ in range(3)]
    for ticket in tickets:
        wait_for(lambda t=ticket: "last-handled" in str(t.get()), "the handlers to finish")
    wait_for(lambda: "Cannot write the status" in group.log(), "the advice")
    [line] = [line for line in group.log().splitlines() if "Cannot write the status" in line]
    return tickets, yaml.safe_load(line.split(". Add ")[1].split(": ", 1)[1])


def assert_recovered(group, tickets):
    for ticket in tickets:
        ticket.reaches("Ready")
        assert len(ticket.calls()) == 2
    assert group.log().count("Cannot write the status") == 1


def test_a_missing_subresource(group):
    group.install("tickets", tutorial_version())
    tickets, addition = advice_after_handling(group)
    assert not any("conditions" in ticket.get().get("status", {}) for ticket in tickets)
    assert "probe --run" in group.log()
    group.change_crd("tickets", tutorial_version() | addition)
    assert_recovered(group, tickets)


@pytest.mark.parametrize("pruned", ["everything", "one field"])
def test_a_schema_that_prunes(group, pruned):
    version = documented_version()
    properties = version["schema"]["openAPIV3Schema"]["properties"]
    if pruned == "everything":
        properties["status"] = {"type": "object", "properties": {"first": FREE_FORM}}
    else:
        items = properties["status"]["properties"]["conditions"]["items"]
        del items["properties"]["observedGeneration"]
    group.install("tickets", version)
    tickets, addition = advice_after_handling(group)
    merge(properties, addition)
    assert properties["status"]["properties"]["conditions"] == DOCUMENTED_FIELDS["conditions"]
    group.change_crd("tickets", version)
    assert_recovered(group, tickets)


def test_the_server_accepts_the_advice_for_a_status_with_a_required_field(group):
    version = documented_version()
    properties = version["schema"]["openAPIV3Schema"]["properties"]
    properties["status"] = {"type": "object", "required": ["first"]}
    properties["status"]["properties"] = {"first": FREE_FORM}
    group.install("tickets", version)
    group.start()
    ticket = group.create("tickets", {"first": "temporary"}, size=1)
    wait_for(lambda: "take it out of `required`" in group.log(), "the advice on the field")
    ticket.order(first="")
    wait_for(lambda: "prunes its fields" in group.log(), "the advice on the schema")
    [line] = [line for line in group.log().splitlines() if "prunes its fields" in line]
    merge(properties, yaml.safe_load(line.split("what is there: ")[1]))
    group.change_crd("tickets", version)
    ticket.reaches("Ready")


def test_with_no_client_library_it_logs_in_as_kopf_does(group):
    for library in ("kubernetes", "kubernetes_asyncio", "pykube"):
        (group.folder / f"{library}.py").write_text("raise ImportError")
    group.install("tickets")
    group.start(PYTHONPATH=os.pathsep.join([str(group.folder), os.environ.get("PYTHONPATH", "")]))
    group.create("tickets", size=1).reaches("Ready")
    assert "login_with_kubeconfig" in group.log()


def test_a_missing_permission(group):
    group.install("trees")  # Its handlers return nothing, so kopf itself needs no /status.
    group.start(KUBECONFIG=group.grant(group.rule("trees", "list", "watch", "patch")))
    tree = group.create("trees", colour="red")
    wait_for(lambda: "last-handled" in str(tree.get()), "the handler to finish")
    wait_for(lambda: "A permission is missing" in group.log(), "the advice")
    [line] = [line for line in group.log().splitlines() if "Cannot write the status" in line]
    group.grant(yaml.safe_load(line.split("ClusterRole: ")[1]))
    tree.reaches("Ready")
    assert len(tree.calls()) == group.log().count("Cannot write the status") == 1


@pytest.mark.parametrize(
    ("login", "bad_token"),
    [("token", "expired"), ("session", "expired"), ("token", "")],
    ids=["token", "session", "an empty token"],
)
def test_the_authors_login_is_used_and_asked_again_after_a_401(group, login, bad_token):
    if login == "session" and not hasattr(kopf, "AiohttpSession"):
        pytest.skip("This kopf cannot log in with a session.")
    sandbox, token = group.sandbox, group.folder / "token"
    group.install("tickets")
    group.grant(group.rule("tickets", "list", "watch", "patch"), group.rule("tickets/status", "*"))
    token.write_text(sandbox.service_account_token(group.namespace, "operator"))
    nowhere = str(group.folder / "no-kubeconfig")
    mark = sandbox.audit.mark()
    group.start(LOGIN=login, SERVER=sandbox.server, CA=str(sandbox.authority), KUBECONFIG=nowhere)
    wait_for(
        lambda: any(
            group.name in r.uri and r.verb == "watch" and "kopf" in r.agent
            for r in sandbox.audit.requests(mark)
        ),
        "kopf to log in",
    )

    # kopf has logged in by now, and the status writer has not.
    right = token.read_text()
    token.write_text(bad_token)
    ticket = group.create("tickets", size=1)
    wait_for(lambda: "pass it as login=" in group.log(), "the refusal")
    token.write_text(right)
    ticket.reaches("Ready")
    assert "Unclosed" not in group.log()


def test_a_rotated_token_costs_no_error_and_no_other_way_to_log_in(cluster_with_plugin):
    group, rotate = cluster_with_plugin
    ticket = group.create("tickets", size=1)
    ticket.reaches("Ready")
    for size in (2, 1):
        rotate()
        ticket.edit(size=size)
        ticket.reaches("Stalled" if size == 2 else "Ready")
    assert "Cannot write the status" not in group.log()
    assert "Unclosed" not in group.log()


@pytest.fixture
def cluster_with_plugin(group):
    """An exec plugin prints the latest token. A proxy refuses the helper's earlier ones."""

    def rotate():
        tokens.append(group.sandbox.service_account_token(group.namespace, "operator"))
        credential = {"apiVersion": version, "kind": "ExecCredential"}
        printed.write_text(json.dumps(credential | {"status": {"token": tokens[-1]}}))

    def is_expired(request):
        is_ours = request.headers["User-Agent"] == "specstatus-kopf"
        return is_ours and request.headers.get("Authorization") != f"Bearer {tokens[-1]}"

    group.install("tickets")
    group.grant(group.rule("tickets", "list", "watch", "patch"), group.rule("tickets/status", "*"))
    tokens, printed, version = [], group.folder / "credential", "client.authentication.k8s.io/v1"
    rotate()
    proxy = Proxy(group.sandbox)
    proxy.refuse(401, is_expired)
    user = {"exec": {"apiVersion": version, "command": "cat", "args": [str(printed)]}}
    kubeconfig = group.folder / "kubeconfig"
    write_kubeconfig(kubeconfig, proxy.server, group.sandbox.authority, user)
    (group.folder / "pykube.py").write_text("raise ImportError")  # kopf would prefer it, and fail.
    modules = os.pathsep.join([str(group.folder), os.environ.get("PYTHONPATH", "")])
    group.start(KUBECONFIG=str(kubeconfig), PYTHONPATH=modules)
    yield group, rotate
    group.kill()
    proxy.close()


def test_a_kind_that_no_handler_names_gets_a_warning(group):
    (source := group.folder / "typo.py").write_text(
        "import kopf, specstatus.kopf\n"
        f"kopf.on.create({group.name!r}, 'Ticket')(lambda **_: None)\n"
        f"kopf.on.create('other.example', 'tickets')(lambda **_: None)\n"
        f"specstatus.kopf.report_status({group.name!r}, 'v1', 'tickets')\n"
        "specstatus.kopf.report_status('other.example', 'v1', 'tikets')\n"
    )
    group.install("tickets")
    group.start(source)
    group.create("tickets", size=1).reaches("Ready")
    [warning] = [line for line in group.log().splitlines() if "gets no status" in line]
    assert "tikets.other.example" in warning
