"""The controller and the probe, as processes, behind proxies and with plugins that misbehave."""

import base64
import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psutil
import pytest
import trustme

from foo_operator.model import FOO
from specstatus.sandbox import Sandbox, wait_for
from specstatus.sandbox.cluster import write_kubeconfig
from specstatus.sandbox.processes import free_ports
from tests.access.plugin import VERSION, Plugin, revocable_token
from tests.access.servers import tunnel_to
from tests.e2e.support.operators import OperatorProcess
from tests.e2e.support.proxy import Proxy, writes
from tests.e2e.support.space import DEPLOY, Space, manifest

pytestmark = pytest.mark.slow

ABSENT = {"apiVersion": VERSION, "command": "absent", "installHint": "Ask IT."}


@pytest.fixture(scope="module")
def sandbox():
    """Not the shared one, where another test's operator could do the work of ours."""
    with Sandbox() as sandbox:
        sandbox.install(DEPLOY / "crds", DEPLOY / "rbac")
        yield sandbox


@pytest.fixture
def space(sandbox):
    space = Space(sandbox, {})
    yield space
    space.close()


@pytest.fixture
def start(sandbox, space):
    started = []

    def start(user=None, cluster=None, ready=True, **env):
        operator = OperatorProcess(
            sandbox, f"--namespace={space.name}", user=user, short_timeouts=True, env=env
        )
        path = Path(operator.env["KUBECONFIG"])
        config = json.loads(path.read_text())
        config["clusters"][0]["cluster"] |= cluster or {}
        path.write_text(json.dumps(config))
        started.append(operator)
        operator.start()
        if ready:
            operator.wait_until_ready()
        return operator

    yield start
    for operator in started:
        operator.kill()
        print(operator.log())


@pytest.fixture
def plugin(tmp_path):
    return Plugin(tmp_path)


@pytest.fixture
def token(sandbox):
    return lambda: revocable_token(sandbox, "foo-system", "foo-operator")


def test_it_impersonates_with_a_certificate_through_a_proxy(sandbox, space, start):
    key = (sandbox.folder / "ca.key").read_bytes()
    authority = trustme.CA.from_pem(sandbox.authority.read_bytes(), key)
    admin = authority.issue_cert("a.invalid", common_name="a", organization_name="system:masters")
    user = {
        "client-certificate-data": base64.b64encode(admin.cert_chain_pems[0].bytes()).decode(),
        "client-key-data": base64.b64encode(admin.private_key_pem.bytes()).decode(),
        "as": "system:serviceaccount:foo-system:foo-operator",
        "as-uid": "7",
        "as-groups": ["a", "b"],
        "as-user-extra": {"example.com/scope": ["c", "d"]},
    }
    cluster = {"server": "https://cluster.invalid", "tls-server-name": "127.0.0.1"}
    with tunnel_to(sandbox.port) as proxy:
        start(user, cluster, HTTPS_PROXY=f"me:p%40ss@{proxy.address}")
        space.create_ready()
    login = f"Basic {base64.b64encode(b'me:p@ss').decode()}"
    assert set(proxy.seen) == {("cluster.invalid:443", login)}
    entries = map(json.loads, (sandbox.folder / "audit.jsonl").read_text().splitlines()[:-1])
    acted = [entry.get("impersonatedUser") for entry in entries if entry["user"]["username"] == "a"]
    expected = {"username": user["as"], "uid": "7", "extra": user["as-user-extra"]}
    assert acted
    assert all(who == expected | {"groups": ["a", "b", "system:authenticated"]} for who in acted)


def test_it_passes_an_https_proxy(sandbox, start):
    with tunnel_to(sandbox.port, sandbox.certificate) as proxy:
        start(cluster={"proxy-url": proxy.url})
    assert proxy.seen


def test_loopback_is_not_proxied_and_a_dead_proxy_is_named(start):
    proxy = f"127.0.0.1:{free_ports(1)[0]}"
    start(HTTPS_PROXY=proxy).kill()
    elsewhere = {"server": "https://cluster.invalid"}
    operator = start(cluster=elsewhere, ready=False, HTTPS_PROXY=f"me:secret@{proxy}")
    operator.wait_until_unready(f"through the proxy {proxy} (HTTPS_PROXY): Connection refused")
    assert "secret" not in operator.log()


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"cluster": {"proxy-url": "socks5://127.0.0.1:1"}}, "proxy-url is a socks5 proxy"),
        ({"user": {"exec": ABSENT}}, "installed. Ask IT."),
    ],
)
def test_what_cannot_work_ends_it_with_one_line(start, settings, says):
    operator = start(ready=False, **settings)
    assert operator.process.wait(60) == 1
    [line] = operator.log().splitlines()
    assert says in line


def test_a_valid_token_outlives_a_failed_renewal(space, start, plugin, token):
    plugin.give(token()[0], seconds=1)  # The server accepts it for much longer.
    operator = start(plugin.user)
    plugin.once("exit 1")
    operator.wait_until_logged("failed with exit code 1. Keeping the old credentials")
    assert operator.readyz() == "ok"
    space.create_ready()
    assert "rejects our credentials" not in operator.log()


def test_it_recovers_from_a_plugin_that_hangs_once(space, start, plugin, token):
    first, revoke = token()
    plugin.give(first)
    operator = start(plugin.user)
    plugin.give(token()[0])
    plugin.once("exec sleep 600")
    revoke()
    operator.wait_until_unready("rejects our credentials")
    hung = plugin.calls()[1]
    wait_for(lambda: operator.readyz() == "ok", "it to recover", timeout=60)
    space.create_ready()
    assert "did not answer in 30 s" in operator.log()
    assert not psutil.pid_exists(hung)


def test_sigterm_ends_it_and_a_plugin_that_hangs(start, plugin, token):
    plugin.give(token()[0], seconds=1)
    operator = start(plugin.user)
    plugin.once("exec sleep 600")
    wait_for((plugin.folder / "done").exists, "the plugin to hang")
    hung = psutil.Process(plugin.calls()[-1])
    operator.process.terminate()
    assert operator.process.wait(10) == 0  # The plugin would get 30 s.

    def has_ended():
        try:
            return hung.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(has_ended, "the plugin to end", timeout=10)


def test_a_warning_is_logged_once(sandbox, space, start):
    warn = {"pod-security.kubernetes.io/warn": "restricted"}
    sandbox.api.merge(space.path, {"metadata": {"labels": warn}})
    operator = start()
    for name in "ab":
        space.create_ready(name)
    assert operator.log().count("would violate PodSecurity") == 1


def test_retry_after_on_a_503_is_honoured_with_a_cap(sandbox, space, start):
    with closing(Proxy(sandbox)) as proxy:
        operator = start(cluster={"server": proxy.server})
        proxy.refuse(503, writes(), retry_after=3600)
        space.create()
        wait_for(lambda: len(proxy.refused) > 2, "a third attempt")
        operator.kill()
    assert proxy.refused[2] - proxy.refused[0] >= 4  # Its own pauses are at most 1 s here.


def test_the_probe_renews_a_token_and_removes_its_copy(sandbox, space, start, plugin, tmp_path):
    start()
    sandbox.kubectl("create", "serviceaccount", "tester", f"--namespace={space.name}")
    binding = ("--clusterrole=cluster-admin", f"--serviceaccount={space.name}:tester")
    sandbox.kubectl("create", "clusterrolebinding", space.name, *binding)
    first, revoke = revocable_token(sandbox, space.name, "tester")
    plugin.give(first)
    config = write_kubeconfig(tmp_path / "config", sandbox.server, sandbox.authority, plugin.user)
    (tmp_path / "foo.json").write_text(json.dumps(manifest()))
    command = [Path(sys.executable).with_name("specstatus"), "probe", tmp_path / "foo.json"]
    # The server remembers a token for 10 s, so the probe has to last longer than that.
    command += [f"--kubeconfig={config}", f"--namespace={space.name}", "--rest=12"]
    with subprocess.Popen([*command, '--change={"spec":{"replicas":2}}']) as probe:
        wait_for(lambda: space.list(FOO), "the probe's copy")
        plugin.give(sandbox.service_account_token(space.name, "tester"))
        revoke()
    assert (probe.returncode, len(plugin.calls()), space.list(FOO)) == (0, 2, [])
