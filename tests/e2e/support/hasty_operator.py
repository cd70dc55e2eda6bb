"""The Foo operator, with short timeouts if $HASTY is set, and with the bugs that tests ask for."""

import asyncio
import dataclasses
import os

from foo_operator.reconcile import CONTROLLER
from specstatus.controller.settings import Timing

HASTY = Timing(
    request=5,
    connect=2,
    watch=2,
    write=5,
    soon=0.5,
    retry=1,
    recheck=1,
    contested=4,
    collector=3,
    lease=6,
    lease_poll=0.25,
)


async def reconcile(foo, writer):
    orders = {variable.name: variable.value for variable in foo.spec.env}
    if "RAISE" in orders:
        raise ZeroDivisionError(orders["RAISE"])
    if "CANCEL" in orders and not cancelled:
        for task in asyncio.all_tasks():
            if orders["CANCEL"] in f"{task.get_name()} {task.get_coro().__qualname__}":
                cancelled.append(task.cancel())
    await CONTROLLER.reconcile(foo, writer)


cancelled = []
dataclasses.replace(
    CONTROLLER,
    reconcile=reconcile if os.environ.get("BUGGY") else CONTROLLER.reconcile,
    _timing=HASTY if os.environ.get("HASTY") else Timing(),
).main()
