import json

import pytest

from specstatus.access import load_credentials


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
    assert credentials.reloaded().headers == {"Authorization": "Bearer a-second"}
    save(server="https://127.0.0.1:3", token="third")
    assert credentials.reloaded().headers == {"Authorization": "Bearer a-first"}


def test_an_empty_namespace_is_the_default_one(save):
    assert load_credentials(save()).namespace == "default"


def test_kubeconfig_goes_before_a_pods_service_account(save, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBECONFIG", save())
    assert load_credentials().server == "https://127.0.0.1:1"
