"""What kopf lacks for a reconcile function. Copy this file unchanged.

kopf never retries an on.event handler, and runs those of a parent and of its child at the same
time. The Runner calls the function once at a time for each parent, and again after a failure. Where
the operator cannot work at all, it ends the process with the cause, since kopf would look healthy.

It needs kopf 1.45, and reads kopf's registry of handlers, which is not public.
"""

import asyncio
import dataclasses
import logging
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib import metadata
from typing import Any

import kopf
from kubernetes.client import ApiException

from specstatus import Json, Kind, State

from . import client

# A webhook that hangs holds only the threads of its own namespace.
THREADS_PER_NAMESPACE = 8
# Seconds until the next call, if no event comes first.
AFTER_CONFLICT = 1
AFTER_EXCEPTION = 5
AFTER_FAILURE = 10
AT_REST = 300  # kopf gives no event for an object that is deleted while its watch is down.

logger = logging.getLogger(__name__)

Key = tuple[str, str]  # The namespace and the name of a parent.


def owners_of(child: Mapping[str, Any], kind: Kind) -> dict[str, str]:
    """The name and uid of each owner of this kind. Another group may have a kind of that name."""
    return {
        owner["name"]: owner["uid"]
        for owner in child["metadata"].get("ownerReferences", [])
        if (owner["apiVersion"].rpartition("/")[0], owner["kind"]) == (kind.group, kind.name)
    }


class Runner:
    """Calls `reconcile(namespace, name)`, which returns the parent's State, or None if it is gone.

    Each of the kinds needs one on.event handler that passes its events here. Every child must
    have the label `child_label`.
    """

    def __init__(
        self,
        reconcile: Callable[[str, str], State | None],
        *,
        parent: Kind,
        children: Sequence[Kind],
        child_label: str,
    ) -> None:
        self._reconcile = reconcile
        self._parent, self._children, self._child_label = parent, children, child_label
        self._tasks: dict[Key, asyncio.Task[None]] = {}
        self._events = defaultdict[Key, asyncio.Queue[str]](asyncio.Queue)  # as resourceVersions
        self._own_writes: set[str] = set()  # The resourceVersions whose events are still to come.
        self._last_owners: dict[str, list[str]] = {}  # By the child's uid.
        self._threads = ThreadPoolExecutor(client.MAX_CONNECTIONS)
        self._turns = defaultdict[str, asyncio.Semaphore](
            lambda: asyncio.Semaphore(THREADS_PER_NAMESPACE)
        )
        kopf.on.startup(id=f"start/{parent.qualified}")(self._start)
        kopf.on.cleanup(id=f"stop/{parent.qualified}")(self._stop)

    def reconcile_soon(self, event: kopf.RawEvent) -> None:
        """Take an event of a parent. This returns at once, so no other handler waits for it."""
        self._enqueue(event, event["object"]["metadata"]["name"])

    def reconcile_owner_soon(self, event: kopf.RawEvent) -> None:
        """Take an event of a child. An owner whose reference was just removed must look too."""
        uid = event["object"]["metadata"]["uid"]
        owners = list(owners_of(event["object"], self._parent))
        for name in {*owners, *self._last_owners.pop(uid, [])}:
            self._enqueue(event, name)
        if owners and event["type"] != "DELETED":
            self._last_owners[uid] = owners

    def ignore_event_of(self, written: Json) -> None:
        """Otherwise a status whose message differs each time would be written without end."""
        self._own_writes.add(written["metadata"]["resourceVersion"])

    def _enqueue(self, event: Mapping[str, Any], name: str) -> None:
        key = event["object"]["metadata"]["namespace"], name
        self._events[key].put_nowait(event["object"]["metadata"]["resourceVersion"])
        if key not in self._tasks:
            self._tasks[key] = asyncio.create_task(self._follow(*key))

    async def _follow(self, namespace: str, name: str) -> None:
        """Reconcile one parent after each event and each pause, until it is gone."""
        events, loop = self._events[namespace, name], asyncio.get_running_loop()
        while True:
            async with self._turns[namespace]:
                while not events.empty():  # One look covers all the events so far.
                    self._own_writes.discard(events.get_nowait())
                pause = await loop.run_in_executor(self._threads, self._attempt, namespace, name)
            if pause is None and events.empty():
                del self._tasks[namespace, name], self._events[namespace, name]
                return
            with suppress(TimeoutError):
                async with asyncio.timeout(pause or 0):
                    while (version := await events.get()) in self._own_writes:
                        self._own_writes.remove(version)

    def _attempt(self, namespace: str, name: str) -> float | None:
        """Return the seconds until the next attempt, or None if the parent is gone."""
        try:
            state = self._reconcile(namespace, name)
        except client.Conflict:
            return AFTER_CONFLICT
        except Exception as error:
            message = client.message_of(error)
            if client.is_denied(error):
                sys.exit(f"The API server refuses the operator: {message}")
            if isinstance(error, ApiException) and error.status == 404:
                self._discover()  # /status says "not found" also if the CRD has lost it.
            is_bug = not isinstance(error, ApiException) and not client.is_transient(error)
            logger.warning("Will retry %s/%s: %r", namespace, name, message, exc_info=is_bug)
            return AFTER_EXCEPTION
        if state is None:
            return None
        return state.recheck_within or (AFTER_FAILURE if state.failure else AT_REST)

    def _discover(self) -> dict[Kind, Json]:
        try:
            parent = client.discover(self._parent, subresource="status")
            return {self._parent: parent} | {kind: client.discover(kind) for kind in self._children}
        except Exception as error:
            sys.exit(f"The operator cannot work: {client.message_of(error)}")

    async def _start(self, settings: kopf.OperatorSettings, **_: Any) -> None:
        """kopf's settings and login hold for the whole process, so we change only what is ours."""
        _require("kopf", "1.45")  # Before that, it cannot filter a watch by label.
        _require("kubernetes", "37.0")
        described = await asyncio.to_thread(self._discover)
        selectors = _selectors_of_all_handlers()

        for kind, description in described.items():
            names = kind.group, kind.version, kind.plural
            resource = _as_kopf_sees_it(kind, description)
            handlers = sum(selector.check(resource) for selector in selectors)
            if handlers == 0:
                sys.exit(f"The operator has no on.event handler for {kind.qualified}.")
            if handlers == 1 and kind in self._children:
                # The filter labels= on a handler would still fetch every object of the kind.
                settings.watching.label_selectors[names] = self._child_label
            kopf.on.event(*names, when=_has_foreign_finalizers)(_hide_finalizers)
            _exit_if_kopf_misses(kind)

        is_alone = len(selectors) == len(described)
        if is_alone:
            settings.scanning.disabled = True  # Otherwise kopf asks to list CRDs and namespaces.
            settings.process.ultimate_exiting_timeout = 10  # After a failed login, kopf can hang.
        if is_alone and not _has_login_handler():
            kopf.on.login(errors=kopf.ErrorsMode.IGNORED)(_log_in_as_the_client_does)

    async def _stop(self, **_: Any) -> None:
        """kopf would wait five seconds for these tasks."""
        for task in self._tasks.values():
            task.cancel()


def _require(package: str, oldest: str) -> None:
    installed = metadata.version(package)
    if [*map(int, installed.split(".")[:2])] < [*map(int, oldest.split("."))]:
        sys.exit(f"The operator needs {package} {oldest} or later, and has {installed}.")


def _selectors_of_all_handlers() -> list[Any]:
    registry = kopf.get_default_registry()
    groups: list[Any] = [registry._watching, registry._changing, registry._spawning]
    groups += [registry._indexing, registry._webhooks]
    return [handler.selector for group in groups for handler in group.get_all_handlers()]


def _has_login_handler() -> bool:
    handlers = kopf.get_default_registry()._activities.get_all_handlers()
    return any(each.activity == "authentication" and not each._fallback for each in handlers)


def _as_kopf_sees_it(kind: Kind, description: Json) -> kopf.Resource:
    """A handler may name a kind in any of these ways."""
    return kopf.Resource(
        kind.group,
        kind.version,
        kind.plural,
        kind=kind.name,
        singular=kind.name.lower(),
        shortcuts=frozenset(description.get("shortNames", [])),
        categories=frozenset(description.get("categories", [])),
    )


def _exit_if_kopf_misses(kind: Kind) -> None:
    """A server that is starting lists only some kinds. kopf warns once, and never asks again."""
    selector = f"group={kind.group!r}, version={kind.version!r}, any_name={kind.plural!r}"

    def check(record: logging.LogRecord) -> bool:
        if str(record.msg).startswith("Unresolved resources") and selector in record.msg:
            sys.exit(f"Discovery has no {kind.qualified}, so kopf would not watch them.")
        return True

    logging.getLogger("kopf._core.reactor.observation").addFilter(check)


def _has_foreign_finalizers(resource: kopf.Resource, meta: kopf.Meta, **_: Any) -> bool:
    """With only on.event handlers for a kind, this process puts no finalizer on it."""
    registry = kopf.get_default_registry()
    groups = (registry._changing, registry._spawning)
    return "finalizers" in meta and not any(group.has_handlers(resource) for group in groups)


async def _hide_finalizers(meta: kopf.Meta, **_: Any) -> None:
    """kopf would remove another kopf operator's finalizer. This changes only its copy in memory."""
    meta["finalizers"].clear()


def _log_in_as_the_client_does(**arguments: Any) -> kopf.ConnectionInfo | None:
    """By itself, kopf would prefer pykube's login, and would ignore the client's proxy."""
    login = kopf.login_via_client(**arguments)
    return login and dataclasses.replace(login, proxy_url=client.proxy_url())
