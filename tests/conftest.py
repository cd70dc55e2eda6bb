import os
import signal

from hypothesis import settings

pytest_plugins = ["specstatus.sandbox.fixtures", "tests.e2e.support.stopwatch"]

# Seeded, so that a run can be repeated, and with no deadline, because speed is not under test.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=["too_slow"]
)
settings.load_profile("seeded")

# Under nohup or & a signal is ignored, and the programs that tests send it to would inherit that.
# A handler is not inherited.
for number in (signal.SIGINT, signal.SIGHUP):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)

# Otherwise each program that a test starts would compile its modules again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def pytest_addoption(parser):
    parser.addoption("--kind-kubeconfig", help="run e2e on this kind cluster, not on a sandbox")
    parser.addoption(
        "--default-timing", action="store_true", help="shorten no timeout, and time each recovery"
    )
    parser.addoption("--storm-seed", default="1", help="numbers with commas, or 'random'")
    parser.addoption("--matching-seed", type=int, default=1)
    parser.addoption("--matching-rounds", type=int, default=2, help="above 2, with more kinds")
    parser.addoption("--schema-seed", default="1", help="numbers with commas")
    parser.addoption("--schema-models", type=int, default=4, help="for each seed")
    parser.addoption("--storm-steps", type=int, default=120)
    parser.addoption("--generated-seed", type=int, default=1, help="the first seed")
    parser.addoption("--generated-seeds", type=int, default=2, help="how many seeds")
