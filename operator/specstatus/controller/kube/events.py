"""Posts Events in the background, so that they neither delay nor fail a pass."""

import asyncio
import hashlib
from collections import OrderedDict
from contextlib import suppress
from datetime import UTC, datetime

from specstatus.conditions import timestamp, truncate
from specstatus.controller.kube.api import MERGE, Api
from specstatus.controller.kube.refusals import is_server_wide, missing_permission
from specstatus.controller.observe.health import Health
from specstatus.controller.observe.logs import about, log
from specstatus.controller.outcome import Superseded
from specstatus.controller.settings import CLUSTER_EVENTS
from specstatus.controller.traits import EVENTS
from specstatus.errors import ApiError
from specstatus.resources import Json, Kind, Metadata

_CAPACITY = 1000
_MAX_MESSAGE_BYTES = 1024
_PAUSE = 1


class Events:
    """Each namespace has a queue of its own, so that a webhook in one delays no other."""

    def __init__(self, api: Api, kind: Kind, source: str, health: Health) -> None:
        self._api = api
        self._kind = kind
        self._source = source
        self._health = health
        self._pending: dict[str, OrderedDict[str, tuple[Metadata, Json]]] = {}
        self._counts: OrderedDict[str, int] = OrderedDict()
        self._unserved: asyncio.Queue[str] = asyncio.Queue()

    def post(self, subject: Metadata, reason: str, message: str, *, warning: bool = False) -> None:
        """Repeats share a name, so that they raise one Event's count."""
        digest = hashlib.sha256(ascii((subject.uid, reason, message)).encode()).hexdigest()
        name = f"{subject.name[:200].rstrip('.-')}.{digest[:16]}"
        self._counts[name] = self._counts.pop(name, 0) + 1
        if subject.namespace not in self._pending:
            self._unserved.put_nowait(subject.namespace)
        pending = self._pending.setdefault(subject.namespace, OrderedDict())
        fields = {
            "type": "Warning" if warning else "Normal",
            "reason": reason,
            "message": truncate(message, _MAX_MESSAGE_BYTES),
            "count": self._counts[name],
            "lastTimestamp": timestamp(datetime.now(UTC)),
        }
        pending[name] = subject, fields
        for table in (self._counts, pending):
            if len(table) > _CAPACITY:
                table.popitem(last=False)

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as senders:
                while True:
                    senders.create_task(self._serve(await self._unserved.get()))
        finally:  # We are no longer the leader. By the time we are again, these would be stale.
            self._pending, self._unserved = {}, asyncio.Queue()

    async def _serve(self, namespace: str) -> None:
        pending = self._pending[namespace]
        try:
            while pending:
                for name in list(pending):
                    with suppress(KeyError, Superseded):  # It was evicted, or we lost the Lease.
                        await self._deliver(name, *pending.pop(name))
                # Repeats that come meanwhile are merged, which bounds our writes in a fight.
                await asyncio.sleep(_PAUSE)
        finally:
            del self._pending[namespace]
            self._health.report((self, namespace), None)

    async def _deliver(self, name: str, subject: Metadata, fields: Json) -> None:
        problem = None
        try:
            await self._write(name, subject, fields)
        except ApiError as error:
            problem = missing_permission(error)
            if problem or is_server_wide(error):
                self._pending[subject.namespace].setdefault(name, (subject, fields))
                await asyncio.sleep(_PAUSE)
            else:
                log.info("Dropped an Event: %s", error.message, extra=about(self._kind, subject))
        self._health.report((self, subject.namespace), problem)

    async def _write(self, name: str, subject: Metadata, fields: Json) -> None:
        event = {
            **fields,
            "metadata": {"name": name},
            "firstTimestamp": fields["lastTimestamp"],
            "source": {"component": self._source},
            "involvedObject": {
                "apiVersion": self._kind.api_version,
                "kind": self._kind.name,
                "namespace": subject.namespace,
                "name": subject.name,
                "uid": subject.uid,
            },
        }
        namespace = subject.namespace or CLUSTER_EVENTS
        try:
            await self._api.call("POST", EVENTS.path(namespace), body=event)
        except ApiError as error:
            if error.code != 409:
                raise
            await self._api.call("PATCH", EVENTS.path(namespace, name), {}, fields, MERGE)
