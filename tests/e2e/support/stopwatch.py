"""Times recoveries for `make faults`. In any other run it asserts nothing about time."""

import time
from contextlib import contextmanager

import pytest

_ROWS = pytest.StashKey[list]()


@pytest.fixture
def timed(request):
    @contextmanager
    def measure(what, promised=None):
        started = time.monotonic()
        yield
        if request.config.getoption("--default-timing"):
            seconds = time.monotonic() - started
            request.config.stash.setdefault(_ROWS, []).append((what, promised, seconds))
            assert promised is None or seconds <= promised, f"{what} took {seconds:.1f} s"

    return measure


def pytest_terminal_summary(terminalreporter, config):
    if rows := config.stash.get(_ROWS, None):
        terminalreporter.section("recovery times with default settings")
        terminalreporter.line("| Recovery | Promised | Measured |\n|---|---|---|")
        for what, promised, seconds in rows:
            promise = f"{promised} s" if promised else "-"
            terminalreporter.line(f"| {what} | {promise} | {seconds:.1f} s |")
