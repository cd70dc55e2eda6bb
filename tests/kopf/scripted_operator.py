"""Several kinds in one process, whose handlers do what files in $SCRIPT tell them.

The file `<object>.<handler>` holds an outcome. Each call adds a line to `<object>.calls`.
"""

import asyncio
import json
import os
import time
from pathlib import Path

import aiohttp
import kopf

import specstatus.kopf
from specstatus import ready, reconciling
from specstatus.access import load_credentials
from specstatus.client import Client

GROUP, SCRIPT = os.environ["GROUP"], Path(os.environ["SCRIPT"])
STORAGE, LOGIN = os.environ.get("STORAGE"), os.environ.get("LOGIN")

# Before 1.42, kopf can miss an edit that comes just as it goes to sleep until a retry. It sees the
# edit when it next wakes, which is usually after ten minutes. No test can wait that long.
if [int(part) for part in kopf.__version__.split(".")[:2]] < [1, 42]:
    kopf._core.actions.application.WAITING_KEEPALIVE_INTERVAL = 10


def order(name, handler):
    path = SCRIPT / f"{name}.{handler}"
    return path.read_text() if path.exists() else ""


def act(handler, name, spec, reason="", old=None, **_):
    with (SCRIPT / f"{name}.calls").open("a") as calls:
        print(json.dumps([handler, str(reason), dict(spec), old]), file=calls)
    while (outcome := order(name, handler)) == "block":
        time.sleep(0.02)
    if outcome == "temporary":
        raise kopf.TemporaryError("The bank is closed.", delay=0.5)
    if outcome == "sleepy":
        raise kopf.TemporaryError("Come back tomorrow.", delay=3600)
    if outcome == "permanent" or spec.get("size", 0) < 0:
        raise kopf.PermanentError("No such size: ünï\n✓")
    if outcome == "crash":
        raise ValueError("Not a number.")


def login(**_):
    token = (SCRIPT / "token").read_text()
    info = kopf.ConnectionInfo(server=os.environ["SERVER"], ca_path=os.environ["CA"], token=token)
    if LOGIN != "session":
        return info
    connector = aiohttp.TCPConnector(ssl=info.as_ssl_context())
    session = aiohttp.ClientSession(connector=connector, headers=info.as_http_headers())
    return kopf.AiohttpSession(server=info.server, aiohttp_session=session)


async def async_login(**arguments):
    return login(**arguments)


def verdict(name, **arguments):
    act("verdict", name, **arguments)
    if order(name, "verdict") == "wait":
        return reconciling("Warming", f"Still cold at {time.time()}.")
    if order(name, "verdict") == "result":
        time.sleep(0.1)  # kopf's next event comes meanwhile.
        return ready("Warm", f"The size is {arguments['status'].get('first', {}).get('size')}.")
    if order(name, "verdict").startswith("recheck"):
        return ready("Warm", "Until it expires.", recheck_within=int(order(name, "verdict")[7:]))
    return "yes" if order(name, "verdict") == "nonsense" else ready("Warm", str(time.time()))


# The calls come before the author's startup handler, which then replaces the storages.
own_login = {"token": login, "session": async_login}.get(LOGIN)
if own_login:
    kopf.on.login()(own_login)
if not os.environ.get("WITHOUT"):
    for plural in ("accounts", "tickets", "trees", "clusters"):
        specstatus.kopf.report_status(
            GROUP, "v1", plural, login=own_login, labels={"elsewhere": kopf.ABSENT}
        )
    specstatus.kopf.report_status(GROUP, "v1", "planets", login=own_login, verdict=verdict)


@kopf.on.startup()
def configure(settings, **_):
    settings.posting.enabled = False
    settings.scanning.disabled = True
    settings.execution.max_workers = 20
    storages = settings.persistence
    if STORAGE == "prefix":
        storages.progress_storage = kopf.AnnotationsProgressStorage(prefix="bank.example")
        storages.diffbase_storage = kopf.AnnotationsDiffBaseStorage(prefix="bank.example")
    if STORAGE in ("status", "mixed"):
        storages.progress_storage = kopf.StatusProgressStorage(name="bank")
    if STORAGE == "status":
        storages.diffbase_storage = kopf.StatusDiffBaseStorage(name="bank")


@kopf.on.create(GROUP, "v1", "accounts")
@kopf.on.update(GROUP, "v1", "accounts")
@kopf.on.create(GROUP, "v1", "tickets")
@kopf.on.create(GROUP, "v1", "planets")
@kopf.on.update(GROUP, "v1", "planets")
@kopf.on.create(GROUP, "v1", "strangers")
def first(spec, **arguments):
    act("first", spec=spec, **arguments)
    return {"size": spec.get("size")}


@kopf.on.create(GROUP, "v1", "accounts", backoff=0.5)
@kopf.on.update(GROUP, "v1", "accounts", backoff=0.5)
@kopf.on.create(GROUP, "v1", "tickets", backoff=0.5)
async def second(**arguments):
    await asyncio.to_thread(act, "second", **arguments)


@kopf.on.create(GROUP, "v1", "accounts", labels={"impatient": "yes"}, retries=2, backoff=0.1)
def impatient(**arguments):
    act("impatient", **arguments)


@kopf.on.create(
    GROUP, "v1", "tickets", id=os.environ.get("EXTRA", "extra"), labels={"extra": "yes"}
)
def extra(**arguments):
    act("extra", **arguments)


@kopf.on.create(GROUP, "v1", "clusters", when=lambda status, **_: not status)
def take_over(body, resource, **arguments):
    act("take_over", **arguments)
    if order(arguments["name"], "replace"):
        api = Client(load_credentials(os.environ["KUBECONFIG"]))
        path = resource.get_url(namespace=body.meta.namespace, name=body.meta.name)
        api.request("PUT", path, dict(body))
    return "taken"


@kopf.on.update(GROUP, "v1", "clusters")
def resize(old, new, **arguments):
    if old["spec"].get("groups") != new["spec"].get("groups"):
        raise kopf.PermanentError("The groups cannot change.")
    if old["spec"].get("type") != new["spec"].get("type"):
        act("rebuild", old=old, **arguments)
    act("resize", old=old, **arguments)


@kopf.on.delete(GROUP, "v1", "clusters")
def destroy(status, **arguments):
    if status:
        act("destroy", **arguments)


@kopf.on.resume(GROUP, "v1", "accounts")
def resumed(spec, **arguments):
    act("resumed", spec={}, **arguments)


@kopf.on.delete(GROUP, "v1", "accounts", labels={"guarded": "yes"})
def deleted(**arguments):
    act("deleted", **arguments)


@kopf.on.field(GROUP, "v1", "trees", field="spec.colour")
def paint(**arguments):
    act("paint", **arguments)


@kopf.on.field(GROUP, "v1", "trees", field="spec.height")
async def grow(name, **_):
    for part in (order(name, "parts") or "root crown").split():

        @kopf.subhandler(id=part, param=part)
        def grow_part(param, **arguments):
            act(param, **arguments)
