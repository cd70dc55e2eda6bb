import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from specstatus.access import CredentialsError, load_credentials
from specstatus.client import Client


@pytest.fixture
def save(tmp_path):
    def write(current="a", server="https://127.0.0.1:1", token="first"):
        servers = {"a": server, "b": "https://127.0.0.1:2"}
        config = {
            "current-context": current,
            "contexts": [
                {"name": n, "context": {"cluster": n, "user": n, "namespace": ""}} for n in servers
            ],
            "clusters": [{"name": n, "cluster": {"server": servers[n]}} for n in servers],
            "users": [{"name": n, "user": {"token": f"{n}-{token}"}} for n in servers],
        }
        (tmp_path / "config").write_text(json.dumps(config))
        return str(tmp_path / "config")

    return write


def test_a_reload_follows_a_new_token_but_never_to_another_cluster(save):
    credentials = load_credentials(save())
    save(current="b", token="second")
    assert credentials.reloaded().headers == [("Authorization", "Bearer a-second")]
    save(server="https://127.0.0.1:3", token="third")
    assert credentials.reloaded().headers == [("Authorization", "Bearer a-first")]


def test_an_empty_namespace_is_the_default_one(save):
    assert load_credentials(save()).namespace == "default"


@pytest.fixture
def pod(tmp_path, monkeypatch, sandbox):
    folder = tmp_path / "serviceaccount"
    folder.mkdir()
    (folder / "token").write_text(dict(sandbox.api.credentials.headers)["Authorization"].split()[1])
    (folder / "ca.crt").write_bytes(sandbox.authority.read_bytes())
    (folder / "namespace").write_text("pods")
    monkeypatch.setattr("specstatus.access.credentials._SERVICE_ACCOUNT", folder)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(sandbox.port))
    monkeypatch.setenv("HOME", str(tmp_path))
    return folder


def test_a_pods_account_goes_after_kubeconfig_and_before_the_default_file(save, pod, monkeypatch):
    (pod.parent / ".kube").mkdir()
    default = Path(save()).rename(pod.parent / ".kube/config")
    credentials = load_credentials()
    assert (credentials.kubeconfig, credentials.namespace) == (None, "pods")
    assert Client(credentials).get("/api/v1/namespaces/default")["kind"] == "Namespace"
    (pod / "token").write_text("rotated")
    assert credentials.reloaded().headers == [("Authorization", "Bearer rotated")]

    monkeypatch.setenv("KUBECONFIG", os.devnull)
    assert load_credentials().kubeconfig is None
    with pytest.raises(CredentialsError, match="no such file"):
        load_credentials("~nobody-here/config")
    monkeypatch.delenv("KUBECONFIG")
    assert load_credentials(context="b").server == "https://127.0.0.1:2"
    monkeypatch.setenv("KUBECONFIG", str(default))
    credentials = load_credentials()
    assert (credentials.server, credentials.namespace) == ("https://127.0.0.1:1", "pods")


def test_what_kubectl_refuses_and_stored_setups_rely_on(save, monkeypatch):
    path = Path(save())
    monkeypatch.setenv("HOME", str(path.parent))
    assert load_credentials("~/config").context == "a"
    assert load_credentials(f"absent{os.pathsep}{path}").context == "a"


@pytest.mark.parametrize(
    ("host", "no_proxy", "direct"),
    [
        ("api.example.com", "example.com", True),
        ("example.com", "EXAMPLE.com", True),
        ("api.example.com", "*.example.com", True),
        ("example.com", ".example.com", False),
        ("myexample.com", "example.com", False),
        ("example.com", "example.com:443", True),
        ("example.com:6443", "example.com:443", False),
        ("192.0.2.7", "192.0.2.1/24", True),
        ("192.0.2.7", "2.7", False),
        ("[2001:db8::1]", "2001:db8::/32", True),
        ("[2001:db8::1]:6443", "[2001:db8::1]:6443", True),
        ("[::1]", "", True),
        ("127.9.9.9", "", True),
    ],
)
def test_no_proxy_follows_go(save, monkeypatch, host, no_proxy, direct):
    monkeypatch.setenv("HTTPS_PROXY", "127.0.0.1:1")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    proxy = load_credentials(save(server=f"https://{host}")).proxy
    assert proxy == (None if direct else "http://127.0.0.1:1")


@pytest.mark.parametrize(
    ("proxy", "token", "says"),
    [
        ("socks5://me:secret@127.0.0.1:1", "secret", "HTTPS_PROXY is a socks5 proxy; only http"),
        ("http://me:secret/@127.0.0.1:1", "secret", "HTTPS_PROXY is not a URL"),
        ("", "secret\nX: y", "Authorization header would hold a control character"),
    ],
)
def test_a_refusal_names_the_setting_and_no_secret(save, monkeypatch, proxy, token, says):
    monkeypatch.setenv("HTTPS_PROXY", proxy)
    with pytest.raises(CredentialsError, match=says) as refusal:
        load_credentials(save(server="https://cluster.invalid", token=token))
    assert "secret" not in str(refusal.value).rpartition("config:")[2]


def test_loading_imports_nothing_heavy(save):
    script = (
        "import sys, specstatus.access as a; a.load_credentials(sys.argv[1]); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script, save()], text=True).split()
    assert not {"kubernetes", "requests", "urllib3", "aiohttp"} & set(loaded)
