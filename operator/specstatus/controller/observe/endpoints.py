"""/healthz, /readyz and /metrics."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import click
from aiohttp import web
from prometheus_client import CollectorRegistry
from prometheus_client.aiohttp import make_aiohttp_handler

from specstatus.controller.observe.logs import log
from specstatus.terminal import printable

_MOST_PROBLEMS_SHOWN = 20


@asynccontextmanager
async def listening(
    address: tuple[str, int], problems: Callable[[], list[str]], registry: CollectorRegistry
) -> AsyncIterator[None]:
    async def healthz(_: web.Request) -> web.Response:
        # A restart fixes no outage, and if a task of ours dies the process exits by itself.
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        found = problems()[:_MOST_PROBLEMS_SHOWN]
        text = "".join(f"{printable(line)}\n" for line in found or ["ok"])
        return web.Response(status=503 if found else 200, text=text)

    app = web.Application()
    app.router.add_get("/healthz", healthz)
    app.router.add_get("/readyz", readyz)
    app.router.add_get("/metrics", make_aiohttp_handler(registry))
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        host, port = address
        try:
            await web.TCPSite(runner, host or None, port).start()
        except OSError as error:
            raise click.ClickException(
                f"Cannot listen on {host}:{port}: {error.strerror}. Give --listen another address."
            ) from error
        log.info("Listening on %s:%s.", *runner.addresses[0][:2])
        yield
    finally:
        await runner.cleanup()
