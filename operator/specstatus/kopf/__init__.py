"""A true status for an ordinary kopf operator, in one call. docs/kopf.md is its manual.

    specstatus.kopf.report_status("example.com", "v1", "accounts")

`hooks` shows us each of kopf's `passes` over an object. There we keep a `record` of what the
handlers did, each within its `scope`, and `visible_status` keeps our fields from them. Once no
handler is due, `states` turns the record into a State, and `reporter` sends what `shared_status`
allows to /status.
"""

import logging
from collections.abc import Awaitable, Callable, Collection, Mapping
from functools import cache, partial
from typing import Any

import kopf

from specstatus import State
from specstatus.kopf.connection import Connection, Credentials
from specstatus.kopf.hooks import Followed, follow, may_have_handlers, this_pass
from specstatus.kopf.options import Options
from specstatus.kopf.passes import Pass
from specstatus.kopf.reporter import Reporter
from specstatus.kopf.shared_status import SharedStatus
from specstatus.kopf.writer import StatusWriter

__all__ = ["report_status"]


def report_status(
    group: str,
    version: str,
    plural: str,
    *,
    verdict: Callable[..., State | Awaitable[State]] | None = None,
    interval: float | None = None,
    condition: str | None = None,
    observed_generation: bool = True,
    ignore_fields: Collection[str] = (),
    login: Callable[..., Credentials | Awaitable[Credentials | None] | None] | None = None,
    labels: Mapping[str, Any] | None = None,
    annotations: Mapping[str, Any] | None = None,
    when: Callable[..., bool] | None = None,
    registry: kopf.OperatorRegistry | None = None,
) -> None:
    """Keep observedGeneration, Ready, Reconciling and Stalled true on this kind's objects.

    Call it once for each kind, beside your handlers. It only reports: they run as they do without
    it, and a field that the operator writes itself is left alone. A wrong argument raises a
    TypeError or a ValueError.

    Args:
        group: With `version` and `plural`, it names the kind. If your handlers serve another
            version, the status is reported on that one.
        verdict: A function, sync or async, that decides the State if no handler has failed.
            It takes an event handler's keyword arguments, except `patch`. It is called again until
            it returns a ready State.
        interval: Seconds. The verdict is also called this often while it is ready. Nothing is
            written unless its answer changes. This needs `verdict`.
        condition: The type of one condition, such as "Handled", to write in place of the three. It
            is True when Ready would be, and has the same reasons.
        observed_generation: With False, `status.observedGeneration` is never written. The CRD then
            needs no default for it.
        ignore_fields: Paths such as "spec.ttl". A change to only these fields, or to fields below
            them, needs no handler. A list counts as one field.
        login: Your `@kopf.on.login` function, sync or async. Without it, kopf's default login
            is used.
        labels: With `annotations` and `when`, filters as on your handlers. Leave out the objects
            that all your handlers leave out, or they stay `Handling`.
        registry: kopf's registry, for an embedded operator.
    """
    options = Options(verdict, login, condition, observed_generation, ignore_fields, interval)
    registry, connection = registry or kopf.get_default_registry(), Connection(login)
    writer = StatusWriter(connection, observed_generation=observed_generation)
    reporter = Reporter(writer, SharedStatus(f"{plural}.{group}", options), options)
    name = f"report_status/{plural}.{group}"
    filters: dict[str, Any] = {"labels": labels, "annotations": annotations, "when": when}

    async def observe(**arguments: Any) -> None:
        if current := this_pass.get():
            current.note_event(arguments)

    @cache
    def event_registry(served: str) -> kopf.OperatorRegistry:
        ours = kopf.OperatorRegistry()
        kopf.on.event(group, served, plural, id=name, registry=ours, **filters)(observe)
        return ours

    event_registry(version)  # kopf checks the filters.
    # kopf would log this for every event, as it does for any event handler.
    success = f"Handler {name!r} succeeded."
    logging.getLogger("kopf.objects").addFilter(lambda record: record.msg != success)

    @kopf.on.startup(id=name, registry=registry)
    async def start(settings: kopf.OperatorSettings, logger: kopf.Logger, **others: Any) -> None:
        connection.open(others | {"settings": settings, "logger": logger})
        named = kopf.Resource(group, version, plural)
        follow(registry, Followed(named, settings, partial(Pass, reporter), event_registry))
        if not may_have_handlers(registry, named):
            logger.warning(f"{plural}.{group} has no create or update handler, so gets no status.")

    @kopf.on.cleanup(id=name, registry=registry)
    async def stop(**_: Any) -> None:
        await reporter.close()
        await connection.close()
