"""Posts Events in the background, so that they neither delay nor fail a reconcile."""

import asyncio
import hashlib
from collections import OrderedDict
from contextlib import suppress
from datetime import UTC, datetime

from specstatus.conditions import timestamp, truncate
from specstatus.controller.kube.api import Api
from specstatus.controller.kube.refusals import missing_right
from specstatus.controller.observe.health import Health
from specstatus.controller.observe.logs import about, log
from specstatus.controller.reconcile.attempt import Superseded
from specstatus.controller.settings import MERGE
from specstatus.errors import ApiError
from specstatus.resources import Json, Kind, Metadata

_EVENTS = Kind("v1", "Event", "events")
_CAPACITY = 1000
_MAX_MESSAGE_BYTES = 1024
_PAUSE = 1


class Events:
    def __init__(self, api: Api, kind: Kind, source: str, health: Health) -> None:
        self._api = api
        self._kind = kind
        self._source = source
        self._health = health
        self._pending: OrderedDict[str, tuple[Metadata, Json]] = OrderedDict()
        self._counts: OrderedDict[str, int] = OrderedDict()
        self._posted = asyncio.Event()

    def post(self, subject: Metadata, reason: str, message: str, *, warning: bool) -> None:
        """Repeats share a name, so that they raise one Event's count."""
        digest = hashlib.sha256(ascii((subject.uid, reason, message)).encode()).hexdigest()
        name = f"{subject.name[:200].rstrip('.-')}.{digest[:16]}"
        self._counts[name] = self._counts.pop(name, 0) + 1
        self._pending[name] = (
            subject,
            {
                "type": "Warning" if warning else "Normal",
                "reason": reason,
                "message": truncate(message, _MAX_MESSAGE_BYTES),
                "count": self._counts[name],
                "lastTimestamp": timestamp(datetime.now(UTC)),
            },
        )
        for table in (self._counts, self._pending):
            if len(table) > _CAPACITY:
                table.popitem(last=False)
        self._posted.set()

    async def run(self) -> None:
        try:
            while await self._posted.wait():
                self._posted.clear()
                for name in list(self._pending):
                    with suppress(KeyError, Superseded):  # Pushed out, or we lead no more.
                        await self._deliver(name, *self._pending.pop(name))
                # Repeats that come meanwhile are merged, which bounds our writes in a fight.
                await asyncio.sleep(_PAUSE)
        finally:
            self._health.report("events", None)

    async def _deliver(self, name: str, subject: Metadata, fields: Json) -> None:
        problem = None
        try:
            await self._write(name, subject, fields)
        except ApiError as error:
            problem = missing_right(error)
            if problem or error.passing:
                self._pending.setdefault(name, (subject, fields))
                self._posted.set()
                await asyncio.sleep(_PAUSE)
            else:
                log.info("Dropped an Event: %s", error.message, extra=about(self._kind, subject))
        self._health.report("events", problem)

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
        try:
            await self._api.call("POST", _EVENTS.path(subject.namespace), body=event)
        except ApiError as error:
            if error.code != 409:
                raise
            await self._api.call("PATCH", _EVENTS.path(subject.namespace, name), {}, fields, MERGE)
