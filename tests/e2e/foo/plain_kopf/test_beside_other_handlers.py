"""Foo's module changes nothing for the handlers that kopf has loaded beside it."""

import json

import pytest

from specstatus.sandbox import wait_for
from tests.e2e.support.proxy import writes
from tests.e2e.support.space import FOO

pytestmark = [pytest.mark.sandbox_only("it starts processes"), pytest.mark.slow]
KOPFS_FINALIZER = "kopf.zalando.org/KopfFinalizerMarker"
ON_DELETE = """
@kopf.on.delete("{kind}")
def clean_up(name, **_):
    print("cleaned up", name, flush=True)
"""
ON_EVENT = """
@kopf.on.event("{kind}")
def see(name, **_):
    print("saw", name, flush=True)
"""


@pytest.fixture
def start_beside(cluster, space, start_plain_kopf, tmp_path):
    """The other handlers need more permissions than Foo's, so it runs as the administrator."""

    def start(source, **options):
        (file := tmp_path / "other.py").write_text(f"import kopf\n{source}")
        env = {} if "via" in options else {"KUBECONFIG": str(cluster.kubeconfig)}
        return start_plain_kopf(f"--namespace={space.name}", beside=[file], env=env, **options)

    return start


def finalizers(space, path):
    return space.api.get(path)["metadata"].get("finalizers")


def test_a_deletion_handler_runs_for_an_object_from_before(space, start_beside):
    space.api.create(
        f"{space.path}/configmaps", {"metadata": {"name": "old", "finalizers": [KOPFS_FINALIZER]}}
    )
    operator = start_beside(ON_DELETE.format(kind="configmaps"))
    space.create_ready(replicas=0)
    space.kubectl("delete", "configmap/old", "--timeout=30s")
    assert "cleaned up old" in operator.log()


def test_a_deletion_handler_for_foo_itself_runs(space, start_beside):
    operator = start_beside(ON_DELETE.format(kind="foos"))
    space.create_ready(replicas=0)
    wait_for(lambda: finalizers(space, space.foo_path()), "kopf's finalizer")
    assert finalizers(space, space.foo_path()) == [KOPFS_FINALIZER]
    space.kubectl("delete", "foo/a", "--timeout=30s")
    assert "cleaned up a" in operator.log()


@pytest.mark.parametrize("name", ["deployments", "deploy"])
def test_a_handler_for_deployments_sees_them_all(space, start_beside, name):
    space.create_stranger("theirs")
    operator = start_beside(ON_EVENT.format(kind=name))
    space.create_ready(replicas=0)
    assert "saw theirs" in operator.log()


def test_ready_goes_with_the_marks_of_a_child_whose_kind_has_another_handler(space, start_beside):
    start_beside(ON_EVENT.format(kind="deployments"))
    space.create_ready(replicas=0)
    space.api.merge(space.child_path(), {"metadata": {"ownerReferences": None, "labels": None}})
    space.stalled("NameTaken")


@pytest.mark.parametrize("beside", [None, "configmaps"])
def test_it_fetches_only_its_own_deployments_and_keeps_a_foreign_finalizer(
    cluster, space, start_plain_kopf, start_beside, beside
):
    mark = cluster.audit.mark()
    operator = start_beside(ON_DELETE.format(kind=beside)) if beside else start_plain_kopf()
    space.create_ready(replicas=0)
    paths = space.foo_path(), space.child_path()
    for path in paths:
        space.api.merge(path, {"metadata": {"finalizers": [KOPFS_FINALIZER]}})
    space.edit(replicas=1)  # kopf takes the events of an object in order.
    space.ready()
    found = [finalizers(space, path) for path in paths]
    for path in paths:
        space.api.merge(path, {"metadata": {"finalizers": None}})

    assert found == [[KOPFS_FINALIZER]] * 2
    of_kopf = [request for request in cluster.audit.requests(mark) if "kopf" in request.agent]
    assert not [r for r in of_kopf if r.is_write and r.resource in ("foos", "deployments")]
    lists = [r.uri for r in of_kopf if (r.verb, r.resource) == ("list", "deployments")]
    assert lists
    assert all("labelSelector=try.com" in uri for uri in lists)
    assert "ERROR" not in operator.log()  # As for a lack of permission to watch CRDs.


def test_kopfs_settings_and_login_stay_as_they_are(cluster, space, start_beside):
    operator = start_beside(f"""
import json, kubernetes

@kopf.on.login()
def log_in(**arguments):
    global settings
    settings = arguments["settings"]
    token = json.load(open({str(cluster.kubeconfig)!r}))["users"][0]["user"]["token"]
    return kopf.ConnectionInfo(
        server={cluster.server!r}, ca_path={str(cluster.authority)!r}, token=token
    )

@kopf.on.event("configmaps")
async def show(**_):
    fresh = kopf.OperatorSettings()
    print("found", json.dumps({{
        "finalizer": settings.persistence.finalizer == fresh.persistence.finalizer,
        "scanning": settings.scanning == fresh.scanning,
        "process": settings.process == fresh.process,
        "client": not kubernetes.client.Configuration.get_default_copy().api_key,
    }}), flush=True)
""")
    space.create_ready(replicas=0)
    space.kubectl("create", "configmap", "a")
    operator.wait_until_logged("found {")
    found = json.loads(operator.log().partition("found ")[2].splitlines()[0])
    assert found == dict.fromkeys(["finalizer", "scanning", "process", "client"], True)
    assert operator.log().count("Activity 'log") == 1


def test_writes_that_hang_keep_no_other_handler_waiting(space, proxy, start_beside):
    proxy.hold(writes("/deployments/"))
    operator = start_beside(
        """
import asyncio, concurrent.futures

@kopf.on.startup()
async def few_threads(settings, **_):
    settings.scanning.disabled = True
    asyncio.get_running_loop().set_default_executor(concurrent.futures.ThreadPoolExecutor(1))

@kopf.on.event("foos")
async def see(spec, **_):
    await asyncio.to_thread(print, "saw", spec["replicas"], flush=True)
""",
        via=proxy,
    )
    space.create(replicas=0)
    wait_for(lambda: proxy.held, "a write to hang")
    space.edit(replicas=7)
    wait_for(lambda: "saw 7" in operator.log(), "the other handler", timeout=30)
    assert proxy.held == 1
    assert space.list(FOO)[0]["status"] == {"observedGeneration": -1}
