"""The probe's watch, when the server has forgotten where it was or a signal interrupts it."""

import secrets
import signal
import threading
import time
from types import SimpleNamespace

import pytest

from specstatus.check.probe.specimen import Specimen
from specstatus.check.probe.target import find_target
from specstatus.client import Client
from tests.check.widgets import install, widget, widget_crd


@pytest.fixture(scope="module")
def kind(sandbox):
    """A new kind, whose history the server keeps only from now on."""
    return install(sandbox, widget_crd(f"{secrets.token_hex(4)}.specimen.check.example"))


class Forgetful(Client):
    """Its first watch stops after one event, and then asks for history that has expired."""

    def __init__(self, credentials):
        super().__init__(credentials)
        self.may_expire, self.resumed = threading.Event(), threading.Event()

    def watch(self, path, since, *arguments, **query):
        events = super().watch(path, since, *arguments, **query)
        if self.may_expire.is_set():
            self.resumed.set()
            yield from events
        else:
            yield next(events)
            self.may_expire.wait()
            yield from super().watch(path, "1", *arguments, **query)


@pytest.mark.parametrize(
    ("missed", "gaps"), [(False, [False, False]), (True, [False, True, False])]
)
def test_a_relist_is_an_event_only_if_something_was_missed(sandbox, kind, missed, gaps):
    api = Forgetful(sandbox.api.credentials)
    target = find_target(api, widget(kind), "default")
    with Specimen(api, target, "Ready", 60, print) as specimen:
        if missed:
            sandbox.api.merge(target.path, {"spec": {"replicas": 2}})
        api.may_expire.set()
        assert api.resumed.wait(60)
        specimen.write("edit", {"spec": {"replicas": 3}})
        assert [moment.gap for moment in specimen.history.moments] == gaps


@pytest.mark.timeout(20)
def test_a_wait_ends_though_a_signal_is_handled_past_its_deadline():
    handled = []

    def handle_slowly(number, _frame):
        time.sleep(0.3)  # As on a busy machine: longer than the specimen waits for one event.
        handled.append(number)

    specimen = Specimen(None, SimpleNamespace(name="silent"), "Ready", 10, print)
    previous = signal.signal(signal.SIGUSR1, handle_slowly)
    try:
        threading.Timer(0.05, signal.pthread_kill, [threading.get_ident(), signal.SIGUSR1]).start()
        assert specimen.until(lambda: bool(handled), 10, "the signal")
    finally:
        signal.signal(signal.SIGUSR1, previous)
