"""The whole operator. It is not told what changed: it looks at what is, and says what it saw."""

from foo_operator.deployment import desired_deployment
from foo_operator.model import POD_LABEL, Foo, FooStatus
from specstatus import rollout_state
from specstatus.controller import Controller, Writer
from specstatus.kinds import Deployment, WorkloadStatus


async def reconcile(foo: Foo, writer: Writer) -> None:
    applied = await writer.apply(Deployment, desired_deployment(foo))
    # A refused Deployment is reported like any other outcome, so observedGeneration advances.
    state = applied.obstacle or rollout_state(applied.child, foo)
    await writer.write_status(state, observed_status(foo, applied.child))


def observed_status(foo: Foo, deployment: Deployment | None) -> FooStatus:
    seen = deployment.status if deployment else WorkloadStatus()
    return FooStatus(
        replicas=seen.replicas,
        ready_replicas=seen.ready_replicas,
        updated_replicas=seen.updated_replicas,
        available_replicas=seen.available_replicas,
        selector=f"{POD_LABEL}={foo.metadata.name}",
    )


CONTROLLER = Controller(name="foo-operator", model=Foo, owns=[Deployment], reconcile=reconcile)
