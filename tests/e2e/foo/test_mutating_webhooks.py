"""Real mutating webhooks on Foo's Deployment."""

import pytest

from specstatus.sandbox import wait_for
from tests.e2e.support.space import conditions, container
from tests.e2e.support.webhook import patching, replace

pytestmark = pytest.mark.sandbox_only("its webhooks listen on this machine's loopback")


def message(foo):
    return conditions(foo)["Ready"]["message"]


def test_a_rewritten_image_is_accepted_without_a_write(cluster, space, operator, start_webhook):
    image = replace("/spec/template/spec/containers/0/image", "mirror/app")
    start_webhook(space, lambda body: patching(image))
    space.create_ready(replicas=0, image="app")
    assert container(space.child())["image"] == "mirror/app"
    mark = cluster.audit.mark()
    operator.stop()
    operator.start()
    operator.wait_until_idle()
    assert operator.metric("reconciles_total", result="ready")
    assert space.writes(mark) == []


def test_the_audit_log_leaves_out_a_write_that_began_before_the_mark(
    cluster, space, operator, start_webhook
):
    def take_a_mark(body):
        marks.append(cluster.audit.mark())

    def written(mark):
        return {write.resource for write in space.writes(mark)}

    marks = [cluster.audit.mark()]
    start_webhook(space, take_a_mark)
    space.create_ready(replicas=0)
    wait_for(lambda: {"deployments", "foos/status"} <= written(marks[0]), "both writes")
    assert written(marks[-1]) - {"events"} == {"foos/status"}


def test_a_capped_replica_count_stalls_until_the_cap_goes(space, operator, start_webhook, timed):
    def cap(body):
        return patching(replace("/spec/replicas", min(body["spec"]["replicas"], 2)))

    webhook = start_webhook(space, cap)
    space.create(replicas=5)
    assert "spec.replicas is 2, not 5" in message(space.stalled("ChildAltered"))
    with timed("A webhook that capped the replicas goes", 30):
        webhook.close()
        assert space.ready()["status"]["availableReplicas"] == 5
    assert "DriftRepaired" not in space.events()


@pytest.mark.parametrize("label", ["app.kubernetes.io/managed-by", "try.com/foo"])
def test_a_rewritten_label_stalls_and_is_named(space, operator, start_webhook, label):
    rewrite = replace(f"/metadata/labels/{label.replace('/', '~1')}", "other")
    webhook = start_webhook(space, lambda body: patching(rewrite))
    space.create()
    assert f"the label {label} is other" in message(space.stalled("ChildAltered"))
    wait_for(lambda: space.get()["status"]["availableReplicas"] == 1, "the counts to follow")
    webhook.close()
    space.ready()
    assert "DriftRepaired" not in space.events()


@pytest.mark.slow
def test_a_webhook_that_is_ignored_after_20_s_does_not_stop_a_write(space, operator, start_webhook):
    webhook = start_webhook(space, None, timeoutSeconds=20, failurePolicy="Ignore")
    webhook.answer = webhook.hang
    space.create(replicas=0)
    space.wait_child(lambda child: True)
    assert not webhook.closed.is_set()
