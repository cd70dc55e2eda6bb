"""The blocking client over time: renewed credentials, warnings and requests to wait."""

import json
import os
import pty
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from specstatus import client
from specstatus.access import load_credentials
from specstatus.client import Client
from specstatus.errors import ApiError
from specstatus.sandbox.cluster import write_kubeconfig
from specstatus.sandbox.processes import free_ports
from tests.access.plugin import Plugin
from tests.access.servers import answering

DEFAULT = "/api/v1/namespaces/default"


@pytest.fixture
def plugin(tmp_path):
    return Plugin(tmp_path)


@pytest.fixture
def admin(sandbox):
    return dict(sandbox.api.credentials.headers)["Authorization"].split()[1]


@pytest.fixture
def connect(sandbox, tmp_path):
    def make(user, server=sandbox.server):
        path = write_kubeconfig(tmp_path / "config", server, sandbox.authority, user)
        return Client(load_credentials(str(path)))

    return make


@pytest.fixture
def clock(monkeypatch):
    """The client's clock, which a test moves, and which notes each pause."""
    clock = SimpleNamespace(ahead=0, pauses=[], time=lambda: time.time() + clock.ahead)
    clock.sleep = clock.pauses.append
    monkeypatch.setattr(client, "time", clock)
    return clock


def test_a_refused_token_is_renewed(connect, plugin, admin):
    plugin.give("ended")
    api = connect(plugin.user)
    plugin.once("exit 3")
    with pytest.raises(ApiError, match=r"Unauthorized\. .* plugin sh failed with exit code 3"):
        api.get(DEFAULT)
    plugin.give(admin)
    assert api.get(DEFAULT)["kind"] == "Namespace"
    assert len(plugin.calls()) == 3


def test_a_token_is_renewed_before_its_end_and_kept_if_that_fails(connect, plugin, admin, clock):
    plugin.give(admin, seconds=3600)
    api = connect(plugin.user)
    plugin.once("exit 1")
    for clock.ahead, calls in ((3000, 1), (3500, 2), (3501, 2), (3550, 3)):
        assert api.get(DEFAULT)["kind"] == "Namespace"
        assert len(plugin.calls()) == calls


def test_a_plugin_that_hangs_is_ended(connect, plugin, monkeypatch):
    plugin.give("ended")
    api = connect(plugin.user)
    plugin.once("exec sleep 600")
    monkeypatch.setattr("specstatus.access.credentials._RENEWAL_TIMEOUT", 0.2)
    with pytest.raises(ApiError, match=r"did not answer in 0\.2 s"):
        api.get(DEFAULT)


@pytest.mark.parametrize(("mode", "told"), [("Never", "false"), ("IfAvailable", "true")])
def test_a_plugin_gets_the_terminal_only_if_it_may(sandbox, plugin, tmp_path, mode, told):
    plugin.give("any")
    plugin.once('{ [ -t 0 ] && echo true || echo false; echo "$KUBERNETES_EXEC_INFO"; } >&2')
    plugin.user["exec"]["interactiveMode"] = mode
    path = write_kubeconfig(tmp_path / "config", sandbox.server, sandbox.authority, plugin.user)
    script = "import sys, specstatus.access as a; a.load_credentials(sys.argv[1])"
    ends = pty.openpty()
    command = [sys.executable, "-c", script, path]
    run = subprocess.run(command, stdin=ends[1], capture_output=True, text=True, check=True)
    for end in ends:
        os.close(end)
    has_terminal, info = run.stderr.splitlines()
    assert (has_terminal, json.loads(info)["spec"]["interactive"]) == (told, told == "true")


def test_each_warning_is_logged_once(connect, admin, caplog):
    api = connect({"token": admin})
    for _ in range(2):
        body = {"metadata": {"name": "a"}, "größe": 1, "b, c": 2}
        api.create(f"{DEFAULT}/configmaps", body, dryRun="All")
    assert sorted(caplog.messages) == [
        'The API server warns: unknown field "b, c"',
        'The API server warns: unknown field "größe"',
    ]


@pytest.mark.parametrize(
    ("answers", "pauses", "code"),
    [
        ([(503, "1"), (429, "3600"), (200, "")], [1, 10], None),
        ([(500, "")], [], 500),
        ([(403, "1")], [], 403),
        ([(504, "2")] * 6, [2] * 5, 504),
    ],
)
def test_retry_after_is_honoured_with_a_cap(connect, clock, answers, pauses, code):
    script = ((status, b"{}", {"Retry-After": pause}) for status, pause in answers)
    with answering(lambda _: next(script)) as server:
        try:
            connect({}, server.url).create("/a", {"b": 1})
            refused = None
        except ApiError as error:
            refused = error.code
    assert (list(filter(None, clock.pauses)), refused) == (pauses, code)
    assert [request.body for request in server.seen] == [b'{"b": 1}'] * len(answers)


def test_plain_http_gets_no_token_and_keeps_its_path_and_groups(connect, monkeypatch):
    with answering(lambda _: (200, b"{}")) as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.address)
        connect({"token": "t", "as": "a", "as-groups": ["b", "c"]}, "cluster.invalid/k8s").get(
            "/api"
        )
    [request] = proxy.seen
    assert request.path.rstrip("?") == "http://cluster.invalid/k8s/api"
    assert request.headers["Authorization"] is None
    assert request.headers.get_all("Impersonate-Group") == ["b", "c"]


def test_a_dead_proxy_is_named_without_its_password(connect, monkeypatch):
    [port] = free_ports(1)
    monkeypatch.setenv("HTTPS_PROXY", f"http://me:secret@127.0.0.1:{port}")
    with pytest.raises(ApiError) as failure:
        connect({"token": "t"}, "https://cluster.invalid").get("/api")
    assert f"through the proxy 127.0.0.1:{port} (HTTPS_PROXY)" in str(failure.value)
    assert "secret" not in str(failure.value)
