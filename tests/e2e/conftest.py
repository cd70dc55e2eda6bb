"""One suite for two clusters: the sandbox, and with --kind-kubeconfig a kind cluster."""

from pathlib import Path

import pytest

from specstatus.sandbox import Cluster
from specstatus.sandbox.programs import kubectl_program
from tests.e2e.support.operators import OperatorPod, OperatorProcess
from tests.e2e.support.parents import scripted_operator
from tests.e2e.support.proxy import Proxy
from tests.e2e.support.recorder import Recorder
from tests.e2e.support.space import DEPLOY, Space
from tests.e2e.support.webhook import Webhook


def pytest_collection_modifyitems(config, items):
    other = "sandbox_only" if config.getoption("--kind-kubeconfig") else "kind_only"
    for item in items:
        marked = item.get_closest_marker("sandbox_only")
        if "start_operator" in item.fixturenames and not marked:
            raise pytest.UsageError(f"{item.nodeid} starts a process: mark it sandbox_only")
    elsewhere = [item for item in items if item.get_closest_marker(other)]
    config.hook.pytest_deselected(items=elsewhere)
    items[:] = [item for item in items if not item.get_closest_marker(other)]


@pytest.fixture(scope="session")
def cluster(request):
    if kubeconfig := request.config.getoption("--kind-kubeconfig"):
        kind = Cluster(Path(kubeconfig), kubectl_program())
        kind.kubectl("apply", "-k", DEPLOY)
        kind.kubectl("rollout", "status", "-n=foo-system", "deploy/foo-operator", "--timeout=180s")
        return kind
    sandbox = request.getfixturevalue("sandbox")
    sandbox.install(DEPLOY / "crds", DEPLOY / "rbac")
    return sandbox


@pytest.fixture(scope="session")
def session_recorder(cluster):
    recorder = Recorder(cluster.api)
    yield recorder
    recorder.check()
    recorder.stop()


@pytest.fixture(autouse=True)
def recorder(session_recorder):
    """Holds every status that the operator writes, in every test, to the rules."""
    yield session_recorder
    session_recorder.check()


@pytest.fixture(scope="session")
def shared_operator(request, cluster):
    on_kind = request.config.getoption("--kind-kubeconfig")
    operator = OperatorPod(cluster) if on_kind else OperatorProcess(cluster)
    yield operator
    if not on_kind:
        operator.stop()


@pytest.fixture
def operator(shared_operator):
    """The operator as shipped, running under its ServiceAccount."""
    shared_operator.start()
    shared_operator.wait_until_ready()
    earlier = len(shared_operator.log())
    yield shared_operator
    print(shared_operator.log()[earlier:])


@pytest.fixture
def no_operator(shared_operator):
    shared_operator.stop()


@pytest.fixture
def start_operator(request, cluster, no_operator, start_proxy):
    """Starts processes with flags of their own, and with short timeouts unless told otherwise.

    It asks for start_proxy only so that the proxies outlive the processes.
    """
    started = []

    def start(*flags, ready=True, **options):
        options.setdefault("short_timeouts", not request.config.getoption("--default-timing"))
        started.append(operator := OperatorProcess(cluster, *flags, **options))
        operator.start()
        if ready:
            operator.wait_until_ready()
        return operator

    yield start
    for operator in started:
        operator.kill()
        print(operator.log())


@pytest.fixture
def start_proxy(cluster):
    started = []

    def start():
        started.append(Proxy(cluster))
        return started[-1]

    yield start
    for proxy in started:
        proxy.close()


@pytest.fixture
def proxy(start_proxy):
    return start_proxy()


@pytest.fixture(scope="module")
def module_proxy(cluster):
    proxy = Proxy(cluster)
    yield proxy
    proxy.close()


@pytest.fixture
def scripted_proxy(module_proxy):
    """The proxy through which `parent_operator` and `cluster_parent_operator` connect."""
    yield module_proxy
    module_proxy.heal()


def _running_scripted_operator(cluster, kind, proxy):
    operator = scripted_operator(cluster, kind, via=proxy)
    operator.start()
    operator.wait_until_ready()
    yield operator
    operator.stop()
    print(operator.log())


@pytest.fixture(scope="module")
def parent_operator(cluster, module_proxy):
    """The scripted operator, shared by the tests of one module."""
    yield from _running_scripted_operator(cluster, "Parent", module_proxy)


@pytest.fixture(scope="module")
def cluster_parent_operator(cluster, module_proxy):
    """The same for ClusterParents, which are cluster-scoped and have a finalizer."""
    yield from _running_scripted_operator(cluster, "ClusterParent", module_proxy)


@pytest.fixture
def start_webhook(new_space):
    """It asks for new_space only so that the webhooks go before the namespaces."""
    started = []

    def start(*arguments, **settings):
        started.append(Webhook(*arguments, **settings))
        return started[-1]

    yield start
    for webhook in started:
        webhook.close()


@pytest.fixture
def new_space(cluster, recorder):
    spaces = []

    def make(**labels):
        spaces.append(Space(cluster, labels))
        return spaces[-1]

    yield make
    recorder.check()
    for space in spaces:
        space.close()


@pytest.fixture
def space(new_space):
    """A namespace of the test's own."""
    return new_space()
