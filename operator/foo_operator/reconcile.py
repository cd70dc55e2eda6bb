"""Foo on the Controller. It is not told what changed: it looks at what is, and says what it saw."""

from foo_operator.deployment import desired_deployment, observed_status
from foo_operator.model import Foo
from specstatus import rollout_state
from specstatus.controller import Controller, Writer
from specstatus.kinds import Deployment


async def reconcile(foo: Foo, writer: Writer) -> None:
    applied = await writer.apply(Deployment, desired_deployment(foo))
    # A refused Deployment is reported like any other outcome, so observedGeneration advances.
    state = applied.obstacle or rollout_state(applied.child, foo)
    await writer.write_status(state, observed_status(foo.metadata.name, applied.child))


CONTROLLER = Controller(name="foo-operator", model=Foo, owns=[Deployment], reconcile=reconcile)
