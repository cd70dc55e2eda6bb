"""The whole operator. It is not told what changed: it looks at what is, and says what it saw."""

from datetime import UTC, datetime

from foo_operator.deployment import desired_deployment
from foo_operator.model import DEPLOYMENT, FOO, Deployment, Foo
from foo_operator.status import judge_rollout, observed_status
from specstatus.controller import Controller, Writer


async def reconcile(foo: Foo, writer: Writer[Deployment]) -> None:
    applied = await writer.apply_child(desired_deployment(foo))
    # A refused Deployment is reported like any other outcome, so observedGeneration advances.
    state = applied.obstacle or judge_rollout(foo, applied.child, datetime.now(UTC))
    await writer.write_status(state, observed_status(foo, applied.child))


CONTROLLER = Controller(
    name="foo-operator",
    kind=FOO,
    model=Foo,
    child_kind=DEPLOYMENT,
    child_model=Deployment,
    reconcile=reconcile,
)
