"""What one object or one namespace does, the others do not feel."""

import pytest

from specstatus.sandbox import Sandbox, wait_for
from tests.e2e.support.hostility import UNREADABLE, create_forged_deployment, create_oversized_foo
from tests.e2e.support.operators import OperatorProcess
from tests.e2e.support.parents import scripted_operator
from tests.e2e.support.space import DEPLOY, FOO, env, is_in, manifest
from tests.e2e.support.webhook import refusing

pytestmark = [pytest.mark.sandbox_only("it runs webhooks and processes"), pytest.mark.slow]
FLOW_CONTROL = "/apis/flowcontrol.apiserver.k8s.io/v1"


def test_forged_managed_fields_are_named_and_stop_nothing(space, start_operator):
    create_forged_deployment(space, "forged")
    operator = start_operator()
    space.create_ready()
    assert f"Cannot read Deployment {space.name}/forged" in operator.log()
    assert operator.metric("unreadable_total", kind="Deployment")
    assert operator.readyz() == "ok"


def test_an_object_too_deep_for_python_stops_neither_a_watch_nor_a_list():
    with Sandbox(controllers=False) as sandbox:  # Of its own, since the recorder could not read it.
        sandbox.install(DEPLOY / "crds", DEPLOY / "rbac")
        operator = OperatorProcess(sandbox)
        operator.start()
        operator.wait_until_ready()
        sandbox.kubectl("create", "deployment", "deep", "--image=none")
        entry = '{"manager": "foo-operator", "operation": "Apply", "apiVersion": "apps/v1",'
        entry += (
            ' "fieldsType": "FieldsV1", "fieldsV1": ' + '{"f:spec": ' * 3000 + "{}" + "}" * 3001
        )
        sandbox.kubectl(
            "patch",
            "deploy/deep",
            "--type=merge",
            "-p",
            f'{{"metadata": {{"managedFields": [{entry}]}}}}',
        )
        sandbox.kubectl("label", "deploy/deep", "app.kubernetes.io/managed-by=foo-operator")
        for name in ("watched", "listed"):
            sandbox.api.create(FOO.path("default"), manifest(name))
            sandbox.kubectl("wait", f"foo/{name}", "--for=condition=Reconciling")
            operator.stop()
            operator.start()
        stored = sandbox.kubectl("get", "--raw", "/apis/apps/v1/deployments").stdout
        assert stored.count('{"f:spec":') >= 3000
        assert "ERROR" not in operator.log()


def test_an_unreadable_foo_says_so_itself(space, start_operator):
    operator = start_operator()
    space.create_ready(replicas=0)
    space.edit(**UNREADABLE)
    assert "spec.resources" in str(space.stalled("Unreadable")["status"])
    assert operator.readyz() == "ok"
    space.edit(resources=None)
    space.ready()


def test_a_foo_with_no_room_for_a_status_is_named_in_the_log(space, start_operator):
    create_oversized_foo(space, "huge")
    operator = start_operator()
    operator.wait_until_logged(f"{space.name}/huge generation 1: Cannot write a status")
    wait_for(lambda: operator.metric("reconciles_total", result="error") > 6, "more attempts")
    space.create_ready()
    assert operator.readyz() == "ok"


@pytest.mark.parametrize("resource", ["deployments", "foos/status"])
@pytest.mark.parametrize(
    "answer",
    [
        refusing(429, retryAfterSeconds=3600),
        refusing(403, 'User "x" cannot patch resource "foos" in API group "try.com"'),
        refusing(401),
    ],
    ids=["429", "like RBAC", "401"],
)
def test_a_webhooks_refusal_stays_in_its_namespace(
    new_space, start_operator, start_webhook, timed, answer, resource
):
    hostile, other = new_space(), new_space()
    operator = start_operator()
    webhook = start_webhook(hostile, answer, [resource])
    hostile.create()
    wait_for(lambda: webhook.calls > 6, "repeated refusals")
    with timed(f"Another namespace is served beside a webhook that refuses {resource}", 10):
        other.create_ready()
    assert operator.readyz() == "ok"
    assert "tenant.example.com" in operator.log()
    webhook.close()
    hostile.ready()


def test_a_pause_that_the_server_names_is_capped(space, start_operator, proxy, timed):
    start_operator(via=proxy)
    proxy.refuse(429, lambda request: request.method != "GET", retry_after=3600)
    space.create()
    wait_for(lambda: proxy.refused, "a refusal")
    with timed("A 429 asks for an hour", 10):
        proxy.heal()
        space.ready()


def test_writes_that_hang_leave_workers_for_the_others(
    new_space, start_operator, start_webhook, timed
):
    hostile, other = new_space(), new_space()
    start_operator(short_timeouts=False)
    webhook = start_webhook(hostile, None, timeoutSeconds=30)
    webhook.answer = webhook.hang
    for number in range(80):
        hostile.create(f"foo-{number}", replicas=0)
    wait_for(lambda: webhook.calls >= 16, "all the workers to hang")
    with timed("Another namespace is observed beside 80 Foos behind a dead webhook", 2):
        other.create()
        other.wait(lambda foo: foo["status"]["observedGeneration"] == 1)
    assert {foo["status"]["observedGeneration"] for foo in hostile.list(FOO)} == {-1}


def test_writes_that_hang_do_not_prolong_a_pause(
    new_space, start_operator, start_webhook, proxy, timed
):
    hostile, other = new_space(), new_space()
    start_operator(via=proxy, short_timeouts=False)
    webhook = start_webhook(hostile, None, timeoutSeconds=30)
    webhook.answer = webhook.hang
    for number in range(16):
        hostile.create(f"foo-{number}", replicas=0)
    wait_for(lambda: webhook.calls >= 16, "all the workers to hang")
    proxy.refuse(429, retry_after=1)
    other.create()
    wait_for(lambda: proxy.refused, "a refusal")
    with timed("A 429 ends while another namespace's webhook hangs", 10):
        proxy.heal()
        other.ready()


def test_a_lost_namespace_stops_no_other(cluster, new_space, start_operator):
    kept, lost = new_space(), new_space()
    cluster.kubectl("create", "serviceaccount", kept.name, "-n=foo-system")
    user = f"--user=system:serviceaccount:foo-system:{kept.name}"
    for space in (kept, lost):
        space.kubectl("create", "rolebinding", "op", "--clusterrole=foo-operator", user)
    operator = start_operator(f"-n{kept.name}", f"-n{lost.name}", account=kept.name)
    cluster.kubectl("delete", "namespace", lost.name)
    operator.wait_until_unready(f"in namespace {lost.name}")
    kept.create_ready()


def test_three_seats_are_enough(request, cluster, space, start_operator, timed):
    limited = {"nominalConcurrencyShares": 1, "borrowingLimitPercent": 0}
    level = {"type": "Limited", "limited": limited | {"limitResponse": {"type": "Reject"}}}
    account = {"name": "foo-operator", "namespace": "foo-system"}
    everything = {"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "namespaces": ["*"]}
    subjects = [{"kind": "ServiceAccount", "serviceAccount": account}]
    schema = {
        "priorityLevelConfiguration": {"name": space.name},
        "matchingPrecedence": 100,
        "rules": [{"subjects": subjects, "resourceRules": [everything]}],
    }
    for plural, spec in (("prioritylevelconfigurations", level), ("flowschemas", schema)):
        path = f"{FLOW_CONTROL}/{plural}"
        cluster.api.create(path, {"metadata": {"name": space.name}, "spec": spec})
        request.addfinalizer(lambda path=path: cluster.api.delete(f"{path}/{space.name}"))
    wait_for(lambda: cluster.api.get(f"{path}/{space.name}")["status"], "the flow schema")
    for number in range(60):
        space.create(f"foo-{number}", replicas=0)
    with timed("60 Foos with three seats of Priority and Fairness", 30):
        operator = start_operator()
        wait_for(lambda: all(is_in(foo, "Ready") for foo in space.list(FOO)), "all 60", 100)
    assert 0 < operator.metric("writes_total", code="429") < 100


def test_large_objects_cost_little_memory_at_the_start():
    def peaks():
        for operator in (
            OperatorProcess(sandbox),
            scripted_operator(sandbox, short_timeouts=False),
        ):
            operator.start()
            operator.wait_until_ready()
            yield operator.kill_and_measure()

    with Sandbox(controllers=False) as sandbox:
        sandbox.install(DEPLOY / "crds", DEPLOY / "rbac")
        foos, reader = peaks()
        large = "x" * 125_000
        for number in range(300):
            metadata = {"name": f"a{number}", "annotations": {"note": large * 2}}
            sandbox.api.create(FOO.path("default"), manifest() | {"metadata": metadata})
            secret = {"metadata": metadata, "stringData": {"a": large}}
            sandbox.api.create("/api/v1/namespaces/default/secrets", secret)
        with_foos, with_secrets = peaks()
    assert with_foos < foos + 64
    assert with_secrets < reader + 30


def test_a_restart_over_the_largest_foos_costs_little_more_memory_than_holding_them():
    longest = "x" * 4096
    spec = {"command": [longest] * 64, "env": env(**{f"V{n}": longest for n in range(64)})}
    with Sandbox(controllers=False) as sandbox:
        sandbox.install(DEPLOY / "crds", DEPLOY / "rbac")
        operator = OperatorProcess(sandbox)
        operator.start()
        operator.wait_until_ready()
        for number in range(300):
            sandbox.api.create(FOO.path("default"), manifest(f"a{number}", **spec))
        wait_for(lambda: operator.metric("foos", state="reconciling") == 300, "all", 200)
        running = operator.kill_and_measure()
        operator.start()
        operator.wait_until_idle()
        assert operator.metric("reconciles_total") >= 300
        restarted = operator.kill_and_measure()
        assert restarted < running + 64
