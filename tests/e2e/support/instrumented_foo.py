"""The Foo operator, with the short timeouts and the bugs that tests ask for."""

import asyncio
import dataclasses
import os

from foo_operator.reconcile import CONTROLLER
from tests.e2e.support.timing import timing


def break_on_an_event(change):
    if change.before:  # The first change is the answer to our own write.
        raise RuntimeError("the handler is broken")


async def reconcile(foo, writer):
    orders = {variable.name: variable.value for variable in foo.spec.env}
    if "RAISE" in orders:
        raise ZeroDivisionError(orders["RAISE"])
    if "HANG" in orders:
        await asyncio.Event().wait()
    if "BREAK_HANDLER" in orders:
        for owned in writer._pass.context.owned.values():
            owned.store.listeners.append(break_on_an_event)
    if "CANCEL" in orders and not cancelled:
        for task in asyncio.all_tasks():
            if orders["CANCEL"] in f"{task.get_name()} {task.get_coro().__qualname__}":
                cancelled.append(task.cancel())
    await CONTROLLER.reconcile(foo, writer)


cancelled = []
dataclasses.replace(
    CONTROLLER,
    reconcile=reconcile if os.environ.get("BUGGY") else CONTROLLER.reconcile,
    _timing=timing(),
).main()
