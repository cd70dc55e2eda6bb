"""Generation, resourceVersion, /scale and `kubectl wait`."""

import json

import pytest

from specstatus.check.rules.fields import kstatus_result
from specstatus.errors import ApiError
from tests.e2e.support.space import UNPULLABLE, conditions

pytestmark = pytest.mark.both_operators


def test_generation_moves_with_spec_and_scale_only(space, no_operator):
    space.create()
    space.kubectl("label", "foo/a", "tier=gold")
    space.kubectl("annotate", "foo/a", "note=hello")
    assert space.write_status(hello="world")["metadata"]["generation"] == 1
    assert space.edit(port=80)["metadata"]["generation"] == 2
    space.kubectl("scale", "foo/a", "--replicas=3")
    assert space.get()["metadata"]["generation"] == 3


def test_a_no_op_keeps_the_resource_version(space, no_operator):
    space.create(replicas=2)
    before = space.write_status(hello="world")
    assert space.edit(replicas=2) == before
    assert space.write_status(hello="world") == before


@pytest.mark.parametrize("endpoint", ["", "/status", "/scale"])
def test_a_stale_resource_version_is_a_conflict(space, no_operator, endpoint):
    stale = {"resourceVersion": space.create()["metadata"]["resourceVersion"]}
    before = space.label(tier="gold")
    late = {"metadata": stale, "spec": {"replicas": 9}, "status": {"replicas": 9}}
    with pytest.raises(ApiError) as refusal:
        space.api.merge(space.foo_path() + endpoint, late)
    assert refusal.value.code == 409
    assert space.get() == before


def test_status_ignores_a_uid_so_only_the_resource_version_guards_it(space, no_operator):
    old = space.create()["metadata"]
    space.delete()
    space.create()
    path, status = f"{space.foo_path()}/status", {"hello": "from the old one"}
    with pytest.raises(ApiError, match="modified"):
        space.api.merge(path, {"metadata": {"resourceVersion": old["resourceVersion"]}})
    landed = space.api.merge(path, {"metadata": {"uid": old["uid"]}, "status": status})
    assert landed["status"]["hello"] == "from the old one"


def test_a_new_foo_is_not_finished_and_has_a_scale(space, no_operator):
    space.api.create(
        space.foo_path(""),
        {"apiVersion": "try.com/v1alpha1", "kind": "Foo", "metadata": {"name": "a"}},
    )
    assert kstatus_result(space.get()) == "InProgress"
    assert space.api.get(f"{space.foo_path()}/scale")["spec"]["replicas"] == 1


def test_scale_to_zero_and_back(space, operator):
    space.create_ready()
    for replicas in (0, 2):
        space.kubectl("scale", "foo/a", f"--replicas={replicas}", "--timeout=60s")
        status = space.ready()["status"]
        assert (status["replicas"], status["availableReplicas"]) == (replicas, replicas)
        assert len(space.pods()) == replicas
    scale = json.loads(space.kubectl("get", "foo/a", "--subresource=scale", "-o=json").stdout)
    assert scale["status"] == {"replicas": 2, "selector": "try.com/foo=a"}


def test_wait_never_passes_on_an_earlier_ready(space, operator):
    def wait(what="condition=Ready"):
        return space.kubectl(
            "wait", "foo/a", f"--for={what}", "--timeout=0", check=False
        ).returncode

    space.create_ready()
    assert wait() == 0
    operator.stop()
    assert conditions(space.edit(image=UNPULLABLE))["Ready"]["status"] == "True"
    assert wait() == 1
    # This form knows nothing of generations.
    assert wait('jsonpath={.status.conditions[?(@.type=="Ready")].status}=True') == 0

    operator.start()
    foo = space.wait(lambda foo: foo["status"]["replicas"] == 2)
    assert (foo["status"]["availableReplicas"], foo["status"]["observedGeneration"]) == (1, 2)
    assert wait() == 1
