"""A block with only unset values may stay ours in managedFields when somebody removes it."""

from contextlib import suppress

import pytest

from specstatus.sandbox import wait_for
from tests.e2e.support.parents import Parent, scripted_operator
from tests.e2e.support.scripted_operator import MODELS, report

pytestmark = pytest.mark.sandbox_only("it starts an operator of its own")
AUTOSCALER = {
    "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "none"},
    "maxReplicas": 3,
}
BEHAVIOR = {"scaleDown": {"stabilizationWindowSeconds": None}}


def with_volume(**source):
    pod = {"containers": [{"name": "a", "image": "app"}], "volumes": [{"name": "v", **source}]}
    template = {"metadata": {"labels": {"app": "a"}}, "spec": pod}
    return {"selector": {"matchLabels": {"app": "a"}}, "template": template}


# The kind, its spec in the manifest, and the edit.
CASES = [
    ("Deployment", with_volume(emptyDir={"medium": ""}), with_volume(hostPath={"path": "/"})),
    ("PodDisruptionBudget", {"selector": {"matchLabels": None}}, {"selector": None}),
    ("Gadget", {"free": {"a": {"b": None}}}, {"free": {"a": None}}),
    ("HorizontalPodAutoscaler", AUTOSCALER | {"behavior": BEHAVIOR}, {"behavior": None}),
]


async def apply_each_case(parent, writer):
    for kind, spec, _ in CASES:
        await writer.apply(MODELS[kind], {"spec": spec})
    await report(writer)


@pytest.mark.parametrize("is_down", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_it_is_put_back(request, cluster, space, is_down):
    owns = {"OWNS": " ".join(kind for kind, _, _ in CASES)}
    operator = scripted_operator(cluster, "Parent", f"--namespace={space.name}", env=owns)
    request.addfinalizer(operator.kill)
    operator.start()
    parent = Parent(space, reconcile=apply_each_case)
    parent.wait()

    def specs():
        return {kind: parent.child(kind)["spec"] for kind, _, _ in CASES}

    applied = specs()
    if is_down:
        operator.stop()
    for kind, _, edit in CASES:
        assert space.api.merge(parent.child_path(kind), {"spec": edit})["spec"] != applied[kind]
    if is_down:
        operator.start()
    with suppress(TimeoutError):  # The assertion shows which one differs.
        wait_for(lambda: specs() == applied, "the repairs")
    assert specs() == applied
