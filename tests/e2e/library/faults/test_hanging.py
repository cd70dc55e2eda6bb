"""What hangs is named, holds up nothing else, and ends when the log's advice is followed."""

import asyncio
from dataclasses import replace

import pytest

from specstatus.kinds import ConfigMap
from specstatus.sandbox import wait_for
from tests.e2e.support.operators import OperatorProcess
from tests.e2e.support.parents import PROGRAM, Parent, install, run_program, scripted_operator
from tests.e2e.support.scripted_operator import CONTROLLERS, finalize, report

pytestmark = [pytest.mark.sandbox_only("it runs webhooks and processes"), pytest.mark.slow]

WITH_RESYNC = replace(CONTROLLERS["Parent"], resync=1)
# With a name of its own, so that the other tests' ClusterRole stays as it is.
WITH_A_FINALIZER = replace(CONTROLLERS["Parent"], finalize=finalize, name="stranded-operator")


@pytest.fixture
def start_parent_operator(request, cluster, start_webhook):
    """It asks for start_webhook only so that the operator goes first."""

    def start(*arguments, **options):
        options.setdefault("short_timeouts", not request.config.getoption("--default-timing"))
        operator = scripted_operator(cluster, *arguments, **options)
        request.addfinalizer(lambda: (operator.kill(), print(operator.log())))
        operator.start()
        operator.wait_until_ready()
        return operator

    return start


async def do_nothing(parent, writer):
    await report(writer)


async def hang(parent, writer):
    await asyncio.Event().wait()


def test_a_pass_that_hangs_is_logged_once_while_others_finish(space, start_parent_operator):
    variant = f"{__name__}:WITH_RESYNC"
    operator = start_parent_operator("Parent", f"--namespace={space.name}", controller=variant)
    Parent(space, reconcile=do_nothing).wait()
    hanging = Parent(space, reconcile=hang)
    line = f"{space.name}/{hanging.name} generation 1: This pass has run for over"
    operator.wait_until_logged(line)

    passes = operator.metric("reconciles_total")
    wait_for(lambda: operator.metric("reconciles_total") > passes + 1, "the other's next passes")
    assert operator.log().count("This pass has run for over") == 1
    assert operator.readyz() == "ok"


async def apply_in_the_given_namespace(cluster_parent, writer):
    await writer.apply(ConfigMap, {"metadata": {"namespace": cluster_parent.given["namespace"]}})
    await report(writer)


def test_cluster_scoped_parents_that_hang_leave_workers_for_the_others(
    request, new_space, start_parent_operator, start_webhook, timed
):
    def cluster_parent_with_a_child_in(space):
        given = {"namespace": space.name}
        cluster_parent = Parent(
            space, kind="ClusterParent", reconcile=apply_in_the_given_namespace, given=given
        )
        request.addfinalizer(lambda: remove(cluster_parent))
        return cluster_parent

    def remove(cluster_parent):
        cluster_parent.delete()
        if cluster_parent.api.find(cluster_parent.path):
            cluster_parent.api.merge(cluster_parent.path, {"metadata": {"finalizers": None}})

    hostile, other = new_space(), new_space()
    operator = start_parent_operator("ClusterParent", short_timeouts=False)
    webhook = start_webhook(hostile, None, ["configmaps"], timeoutSeconds=30)
    webhook.answer = webhook.hang
    hanging = [cluster_parent_with_a_child_in(hostile) for _ in range(100)]
    wait_for(lambda: webhook.calls >= 16, "all the workers to hang")
    # Hanging writes can fill our seats in Priority and Fairness, which shares them out every 10 s.
    with timed("A cluster-scoped parent is served beside 100 behind a dead webhook", 15):
        cluster_parent_with_a_child_in(other).wait()
    assert {cluster_parent.get()["status"]["observedGeneration"] for cluster_parent in hanging} == {
        -1
    }
    operator.kill()


def test_the_logs_advice_ends_the_deletion_of_a_namespace(request, cluster, new_space):
    def apply_rbac(*flags):
        printed = run_program("rbac", f"--account-namespace={home.name}", *flags, **env)
        cluster.kubectl("apply", "-f-", stdin=printed.stdout)

    install(cluster)
    home, space = new_space(), new_space()
    env = {"CONTROLLER": f"{__name__}:WITH_A_FINALIZER"}
    apply_rbac(f"--namespace={space.name}")
    operator = OperatorProcess(
        cluster,
        f"--namespace={space.name}",
        short_timeouts=True,
        program=[PROGRAM],
        user={"token": cluster.service_account_token(home.name, WITH_A_FINALIZER.name)},
        env=env,
    )
    request.addfinalizer(operator.kill)
    operator.start()
    parent = Parent(space, reconcile=do_nothing)
    parent.wait()

    space.kubectl("delete", "role", WITH_A_FINALIZER.name)  # Kubernetes may do this first.
    operator.wait_until_unready(space.name)
    space.api.delete(space.path)
    wait_for(lambda: "deletionTimestamp" in parent.get()["metadata"], "the deletion to hang")
    operator.wait_until_logged("it takes no new Role: use a ClusterRoleBinding")
    assert parent.get()["metadata"]["finalizers"]

    apply_rbac()
    space.wait_gone(space.path)
