"""An operator for tests, on the offered names alone. One process serves many different tests.

Each object's spec names the `reconcile` and `finalize` to call for it, which are plain functions
beside the test. $PARENT_KIND picks the kind, or $CONTROLLER names a variant as module:name.
"""

import json
import os
import sys
from pkgutil import resolve_name
from typing import Any

from specstatus import Kind, Model, Object, Resource, Status, kinds, ready
from specstatus.controller import Controller
from tests.e2e.support.timing import timing

GROUP = "parents.example.com/v1"
KINDS = {
    "Parent": Kind(GROUP, "Parent", "parents"),
    # It has a finalizer.
    "ClusterParent": Kind(GROUP, "ClusterParent", "clusterparents", namespaced=False),
}
OTHERS = [
    Kind(f"gadgets.example.com/{os.environ.get('GADGET_VERSION', 'v1')}", "Gadget", "gadgets"),
    Kind("apps/v1", "DaemonSet", "daemonsets"),
    Kind("batch/v1", "CronJob", "cronjobs"),
    Kind("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies"),
    Kind("networking.k8s.io/v1", "Ingress", "ingresses"),
    Kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets"),
    Kind("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers"),
    Kind("v1", "ServiceAccount", "serviceaccounts"),
]
GATEWAY = Kind("gateway.networking.k8s.io/v1", "Gateway", "gateways")
CLAIM = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
NAMESPACE = Kind("v1", "Namespace", "namespaces", namespaced=False)
MODELS = {name: getattr(kinds, name) for name in kinds.__all__ if name != "WorkloadStatus"}
MODELS |= {
    kind.name: type(kind.name, (Object,), {"KIND": kind})
    for kind in (*OTHERS, NAMESPACE, GATEWAY, CLAIM)
}
USUALLY_OWNED = "Deployment StatefulSet Service ConfigMap Secret Gadget"


class Spec(Model, frozen=True):
    reconcile: str = ""  # A function beside the test, as module:name.
    finalize: str = ""
    given: str = "{}"  # As JSON, which the server leaves as it is.


class ParentStatus(Status, frozen=True):
    found: dict[str, Any] | None = None
    size: int | None = None


class Parent(Resource, frozen=True, kw_only=True):
    spec: Spec = Spec()
    status: ParentStatus = ParentStatus()

    @property
    def given(self):
        """What the test passed for its function."""
        return json.loads(self.spec.given)


async def report(writer, **observed):
    """How most reconciles end."""
    await writer.write_status(writer.obstacle or ready("Done", ""), ParentStatus(**observed))


async def reconcile(parent, writer):
    if parent.spec.reconcile:
        await resolve_name(parent.spec.reconcile)(parent, writer)
    else:
        await report(writer)


async def finalize(parent, writer):
    if parent.spec.finalize:
        return await resolve_name(parent.spec.finalize)(parent, writer)
    return None


def controller(kind, owns, finalize=None):
    return Controller(
        name=f"{kind.lower()}-operator",
        model=type(kind, (Parent,), {"KIND": KINDS[kind]}),
        reconcile=reconcile,
        finalize=finalize,
        owns=[MODELS[name] for name in owns.split()],
        reads=[kinds.Secret, kinds.ConfigMap],
        conditions=["One", "Two"],
        _timing=timing(),
    )


CONTROLLERS = {
    "Parent": controller("Parent", os.environ.get("OWNS", USUALLY_OWNED)),
    "ClusterParent": controller("ClusterParent", "ConfigMap Namespace", finalize),
}

if __name__ == "__main__":
    # The tests' functions import this module, and must get these very models.
    sys.modules["tests.e2e.support.scripted_operator"] = sys.modules[__name__]
    variant = os.environ.get("CONTROLLER")
    (resolve_name(variant) if variant else CONTROLLERS[os.environ["PARENT_KIND"]]).main()
