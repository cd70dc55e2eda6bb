"""Each behaviour of kopf or of the `kubernetes` client that runner.py or client.py works around.

When one of these tests fails, the behaviour has gone, and its work-around can go too.
"""

import json
import logging
import sys

import kopf
import kubernetes
import pytest
import urllib3

from specstatus.sandbox import wait_for
from specstatus.sandbox.cluster import write_kubeconfig
from specstatus.sandbox.processes import free_ports
from tests.e2e.support.operators import PlainKopfProcess
from tests.e2e.support.space import APPLY

pytestmark = [pytest.mark.sandbox_only("it starts processes"), pytest.mark.slow]
ON_EVENT = """
import kopf

@kopf.on.event("v1", "configmaps")
@kopf.on.event("apps", "v1", "deployments")
def on_event(type, name, **_):
    print(f"<{type} {name}>", flush=True)
    if name == "failing":
        raise kopf.TemporaryError("Try again.", delay=0)
"""


@pytest.fixture
def start_bare_kopf(cluster, space, proxy, tmp_path):
    """Runs an on.event handler with kopf's default settings. Returns a function for its log."""
    started = []

    def start(*flags):
        (source := tmp_path / "bare.py").write_text(ON_EVENT)
        user = json.loads(cluster.kubeconfig.read_text())["users"][0]["user"]
        path = write_kubeconfig(tmp_path / "kubeconfig", proxy.server, cluster.authority, user)
        command = [sys.executable, "-m", "kopf", "run", "--standalone", "-n", space.name, *flags]
        started.append(cluster.spawn(space.name, [*command, source], {"KUBECONFIG": str(path)}))
        return lambda: cluster.output(space.name)

    yield start
    for process in started:
        process.kill()


def create_config_map(space, name, **metadata):
    space.api.create(f"{space.path}/configmaps", {"metadata": {"name": name, **metadata}})


def test_kopf_never_retries_on_event(space, start_bare_kopf):
    create_config_map(space, "failing")
    log = start_bare_kopf()
    wait_for(lambda: "Try again." in log(), "the failure")
    space.api.delete(f"{space.path}/configmaps/failing")
    wait_for(lambda: "<DELETED failing>" in log(), "the next event")
    assert log().count(" failing>") == 2


def test_kopf_removes_another_operators_finalizer(space, start_bare_kopf):
    create_config_map(space, "a", finalizers=["kopf.zalando.org/KopfFinalizerMarker"])
    start_bare_kopf()
    path = f"{space.path}/configmaps/a"
    wait_for(lambda: "finalizers" not in space.api.get(path)["metadata"], "kopf to remove it")


def test_kopf_lists_crds_and_namespaces(cluster, start_bare_kopf):
    mark = cluster.audit.mark()
    start_bare_kopf()

    def listed():
        requests = cluster.audit.requests(mark)
        return {each.resource for each in requests if "kopf" in each.agent and each.verb == "list"}

    wait_for(lambda: {"customresourcedefinitions", "namespaces"} <= listed(), "both lists")


def test_kopf_stays_healthy_without_a_kind_that_discovery_once_lacked(
    space, proxy, start_bare_kopf
):
    address = f"http://127.0.0.1:{free_ports(1)[0]}/healthz"
    proxy.hide_group("apps")
    log = start_bare_kopf(f"--liveness={address}")
    wait_for(lambda: "Unresolved resources" in log(), "the warning")
    proxy.heal()
    space.create_stranger("unseen")
    create_config_map(space, "later")
    wait_for(lambda: " later>" in log(), "an event of the other kind")
    assert "unseen" not in log()
    assert urllib3.request("GET", address).status == 200


def test_kopf_misses_a_deletion_while_its_watch_is_down_and_the_runner_finds_it(
    space, proxy, start_plain_kopf, tmp_path
):
    (beside := tmp_path / "beside.py").write_text(
        "import kopf, foo_operator.runner\n"
        "foo_operator.runner.AT_REST = 5\n"
        "@kopf.on.startup()\n"
        "def quiet(settings, **_): settings.scanning.disabled = True\n"
        "@kopf.on.event('apps', 'v1', 'deployments')\n"
        "def show(type, name, **_): print(f'<{type} {name}>', flush=True)\n"
    )
    space.create_stranger("marker")
    operator = start_plain_kopf(f"--namespace={space.name}", via=proxy, beside=[beside])
    space.create_ready(replicas=0)
    proxy.hold(lambda request: request.path.endswith("/deployments"))
    proxy.cut()
    wait_for(lambda: proxy.held, "kopf to ask for its watch again")
    space.api.delete(space.child_path())
    space.wait_child(lambda child: True)

    proxy.fail_watches(410)  # As from a server that has restarted. kopf then lists again.
    proxy.release()
    wait_for(lambda: operator.log().count("<None marker>") > 1, "the new list")
    assert "<DELETED a>" not in operator.log()


def test_kopf_may_take_ten_minutes_to_exit():
    assert kopf.OperatorSettings().process.ultimate_exiting_timeout == 600


def test_kopfs_login_drops_the_proxy(cluster, monkeypatch):
    operator = PlainKopfProcess(cluster)
    operator.set_in_kubeconfig({"proxy-url": "http://127.0.0.1:1"})
    monkeypatch.setattr(kubernetes.client.Configuration, "_default", None)
    load = kubernetes.config.load_kube_config
    monkeypatch.setattr(
        kubernetes.config, "load_kube_config", lambda: load(operator.env["KUBECONFIG"])
    )
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    login = kopf.login_via_client(logger=logging.getLogger(), settings=kopf.OperatorSettings())
    assert kubernetes.client.Configuration.get_default_copy().proxy == "http://127.0.0.1:1"
    assert (login.proxy_url, login.trust_env) == (None, False)


@pytest.fixture
def api(cluster):
    with kubernetes.config.new_client_from_config(str(cluster.kubeconfig)) as client:
        yield client


def test_the_client_has_no_default_timeout(api, space):
    timeouts, pool = [], api.rest_client.pool_manager
    send = pool.request
    pool.request = lambda *arguments, **options: (
        timeouts.append(options["timeout"]) or send(*arguments, **options)
    )
    kubernetes.client.CustomObjectsApi(api).list_namespaced_custom_object(
        "apps", "v1", space.name, "deployments"
    )
    assert timeouts == [None]


def test_custom_objects_api_cannot_reach_the_core_group(api, space):
    with pytest.raises(kubernetes.client.ApiException, match="404"):
        kubernetes.client.CustomObjectsApi(api).list_namespaced_custom_object(
            "", "v1", space.name, "services"
        )


def test_the_client_cannot_apply_an_emoji(api, space):
    def apply(text):
        body = space.create_stranger(f"a{len(text)}")
        metadata = {"name": body["metadata"]["name"], "annotations": {"text": text}}
        body = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata}
        where = "apps", "v1", space.name, "deployments", metadata["name"]
        kubernetes.client.CustomObjectsApi(api).patch_namespaced_custom_object(
            *where, body, field_manager="test", _content_type=APPLY
        )

    apply("plain")
    with pytest.raises(kubernetes.client.ApiException, match="error decoding YAML"):
        apply("\U0001f600")
