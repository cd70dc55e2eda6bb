"""Times recoveries for `make faults`. In any other run it asserts nothing about time."""

import time
from contextlib import contextmanager

import pytest


@pytest.fixture
def timed(request):
    @contextmanager
    def measure(what, promised=None):
        started = time.monotonic()
        yield
        if request.config.getoption("--default-timing"):
            seconds = time.monotonic() - started
            request.node.user_properties.append(("recovery", (what, promised, seconds)))
            assert promised is None or seconds <= promised, f"{what} took {seconds:.1f} s"

    return measure


def pytest_terminal_summary(terminalreporter):
    reports = [*terminalreporter.getreports("passed"), *terminalreporter.getreports("failed")]
    reports.sort(key=lambda report: report.location[:2])
    properties = (entry for report in reports for entry in report.user_properties)
    if rows := [row for name, row in properties if name == "recovery"]:
        terminalreporter.section("recovery times with default settings")
        terminalreporter.line("| Recovery | Promised | Measured |\n|---|---|---|")
        for what, promised, seconds in rows:
            promise = f"{promised} s" if promised else "-"
            terminalreporter.line(f"| {what} | {promise} | {seconds:.1f} s |")
