"""All of which a process has one: login, Lease, watches, endpoints, signals and the lifespan."""

import asyncio
import signal
import sys
from collections.abc import Callable
from contextlib import AsyncExitStack, aclosing
from functools import partial

import click

from specstatus.access import Credentials, CredentialsError, load_credentials
from specstatus.controller.kube.api import Api
from specstatus.controller.kube.events import Events
from specstatus.controller.kube.lease import Elector
from specstatus.controller.kube.login import Login
from specstatus.controller.observe.endpoints import listening
from specstatus.controller.observe.health import Health
from specstatus.controller.observe.logs import log, redact_stray_exceptions
from specstatus.controller.observe.metrics import Metrics, make_registry
from specstatus.controller.process.program import Options, Program
from specstatus.controller.process.wiring import wire
from specstatus.controller.schedule.workers import Workers
from specstatus.controller.tasks import run_together
from specstatus.controller.traits import traits_of
from specstatus.controller.watch.kopf.setup import pass_on_kopfs_errors
from specstatus.controller.watch.watches import Watches


class _LifespanFailed(Exception):
    pass


def serve(program: Program, options: Options) -> None:
    """Run until a signal comes or a part dies."""
    import uvloop

    pass_on_kopfs_errors()
    kinds = (kind for each in program.controllers for kind in each.used_kinds)
    if any(traits_of(kind).holds_secrets for kind in kinds):
        redact_stray_exceptions()
    try:
        credentials = load_credentials()
    except CredentialsError as error:
        raise click.ClickException(str(error)) from error
    try:
        uvloop.run(_Process(program, options, credentials).run())
    except click.ClickException:
        raise
    except _LifespanFailed as failure:
        log.error("Exiting, because lifespan failed.", exc_info=failure.__cause__)
        sys.exit(1)
    except Exception:
        log.exception("Exiting, because a task died.")
        sys.exit(1)
    log.info("Stopped.")


class _Process:
    def __init__(self, program: Program, options: Options, credentials: Credentials) -> None:
        self._program = program
        self._options = options
        self._credentials = credentials
        self._health = Health()
        self._registry = make_registry()
        self._metrics = [Metrics(each.name, self._registry) for each in program.controllers]
        self._cleanup = AsyncExitStack()
        self._stop = asyncio.Event()
        self._starting: asyncio.Task[object] | None = None

    async def run(self) -> None:
        self._starting = asyncio.current_task()
        self._claim_signals()
        try:
            async with self._cleanup:
                await self._run()
        except asyncio.CancelledError:
            if not self._stop.is_set():
                raise

    async def _run(self) -> None:
        program, options, health = self._program, self._options, self._health
        namespaces = sorted(set(options.namespaces))
        login = Login(self._credentials)

        def connect(name: str, metrics: Metrics, check: Callable[[], None] = lambda: None) -> Api:
            """Each user has its own, so that a 429 on writes does not hold up the Lease."""
            api = Api(
                login, name, program.timing, before_write=check, after_write=metrics.count_write
            )
            self._cleanup.push_async_exit(aclosing(api))
            return api

        connect_process = partial(connect, program.name, self._metrics[0])
        elector = Elector(
            connect_process(),
            options.lease_namespace or self._credentials.namespace,
            options.lease_name or program.name,
            health,
            program.timing,
        )
        watches = Watches(connect_process, namespaces, health, program.timing)

        def problems() -> list[str]:
            return health.problems or (
                [] if watches.are_synced() else ["The watches are starting."]
            )

        parts: list[Workers | Events] = []
        for definition, metrics in zip(program.controllers, self._metrics, strict=True):
            api = connect(definition.name, metrics, elector.check)
            parts += wire(definition, options, program.timing, api, watches, health, metrics)
            metrics.add_gauge("ready", "1 while /readyz passes.", lambda: not problems())
            metrics.add_gauge("leader", "1 while this process may write.", lambda: elector.leading)

        async def work() -> None:
            await run_together(*(part.run() for part in parts))

        if options.listen:
            endpoints = listening(options.listen, problems, self._registry)
            await self._cleanup.enter_async_context(endpoints)
        await self._enter_lifespans()
        self._starting = None

        kinds = ", ".join(each.kind.qualified for each in program.controllers)
        where = ", ".join(namespaces) or "all namespaces"
        log.info("Reconciling %s in %s, on %s.", kinds, where, self._credentials.server)
        await run_together(
            self._stop.wait(),
            watches.run(self._claim_signals),
            elector.run(work) if options.leader_elect else elector.run_alone(work),
        )

    async def _enter_lifespans(self) -> None:
        for lifespan in self._program.lifespans:
            try:
                await self._cleanup.enter_async_context(lifespan())
            except Exception as error:
                raise _LifespanFailed from error

    def _claim_signals(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self._on_signal)

    def _on_signal(self) -> None:
        self._stop.set()
        if self._starting:  # A lifespan may wait for ever for its database.
            self._starting.cancel()
