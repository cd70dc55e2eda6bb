"""A plain kopf operator that keeps a Deployment, the child, as its Foo asks.

After each event, `reconcile` looks at both objects, applies the Deployment, judges whether the
Foo's State is Ready, Reconciling or Stalled, and reports that in the status. Run it with:

    kopf run --standalone -A -m foo_operator.handlers

It needs kopf 1.45 and kubernetes 37. To copy it, edit this file, and take client.py and runner.py
as they are: they hold the timeouts, threads and retries. docs/make-it-your-own.md has the steps.
"""

import logging
from typing import Any

import kopf
import msgspec
from kubernetes.client import ApiException, CustomObjectsApi

from foo_operator import client
from foo_operator.deployment import desired_deployment, observed_status
from foo_operator.model import FOO, POD_LABEL, Foo
from foo_operator.runner import Runner, owners_of
from specstatus import Json, Kind, State, reconciling, rollout_state, stalled, status_patch
from specstatus.kinds import Deployment

# The server records who set each field, so that a later apply can remove the ones that we drop.
FIELD_MANAGER = "foo-operator"

logger = logging.getLogger(__name__)


# on.create and on.update see only a change of the spec or the metadata, and store their progress
# in annotations. on.event sees every change, also one of the status, and writes nothing.
# The runner, which the last line makes, calls `reconcile` in a thread, and retries it.
@kopf.on.event("try.com", "v1alpha1", "foos")
async def on_foo_event(event: kopf.RawEvent, **_: Any) -> None:
    runner.reconcile_soon(event)


# When pods are lost, only the Deployment changes. Its owner reference leads to the Foo.
@kopf.on.event("apps", "v1", "deployments")
async def on_child_event(event: kopf.RawEvent, **_: Any) -> None:
    runner.reconcile_owner_soon(event)


def reconcile(namespace: str, name: str) -> State | None:
    """It is not told what changed. It reads the objects afresh, so it can run at any time."""
    # Read the child first. If it is absent because its Foo was deleted, the second read then shows
    # that the Foo is gone too, and we do not make the child again.
    deployment = client.read(Deployment.KIND, namespace, name)
    foo = client.read(FOO, namespace, name)
    if foo is None:
        return None  # Kubernetes deletes the children of a deleted owner.

    fields: Json = {}
    try:
        fields = status_fields(foo, deployment)
        manifest = desired_deployment(msgspec.convert(foo, Foo))
        deployment = apply(foo, Deployment.KIND, name, manifest, deployment)
        state = judge(foo, deployment)
    except client.Conflict:
        raise  # What we saw is out of date, which is no failure. The runner calls us again.
    except Exception as error:
        state = judge_failure(error)

    # A failure is reported too. Otherwise the Ready of an earlier spec would stay.
    report(foo, state, fields)
    return state


class Obstacle(Exception):
    """A child must not be applied now. `state` says why."""

    def __init__(self, state: State) -> None:
        self.state = state


def apply(foo: Json, kind: Kind, name: str, manifest: Json, found: Json | None) -> Json:
    """Make a child match its manifest, and return it. `found` is what we saw under its name."""
    if "deletionTimestamp" in foo["metadata"]:
        raise Obstacle(reconciling("Deleting", "The Foo is being deleted."))
    if found:
        owner_uid = owners_of(found, FOO).get(foo["metadata"]["name"])
        belongs_to_an_earlier_foo = owner_uid not in (None, foo["metadata"]["uid"])
        if belongs_to_an_earlier_foo or "deletionTimestamp" in found["metadata"]:
            message = f"Waiting for the old {kind.name} {name} to go."
            raise Obstacle(reconciling("WaitingForName", message, recheck_within=2))  # seconds
        if owner_uid is None:
            message = f"The {kind.name} {name} is not this Foo's. Give the Foo another name."
            raise Obstacle(stalled("NameTaken", message))

    metadata = {
        "namespace": foo["metadata"]["namespace"],
        "name": name,
        "labels": {
            POD_LABEL: foo["metadata"]["name"],
            "app.kubernetes.io/managed-by": FIELD_MANAGER,
        },
        "ownerReferences": [kopf.build_owner_reference(foo)],  # type: ignore[arg-type]
    }
    return client.apply(kind, metadata, manifest, FIELD_MANAGER, if_still=found)


def judge(foo: Json, deployment: Json) -> State:
    """Ready needs evidence that this spec is rolled out. An accepted write is no evidence."""
    if deployment["spec"]["replicas"] != foo["spec"]["replicas"]:
        return stalled("ChildAltered", "Admission changes the Deployment's replicas.")
    # A Deployment's status can be stale too. So this believes its counts of pods only once the
    # Deployment's own observedGeneration has reached its generation.
    return rollout_state(deployment, foo)


def judge_failure(error: Exception) -> State:
    """A failure is Stalled if a person must act, and Reconciling if it may end by itself.

    Helm and Flux give up at the first Stalled, so a short outage must never be reported as one.
    We try again in both cases, so Stalled ends when its cause has gone.
    """
    if isinstance(error, Obstacle):
        return error.state
    message = client.message_of(error)
    if client.is_transient(error):  # Such as a timeout, throttling, or a server that restarts.
        return reconciling("Retrying", message, failure=True)
    if isinstance(error, ApiException):  # The server would refuse the same request again.
        return stalled("QuotaExceeded" if "exceeded quota" in message else "ChildRejected", message)
    if isinstance(error, msgspec.ValidationError):  # The Foo does not fit model.py.
        return stalled("Unreadable", message)
    logger.error("The operator has a bug.", exc_info=error)
    return stalled("InternalError", f"{type(error).__name__}. The operator's log says where.")


def status_fields(foo: Json, deployment: Json | None) -> Json:
    """What a Foo reports beside its conditions. The pods of somebody else do not count."""
    is_ours = deployment and foo["metadata"]["uid"] in owners_of(deployment, FOO).values()
    ours = msgspec.convert(deployment, Deployment) if is_ours else None
    return dict(msgspec.to_builtins(observed_status(foo["metadata"]["name"], ours)))


def report(foo: Json, state: State, fields: Json) -> None:
    """Write the status of the Foo that we looked at, if it has changed."""
    # This turns the State into the conditions Ready, Reconciling and Stalled. It also sets the two
    # values below. We set them again to show them, because a status built by hand needs them too.
    patch = status_patch(foo, state, fields)
    if patch is None:
        return
    metadata = foo["metadata"]

    # The server raises the generation at each edit of the spec, and leaves the old Ready in place.
    # observedGeneration says which spec the status is about. While it is behind, clients wait.
    patch["status"]["observedGeneration"] = metadata["generation"]

    # With the resourceVersion, the server refuses the write if the Foo has changed since we looked.
    # Without it, we could erase a condition that somebody has just added, or put our Ready on a new
    # Foo of the same name.
    patch["metadata"]["resourceVersion"] = metadata["resourceVersion"]

    # This method writes to /status. The CRD has the status subresource, so the main endpoint drops
    # any status that it is sent, and still answers OK. That is why a status vanishes when it is
    # written with patch_namespaced_custom_object, `kubectl apply` or `kubectl edit`.
    written = CustomObjectsApi(client.connection()).patch_namespaced_custom_object_status(
        group=FOO.group,
        version=FOO.version,
        plural=FOO.plural,
        namespace=metadata["namespace"],
        name=metadata["name"],
        body=patch,
        field_manager=FIELD_MANAGER,
    )
    runner.ignore_event_of(written)  # Our own write is no reason to reconcile again.


runner = Runner(reconcile, parent=FOO, children=[Deployment.KIND], child_label=POD_LABEL)
