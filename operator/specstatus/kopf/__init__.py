"""A true status for an ordinary kopf operator, in one call. docs/kopf.md is its manual.

    specstatus.kopf.report_status("example.com", "v1", "accounts")

`storage` wraps kopf's two storages, to keep a `record` of what the handlers have done on which
spec. `states` turns that record into a State, and `reporter` sends it to /status.
"""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import kopf

from specstatus import State
from specstatus.kopf.connection import Connection, Credentials
from specstatus.kopf.reporter import Reporter
from specstatus.kopf.states import handlers_state
from specstatus.kopf.storage import tracker_of
from specstatus.kopf.writer import StatusWriter

__all__ = ["report_status"]


def report_status(
    group: str,
    version: str,
    plural: str,
    *,
    verdict: Callable[..., State | Awaitable[State]] | None = None,
    login: Callable[..., Credentials | Awaitable[Credentials | None] | None] | None = None,
    labels: Mapping[str, Any] | None = None,
    annotations: Mapping[str, Any] | None = None,
    when: Callable[..., bool] | None = None,
    registry: kopf.OperatorRegistry | None = None,
) -> None:
    """Keep observedGeneration, Ready, Reconciling and Stalled true on this kind's objects.

    `verdict` has the last word once the handlers have succeeded. It takes an event handler's
    keyword arguments except `patch`, and is asked again until it returns a ready State.
    `login` is your `@kopf.on.login` function, if you have one. Both may be sync or async.
    `labels`, `annotations`, `when` and `registry` mean what they do in kopf's decorators.
    """
    for argument, function in {"verdict": verdict, "login": login}.items():
        if function is not None and not callable(function):
            raise TypeError(f"{argument}= takes a function, not {function!r}")

    connection = Connection(login)
    reporter = Reporter(StatusWriter(connection), verdict)
    settings_in_use: list[kopf.OperatorSettings] = []
    name = f"report_status/{plural}.{group}"

    @kopf.on.startup(id=name, registry=registry)
    async def start(settings: kopf.OperatorSettings, **arguments: Any) -> None:
        settings_in_use[:] = [settings]
        connection.open({"settings": settings, **arguments})

    def selects(resource: kopf.Resource) -> bool:
        # kopf asks this after the last startup handler, which may have set a storage, and before
        # the first object. No handler runs in between, so here is where the storages get wrapped.
        if resource.plural != plural:
            return False
        for settings in settings_in_use:
            tracker_of(settings).follow(resource)
        return True

    selects.__qualname__ = name  # kopf prints it when the cluster has no such kind.

    @kopf.on.event(
        selects,
        group=group,
        version=version,
        id=name,
        labels=labels,
        annotations=annotations,
        when=when,
        registry=registry,
    )
    async def observe(body: kopf.Body, **arguments: Any) -> None:
        if arguments["type"] == "DELETED":
            reporter.forget(body)
        else:
            situation = tracker_of(settings_in_use[0]).situation(body)
            reporter.report(body, handlers_state(situation), arguments)

    @kopf.on.cleanup(id=name, registry=registry)
    async def stop(**_: Any) -> None:
        await reporter.close()
        await connection.close()
