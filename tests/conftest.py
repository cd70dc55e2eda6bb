pytest_plugins = ["specstatus.sandbox.fixtures", "tests.e2e.support.stopwatch"]


def pytest_addoption(parser):
    parser.addoption("--kind-kubeconfig", help="run e2e on this kind cluster, not on a sandbox")
    parser.addoption(
        "--default-timing", action="store_true", help="shorten no timeout, and time each recovery"
    )
    parser.addoption("--storm-seed", default="1", help="a number, or 'random'")
    parser.addoption("--storm-steps", type=int, default=120)
