"""The Deployment that a Foo asks for, and what the Foo reports of it.

A change to the pod template here would roll every user's pods on upgrade, so a new field must
leave the template of a Foo that does not use it as it is.
"""

from foo_operator.model import POD_LABEL, Foo, FooSpec, FooStatus
from specstatus import Json
from specstatus.kinds import Deployment, WorkloadStatus


def desired_deployment(foo: Foo) -> Json:
    labels = {POD_LABEL: foo.metadata.name}
    return {
        "spec": {
            "replicas": foo.spec.replicas,
            "progressDeadlineSeconds": foo.spec.progress_deadline_seconds,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": _pod(foo.spec)},
        }
    }


def observed_status(name: str, deployment: Deployment | None) -> FooStatus:
    seen = deployment.status if deployment else WorkloadStatus()
    return FooStatus(
        replicas=seen.replicas,
        ready_replicas=seen.ready_replicas,
        updated_replicas=seen.updated_replicas,
        available_replicas=seen.available_replicas,
        selector=f"{POD_LABEL}={name}",
    )


def _pod(spec: FooSpec) -> Json:
    pod: Json = {"automountServiceAccountToken": False, "containers": [_container(spec)]}
    if spec.run_as_user:
        pod["securityContext"] = {
            "runAsUser": spec.run_as_user,
            "runAsNonRoot": True,
            "seccompProfile": {"type": "RuntimeDefault"},
        }
    return pod


def _container(spec: FooSpec) -> Json:
    # Not named after the Foo, whose name may have dots.
    container: Json = {"name": "main", "image": spec.image}
    if spec.command:
        container["command"] = list(spec.command)
    if spec.env:
        container["env"] = [{"name": entry.name, "value": entry.value} for entry in spec.env]
    if resources := {side: amounts for side, amounts in (spec.resources or {}).items() if amounts}:
        container["resources"] = resources
    if spec.port:
        container["ports"] = [{"containerPort": spec.port, "protocol": "TCP"}]
        container["readinessProbe"] = {"tcpSocket": {"port": spec.port}, "periodSeconds": 2}
    if spec.run_as_user:
        container["securityContext"] = {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
        }
    return container
