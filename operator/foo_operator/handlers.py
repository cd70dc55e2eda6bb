"""Foo as a plain kopf operator. Run: kopf run --standalone -A -m foo_operator.handlers"""

import asyncio
import json
import logging
import re
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any
from weakref import WeakValueDictionary

import kopf
import msgspec
import yaml
from kubernetes.client import ApiClient, CustomObjectsApi
from kubernetes.client.exceptions import ConflictException, NotFoundException

from foo_operator.deployment import desired_deployment, observed_status
from foo_operator.model import POD_LABEL, Foo
from specstatus import Json, State, reconciling, rollout_state, stalled, status_patch
from specstatus.kinds import Deployment

MANAGER = "foo-operator"  # As in reconcile.py, so that each can remove a field that the other set.
APPLY = "application/apply-patch+yaml"

undiscovered = {"foos", "deployments"}
own_writes: set[str] = set()  # The resourceVersions whose events have yet to arrive.
timers: dict[tuple[str, str], asyncio.TimerHandle] = {}
locks = WeakValueDictionary[tuple[str, str], asyncio.Lock]()
threads = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(8))

kopf.on.login()(kopf.login_via_client)  # So that kopf and `api` talk to the same cluster.


@kopf.on.startup()
async def configure(settings: kopf.OperatorSettings, **_: Any) -> None:
    settings.scanning.disabled = True  # So it needs no permission on CRDs or namespaces.
    settings.persistence.finalizer = "try.com/unused"  # Else kopf removes other operators' one.
    settings.watching.label_selectors["apps", "v1", "deployments"] = POD_LABEL
    settings.process.ultimate_exiting_timeout = 10  # After a failed login, kopf can hang.
    loop = asyncio.get_running_loop()
    loop.set_default_executor(ThreadPoolExecutor(32))
    # kopf looks for a kind only once. Without it, kopf would watch nothing and look healthy.
    loop.call_later(20, lambda: undiscovered and sys.exit(f"Discovery has no {min(undiscovered)}."))


def foos_and_deployments(resource: kopf.Resource) -> bool:
    undiscovered.discard(resource.plural)
    return resource.plural in ("foos", "deployments")


# Unlike on.create and on.update, on.event writes nothing to the object, and sees a changed status.
@kopf.on.event(foos_and_deployments, group="try.com", version="v1alpha1")
@kopf.on.event(foos_and_deployments, group="apps", version="v1")
async def on_event(meta: kopf.Meta, **_: Any) -> None:
    await run_pass(meta["namespace"], meta["name"], meta["resourceVersion"])


async def run_pass(namespace: str, name: str, version: str | None = None) -> None:
    """A Deployment has its Foo's name. kopf never retries on.event, so a timer does."""
    key, loop = (namespace, name), asyncio.get_running_loop()
    # One pass at a time for each Foo. A webhook that hangs holds only its namespace's threads.
    async with locks.setdefault(key, asyncio.Lock()), threads[namespace]:
        if version in own_writes:  # Else a message with a time in it would be written for ever.
            own_writes.remove(version)
            return
        if timer := timers.pop(key, None):
            timer.cancel()
        try:
            delay = await asyncio.to_thread(reconcile, namespace, name)
        except ConflictException:  # Something has changed since we read it.
            delay = 1
        except Exception as error:
            if re.match(r'Unauthorized$|\S+ "\S+" is forbidden: User ', message_of(error)):
                sys.exit(f"The API server refuses the operator: {message_of(error)}")
            logging.warning("Will retry %s/%s: %r", namespace, name, message_of(error))
            delay = 5
        if delay:
            timers[key] = loop.call_later(delay, lambda: loop.create_task(run_pass(*key)))


def reconcile(namespace: str, name: str) -> float | None:
    """Look at what is, make it what the spec asks, and say so. Returns when to look again."""
    foo_at = ("try.com", "v1alpha1", namespace, "foos", name)
    # The Foo is read last, so that we do not put back a Deployment that went with its Foo.
    child, foo = read("apps", "v1", namespace, "deployments", name), read(*foo_at)
    if not foo:
        return None
    state, child = converge(foo, child)
    fields = msgspec.to_builtins(observed_status(name, msgspec.convert(child, Deployment | None)))
    try:
        # The patch adds observedGeneration and the conditions. Only /status would store it.
        if patch := status_patch(foo, state, fields):
            foo = api().patch_namespaced_custom_object_status(*foo_at, patch, field_manager=MANAGER)
            own_writes.add(foo["metadata"]["resourceVersion"])
    except NotFoundException:
        if (present := read(*foo_at)) and present["metadata"]["uid"] == foo["metadata"]["uid"]:
            sys.exit("The CRD foos.try.com has no status subresource. Apply the CRD again.")
    # Even at rest we look again, because kopf misses a deletion while its watch is down.
    return state.recheck_within or (10 if state.failure else 300)


def converge(foo: Json, child: Json | None) -> tuple[State, Json | None]:
    """Returns the State and our own Deployment, also after a failure: the spec was observed."""
    owners = child["metadata"].get("ownerReferences", []) if child else []
    ours = child if any(owner["uid"] == foo["metadata"]["uid"] for owner in owners) else None
    is_an_earlier_foos = not ours and any(owner["kind"] == "Foo" for owner in owners)
    if "deletionTimestamp" in foo["metadata"]:
        return reconciling("Deleting", "The Foo is being deleted."), ours
    if child and ("deletionTimestamp" in child["metadata"] or is_an_earlier_foos):
        return reconciling("WaitingForName", "The old Deployment must go.", recheck_within=2), None
    if child and not ours:
        return stalled("NameTaken", "Another Deployment has this name. Delete it."), None
    try:
        ours = apply_deployment(foo, ours)
    except ConflictException:
        raise
    except Exception as error:
        return state_after(error), ours
    if ours and ours["spec"]["replicas"] != foo["spec"]["replicas"]:
        return stalled("ChildAltered", "Admission changes the Deployment's replicas."), ours
    return rollout_state(ours, foo), ours


def apply_deployment(foo: Any, child: Json | None) -> Any:
    """Returns the Deployment, or None if it is new: the client drops the body of a 201."""
    namespace, name = foo["metadata"]["namespace"], foo["metadata"]["name"]
    metadata = {
        "name": name,
        "labels": {POD_LABEL: name, "app.kubernetes.io/managed-by": MANAGER},
        "ownerReferences": [kopf.build_owner_reference(foo)],
        # With this, an apply only creates. So does a POST, but no apply could remove its fields.
        "resourceVersion": "1",
    }
    if child:  # The apply conflicts unless the Deployment is still the one that we have read.
        metadata |= {key: child["metadata"][key] for key in ("uid", "resourceVersion")}
    body = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata}
    body |= desired_deployment(msgspec.convert(foo, Foo))
    child_at = ("apps", "v1", namespace, "deployments", name)
    return api().patch_namespaced_custom_object(
        *child_at, body, field_manager=MANAGER, force=True, _content_type=APPLY
    )


def state_after(error: Exception) -> State:
    """Helm and Flux give up at the first Stalled, so that is only for what needs a person."""
    message = message_of(error)
    if isinstance(error, msgspec.ValidationError):
        return stalled("Unreadable", message)
    will_pass = "is being terminated" in message or "cannot find RESTMapping" in message
    if getattr(error, "status", None) in (400, 403, 422) and not will_pass:
        return stalled("QuotaExceeded" if "exceeded quota" in message else "ChildRejected", message)
    return reconciling("Retrying", message, failure=True)


def message_of(error: Any) -> str:
    try:
        return str(json.loads(error.body)["message"])
    except (AttributeError, KeyError, TypeError, ValueError):  # It is not the server's answer.
        return str(error)


def read(*where: str) -> Any:
    try:
        return api().get_namespaced_custom_object(*where)
    except NotFoundException:
        return None


class Client(ApiClient):  # type: ignore[misc]
    def call_api(self, method: str, url: str, headers: Json, body: Any, *_: Any, **__: Any) -> Any:
        # The client would send JSON, but the server reads YAML and refuses JSON's escaped emoji.
        if headers.get("Content-Type") == APPLY:
            body = yaml.safe_dump(body, default_style='"')
        return super().call_api(method, url, headers, body, _request_timeout=40)


@cache
def api() -> Any:
    return CustomObjectsApi(Client())  # It speaks plain dicts, for Deployments too.
