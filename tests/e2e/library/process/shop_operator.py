"""Two controllers in one process. A Shelf makes a Box, and a Monitor where that kind exists."""

import asyncio
import os
from contextlib import asynccontextmanager

from prometheus_client import Counter

from specstatus import Kind, Model, Object, Resource, Status, ready
from specstatus.controller import Controller, Manager
from specstatus.kinds import ConfigMap
from tests.e2e.support.timing import timing

OPENED = Counter("shop_opened", "An author's own metric.")


class Monitor(Object, frozen=True):
    KIND = Kind("monitors.example.com/v1", "Monitor", "monitors")


class Box(Resource, frozen=True, kw_only=True):
    KIND = Kind("shop.example.com/v1", "Box", "boxes")


class ShelfSpec(Model, frozen=True):
    always_monitor: bool = False


class ShelfStatus(Status, frozen=True):
    monitored: bool | None = None


class Shelf(Resource, frozen=True, kw_only=True):
    KIND = Kind("shop.example.com/v1", "Shelf", "shelves")

    spec: ShelfSpec = ShelfSpec()
    status: ShelfStatus = ShelfStatus()


async def stock(shelf, writer):
    await writer.list(ConfigMap, "unused")
    await writer.apply(Box, {})
    if monitored := shelf.spec.always_monitor or writer.serves(Monitor):
        await writer.apply(Monitor, {})
    await writer.prune()
    await writer.write_status(
        writer.obstacle or ready("Stocked", ""), ShelfStatus(monitored=monitored)
    )


async def fill(box, writer):
    print("filling a box", flush=True)
    await writer.list(ConfigMap, "unused")
    await writer.write_status(ready("Filled", ""))


async def empty(box, writer):
    return None


@asynccontextmanager
async def open_the_shop():
    print("opening", flush=True)
    if os.environ.get("SHOP") == "locked":
        raise ConnectionError("the door is locked")
    if os.environ.get("SHOP") == "jammed":
        await asyncio.Event().wait()
    OPENED.inc()
    yield
    print("closed", flush=True)


SHELVES = Controller(
    name="shelf-operator",
    model=Shelf,
    reconcile=stock,
    owns=[Box, Monitor],
    reads=[ConfigMap],
    optional=[Monitor],
    permissions=[{"apiGroups": [""], "resources": ["pods/log"], "verbs": ["get"]}],
)
BOXES = Controller(
    name="box-operator", model=Box, reconcile=fill, finalize=empty, reads=[ConfigMap]
)

if __name__ == "__main__":
    Manager(
        name="shop", controllers=[SHELVES, BOXES], lifespan=open_the_shop, _timing=timing()
    ).main()
