"""examples/plain-kopf/foo.py under `kopf run`, held to the tests of the real operator."""

import sys
from pathlib import Path

import pytest

from foo_operator.demo.matrix import try_write
from tests.e2e import test_child, test_consumers, test_deletion, test_rbac, test_status
from tests.e2e.support.space import EXAMPLES
from tests.e2e.traps import test_1_status_edit_vanishes as edits
from tests.e2e.traps import test_2_managed_fields as managed_fields
from tests.e2e.traps import test_4_subresource_promises as promises
from tests.e2e.traps import test_5_crd_status as crd_status

pytestmark = [pytest.mark.sandbox_only("it starts a process"), pytest.mark.slow]

EXAMPLE = EXAMPLES / "plain-kopf"


class PlainKopf:
    def __init__(self, sandbox):
        sandbox.kubectl("apply", "-f", EXAMPLE / "rbac.yaml")
        self.sandbox = sandbox
        self.env = {"KUBECONFIG": str(sandbox.kubeconfig_for("default", "plain-kopf-foo"))}
        self.process = None

    def start(self):
        kopf = Path(sys.executable).with_name("kopf")
        command = [kopf, "run", "--standalone", "--all-namespaces", EXAMPLE / "foo.py"]
        self.process = self.process or self.sandbox.spawn("plain-kopf", command, self.env)

    def stop(self):
        if process := self.process:
            self.process = None
            process.terminate()
            assert process.wait(60) == 0


@pytest.fixture(scope="module")
def plain_kopf(cluster):
    example = PlainKopf(cluster)
    yield example
    example.stop()
    print(cluster.output("plain-kopf"))


@pytest.fixture
def operator(plain_kopf, no_operator):
    plain_kopf.start()
    return plain_kopf


@pytest.mark.parametrize(
    "verb",
    ["edit", "patch --type=merge", "patch --type=json", "apply", "apply --server-side", "scale"],
)
def test_each_verb_reaches_the_deployment(cluster, space, operator, verb):
    name = try_write(cluster, space.name, verb, "main", "spec").after["metadata"]["name"]
    status = space.ready(name)["status"]
    assert (status["observedGeneration"], status["availableReplicas"]) == (2, 2)


def test_a_deployment_that_is_not_its_own_is_left_alone(space, operator):
    stranger = space.create_stranger()
    space.create()
    space.stalled("NameTaken")
    assert space.child()["spec"] == stranger["spec"]
    space.api.delete(space.child_path())
    space.ready()


def test_a_refused_deployment_is_a_stall_with_the_servers_words(space, operator):
    space.create(resources={"requests": {"cpu": "2"}, "limits": {"cpu": "1"}})
    assert "less than or equal to cpu limit" in str(space.stalled("ChildRejected")["status"])
    space.edit(resources=None)
    space.ready()


def test_an_emoji_that_the_client_cannot_apply_is_a_stall(space, operator):
    space.create(command=["\U0001f600"])
    assert "invalid Unicode character escape" in str(space.stalled("ChildRejected")["status"])


def test_it_follows_its_deployment(space, operator):
    space.create_ready()
    space.edit_child(replicas=3)
    uid = space.wait_child(lambda child: child["spec"]["replicas"] == 1)["metadata"]["uid"]
    space.api.delete(space.child_path())
    space.wait_child(lambda child: child["metadata"]["uid"] != uid)


test_hello_survives = edits.test_hello_survives_the_operator
test_it_owns_status = (
    managed_fields.test_get_shows_that_the_operator_owns_status_through_its_subresource
)
test_scale_to_zero_and_back = promises.test_scale_to_zero_and_back
test_wait_never_passes_on_an_earlier_ready = promises.test_wait_never_passes_on_an_earlier_ready
test_diff_is_clean = crd_status.test_diff_is_clean_after_the_operator_has_run
test_an_editor = test_rbac.test_an_editor_writes_spec_and_scale_but_not_status
test_it_carries_the_spec = test_child.test_it_carries_the_spec_and_loses_what_leaves_it
test_a_routine_life = test_status.test_a_routine_life_has_no_event_and_touches_only_status
test_a_burst_of_edits = test_status.test_the_last_of_a_burst_of_edits_wins
test_a_second_stall = test_status.test_an_edit_that_mends_nothing_stalls_again
test_run_as_user = test_status.test_run_as_user_passes_the_restricted_level
test_a_forged_ready_is_withdrawn = test_status.test_a_forged_ready_is_withdrawn
test_foreground_deletion = test_deletion.test_foreground_waits_for_the_child
test_an_autoscaler = test_consumers.test_an_autoscaler_scales_a_foo_and_accepts_its_selector
test_the_probe_finds_nothing = test_consumers.test_the_probe_finds_nothing
