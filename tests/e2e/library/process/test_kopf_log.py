"""Which of kopf's records reach our log. Real kopf says them, so a rewording fails a test."""

import asyncio
import logging
from contextlib import aclosing

import pytest

from specstatus.access import load_credentials
from specstatus.controller.kube.api import Api
from specstatus.controller.kube.login import Login
from specstatus.controller.observe.health import Health
from specstatus.controller.settings import Timing
from specstatus.controller.watch.kopf.setup import pass_on_kopfs_errors
from specstatus.controller.watch.kopf.source import KopfSource
from specstatus.controller.watch.store import Store
from specstatus.kinds import ConfigMap
from specstatus.sandbox.cluster import write_kubeconfig
from tests.e2e.support.proxy import watches
from tests.unit.harness import until

pytestmark = pytest.mark.sandbox_only("it breaks connections")


class Records(logging.Handler):
    def __init__(self):
        super().__init__(logging.WARNING)
        self.lines = []

    def emit(self, record):
        if record.name != "specstatus":
            self.lines.append(self.format(record))


@pytest.fixture
def logs(monkeypatch):
    """All that was said, and what our filter has let through."""
    said, shown = Records(), Records()
    monkeypatch.setattr(logging.getLogger(), "handlers", [shown])
    pass_on_kopfs_errors()
    logging.getLogger().handlers.insert(0, said)
    return said.lines, shown.lines


@pytest.fixture
def run_kopf(cluster, space, proxy, tmp_path):
    """Runs kopf in this process, until the scenario has ended. That starts once kopf watches."""
    user = {"token": dict(cluster.api.credentials.headers)["Authorization"].removeprefix("Bearer ")}
    kubeconfig = write_kubeconfig(tmp_path / "config", proxy.server, cluster.authority, user)

    async def run(scenario, project):
        store = Store(ConfigMap.KIND, "", project)
        login = Login(load_credentials(str(kubeconfig)))
        async with aclosing(Api(login, "test", Timing())) as api:
            source = KopfSource(api, store, [space.name], Health(), Timing(), lambda: None)
            task = asyncio.create_task(source.run(lambda: None))
            await until(lambda: not store.unwatched)
            await scenario(task)
            task.cancel()
            await asyncio.wait([task])

    return lambda scenario, project=dict: asyncio.run(run(scenario, project))


def test_kopfs_retries_are_dropped_since_we_report_the_cause(run_kopf, logs, proxy):
    async def refuse_the_watch(kopf):
        proxy.refuse(500, watches())
        proxy.cut()
        await until(lambda: len(proxy.refused) > 2)

    said, shown = logs
    run_kopf(refuse_the_watch)
    assert (bool(said), shown) == (True, [])


def test_a_refusal_that_ends_kopf_is_dropped_too(run_kopf, logs, proxy):
    async def remove_the_kind(kopf):
        proxy.refuse(404, watches())
        proxy.cut()
        await kopf

    said, shown = logs
    run_kopf(remove_the_kind)
    assert (any("The proxy says 404" in line for line in said), shown) == (True, [])


def test_the_servers_error_in_a_watch_is_shown_without_a_traceback(run_kopf, logs, proxy):
    async def break_the_watch(kopf):
        proxy.fail_watches(500)
        proxy.cut()
        await kopf

    said, shown = logs
    run_kopf(break_the_watch)
    assert any("Traceback" in line for line in said)
    assert shown
    assert not any("Traceback" in line for line in shown)


def test_a_bug_of_ours_in_kopfs_handler_is_shown(run_kopf, logs, space):
    async def cause_an_event(kopf):
        space.api.create(f"{space.path}/configmaps", {"metadata": {"name": "a"}})
        await until(lambda: said)

    said, shown = logs
    run_kopf(cause_an_event, project=lambda body: 1 / 0)
    assert "ZeroDivisionError" in shown[0]


def test_the_noise_of_closing_kopfs_watch_is_dropped(run_kopf, logs):
    async def close_the_generators(kopf):
        await asyncio.get_running_loop().shutdown_asyncgens()

    def count(lines, name):
        return sum(f"object {name} " in line.partition("\n")[0] for line in lines)

    said, shown = logs
    run_kopf(close_the_generators)
    assert (count(said, "infinite_watch"), count(shown, "infinite_watch")) == (1, 0)
    assert count(shown, "OwnWriteFilter.iter_chunked") == 1  # Any other generator's is shown.


@pytest.mark.parametrize("is_closed", [True, False])
def test_uvloops_tls_error_is_dropped_only_on_a_closed_connection(logs, is_closed):
    """It comes from a race inside uvloop that a test cannot cause, so this is a copy."""
    logging.getLogger("asyncio").error(
        "Fatal error on SSL protocol\nprotocol: <uvloop.loop.SSLProtocol object at 0x7f>"
        f"\ntransport: <TCPTransport closed={is_closed} reading=False 0x55>"
    )
    assert bool(logs[1]) != is_closed
