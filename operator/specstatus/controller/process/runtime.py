"""Wires the parts together, and runs them until a signal comes or one of them dies."""

import asyncio
import signal
import sys
from contextlib import AsyncExitStack, aclosing
from functools import partial
from typing import Any

import click
import msgspec

from specstatus.access import Credentials, CredentialsError, load_credentials
from specstatus.controller.kube.api import Api
from specstatus.controller.kube.events import Events
from specstatus.controller.kube.lease import Elector
from specstatus.controller.kube.login import Login
from specstatus.controller.observe.endpoints import listening
from specstatus.controller.observe.health import Health
from specstatus.controller.observe.logs import log
from specstatus.controller.observe.metrics import Metrics
from specstatus.controller.process.controller import Controller
from specstatus.controller.reconcile.attempt import Services
from specstatus.controller.reconcile.children import Child
from specstatus.controller.schedule.workers import Workers
from specstatus.controller.settings import MANAGED_BY, Options
from specstatus.controller.tasks import run_together
from specstatus.controller.watch.kopf.watches import Watches
from specstatus.controller.watch.store import Store


def serve(controller: Controller[Any, Any], options: Options) -> None:
    import uvloop

    try:
        credentials = load_credentials()
    except CredentialsError as error:
        raise click.ClickException(str(error)) from error
    try:
        uvloop.run(_serve(controller, options, credentials))
    except click.ClickException:
        raise
    except Exception:
        log.exception("Exiting, because a task died.")
        sys.exit(1)


async def _serve(
    controller: Controller[Any, Any], options: Options, credentials: Credentials
) -> None:
    name, timing, selector = controller.name, controller._timing, options.selector
    stop = asyncio.Event()

    def claim_signals() -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)

    claim_signals()
    health, metrics, login = Health(), Metrics(name), Login(credentials)
    parents = Store(
        controller.kind, selector.text, partial(msgspec.convert, type=controller.model), health
    )
    children = Store(
        controller.child_kind,
        ",".join(filter(None, (f"{MANAGED_BY}={name}", selector.text))),
        partial(Child.from_body, model=controller.child_model, manager=name),
        health,
    )

    async with AsyncExitStack() as stack:

        async def connect(**options: Any) -> Api:
            """Each user has its own, so that a 429 on writes does not hold up the lease."""
            api = Api(login, name, timing, after_write=metrics.count_write, **options)
            return await stack.enter_async_context(aclosing(api))

        elector = None
        if options.leader_elect:
            lease = options.lease_namespace or credentials.namespace, options.lease_name or name
            elector = Elector(await connect(), *lease, health, timing)
        api = await connect(before_write=elector.check) if elector else await connect()
        events = Events(api, controller.kind, name, health)
        namespaces = sorted(set(options.namespaces))
        watches = Watches(
            await connect(pooled=False), parents, children, namespaces, health, timing
        )
        services = Services(name, api, parents, children, events, selector.keys, timing)
        workers = Workers(controller.reconcile, services, health, metrics, lambda: watches.current)

        def problems() -> list[str]:
            return health.problems or ([] if watches.current else ["The watches are starting."])

        async def work() -> None:
            await run_together(workers.run(), events.run())

        if options.listen:
            metrics.add_census(controller.kind, parents.cache.values)
            metrics.add_gauge(
                "queue_depth", "Objects that wait for a worker.", workers.queue.__len__
            )
            metrics.add_gauge("ready", "1 while /readyz passes.", lambda: not problems())
            metrics.add_gauge(
                "leader", "1 while this process may write.", lambda: not elector or elector.leading
            )
            await stack.enter_async_context(listening(options.listen, problems, metrics.registry))

        where = ", ".join(namespaces) or "all namespaces"
        log.info(
            "Reconciling %s in %s, on %s.", controller.kind.qualified, where, credentials.server
        )
        await run_together(
            stop.wait(),
            watches.run(workers, claim_signals),
            elector.run(work) if elector else work(),
        )
    log.info("Stopped.")
