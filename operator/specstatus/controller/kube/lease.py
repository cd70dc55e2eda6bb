"""Leader election on a Lease.

Nobody's wall clock is trusted. A standby takes over once the Lease has stood unchanged for its
whole duration by the standby's own clock. The leader stops two thirds of that after it *sent* its
last successful renewal. Every write to the Lease is a compare-and-swap.
"""

import asyncio
import math
import secrets
import socket
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

import click

from specstatus.controller.kube.api import Api
from specstatus.controller.kube.refusals import advise
from specstatus.controller.observe.health import Health
from specstatus.controller.observe.logs import log
from specstatus.controller.outcome import Superseded
from specstatus.controller.settings import Timing
from specstatus.controller.tasks import run_together
from specstatus.errors import ApiError
from specstatus.resources import Json, Kind
from specstatus.terminal import printable

_LEASES = Kind("coordination.k8s.io/v1", "Lease", "leases")
_RELEASE_TIMEOUT = 1
_POLLS_FOR_A_RENEWAL = 5  # A leader renews at every second one.


@contextmanager
def _unless_refused() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.transient:
            raise


class Elector:
    def __init__(self, api: Api, namespace: str, name: str, health: Health, timing: Timing) -> None:
        self._api = api
        self._namespace, self._name = namespace, name
        self._health = health
        self._timing = timing
        self._identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self._leading_until = 0.0
        self._seen: Json = {}
        self._seen_at = time.monotonic()

    @property
    def leading(self) -> bool:
        return time.monotonic() < self._leading_until

    def check(self) -> None:
        """Called before each write: a process that was paused must not carry on where it was."""
        if not self.leading:
            raise Superseded

    async def run(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Do the work whenever we lead, and stand by in between."""
        lease = f"Lease {self._namespace}/{self._name}"
        try:
            while True:
                log.info("Standing by for %s as %s.", lease, self._identity)
                await self._campaign()
                log.info("Leading, with %s.", lease)
                await run_together(work(), self._keep())
                log.warning("Lost %s. Writing nothing.", lease)
        finally:
            await self._release()

    async def run_alone(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Do the work with no Lease, unless a leader is at work: each would undo the other's."""
        held = await self._renewals()
        for _ in range(_POLLS_FOR_A_RENEWAL):
            if not held:
                break
            await asyncio.sleep(self._timing.lease_poll)
            earlier, held = held, await self._renewals()
            for namespace, holder, _ in held - earlier:
                raise click.ClickException(
                    f"{printable(holder)} leads with the Lease {namespace}/{self._name}, and this"
                    " process would undo its work. Stop that operator first. If the two serve"
                    " different objects, pass --leader-elect --lease-name with another name."
                )
        self._leading_until = math.inf
        await work()

    async def _renewals(self) -> set[tuple[str, str, str]]:
        """The namespace, the holder and the last renewal of each held Lease of our name."""
        while True:
            try:
                leases = await self._find_all()
            except ApiError as error:
                self._health.report("lease", advise(error))
                await asyncio.sleep(self._timing.lease_poll)
                continue
            self._health.report("lease", None)
            return {
                (lease["metadata"]["namespace"], holder, lease["spec"].get("renewTime", ""))
                for lease in leases
                if (holder := lease["spec"].get("holderIdentity"))
            }

    async def _find_all(self) -> list[Json]:
        """As far as we may look. Without --leader-elect, no permission on Leases is needed."""
        with _unless_refused():
            named = {"fieldSelector": f"metadata.name={self._name}"}
            return list((await self._api.call("GET", _LEASES.path(), named))["items"])
        with _unless_refused():
            if lease := await self._read():
                return [lease]
        return []

    async def _campaign(self) -> None:
        await self._try_to_hold()
        while not self.leading:
            await asyncio.sleep(self._timing.lease_poll)
            await self._try_to_hold()

    async def _keep(self) -> None:
        with suppress(TimeoutError):
            while self.leading:
                async with asyncio.timeout(self._leading_until - time.monotonic()):
                    await asyncio.sleep(2 * self._timing.lease_poll)
                    await self._try_to_hold()
        self._leading_until = 0

    async def _try_to_hold(self) -> None:
        problem = None
        try:
            # Short, so that one frozen connection does not use up a leader's whole term.
            async with asyncio.timeout(self._timing.lease / 4):
                await self._hold()
        except TimeoutError:
            self._api.login.abandon_connections()
            problem = "Cannot reach the Lease in time."
        except ApiError as error:
            if error.code != 409:  # Somebody else was quicker.
                problem = f"Cannot use the Lease. {advise(error)}"
        self._health.report("lease", problem)

    async def _hold(self) -> None:
        lease = await self._read()
        spec = lease["spec"] if lease else {}
        # A Lease that was deleted is waited out too: its holder may still be at work.
        if lease and spec != self._seen:
            self._seen, self._seen_at = spec, time.monotonic()
        if self._seen.get("holderIdentity") not in (self._identity, None, ""):
            self._leading_until = 0
            duration = self._seen.get("leaseDurationSeconds", self._timing.lease)
            if time.monotonic() < self._seen_at + duration:
                return

        sent_at, now = time.monotonic(), datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        if spec.get("holderIdentity") != self._identity:
            spec = {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        spec = spec | {
            "holderIdentity": self._identity,
            "leaseDurationSeconds": self._timing.lease,
            "renewTime": now,
        }
        await self._write(lease, spec)
        self._seen = spec
        self._leading_until = sent_at + self._timing.lease * 2 / 3

    async def _release(self) -> None:
        """Spare the standby its wait. If this fails, the Lease runs out by itself."""
        self._leading_until = 0
        with suppress(ApiError, TimeoutError):
            async with asyncio.timeout(_RELEASE_TIMEOUT):
                lease = await self._read()
                if lease and lease["spec"].get("holderIdentity") == self._identity:
                    await self._write(lease, lease["spec"] | {"holderIdentity": ""})

    async def _read(self) -> Json | None:
        return await self._api.find(_LEASES.path(self._namespace, self._name))

    async def _write(self, lease: Json | None, spec: Json) -> None:
        if lease:
            path = _LEASES.path(self._namespace, self._name)
            await self._api.call("PUT", path, body=lease | {"spec": spec})
        else:
            body = {"metadata": {"name": self._name}, "spec": spec}
            await self._api.call("POST", _LEASES.path(self._namespace), body=body)
