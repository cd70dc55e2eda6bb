"""One suite for two Foo operators, and for two clusters.

`operator` is Foo on the Controller. In a test that is marked `both_operators`, it is also Foo on
plain kopf, unless the test is marked `controller_only`.

Tests run on the sandbox. With --kind-kubeconfig, those that are marked `both_operators` or
`kind_only` run on that cluster, unless they are marked `sandbox_only`. The others would meet the
same API server there, and gain nothing.
"""

from pathlib import Path

import pytest

from specstatus.sandbox import Cluster
from specstatus.sandbox.programs import control_plane_programs
from tests.e2e.support.operators import OperatorPod, OperatorProcess, PlainKopfPod, PlainKopfProcess
from tests.e2e.support.parents import running_scripted_operator
from tests.e2e.support.proxy import Proxy
from tests.e2e.support.recorder import Recorder
from tests.e2e.support.space import DEPLOY, Space
from tests.e2e.support.webhook import Webhook


def pytest_generate_tests(metafunc):
    marked = metafunc.definition.get_closest_marker
    has_choice = "implementation" in metafunc.fixturenames and not marked("controller_only")
    if marked("both_operators") and has_choice:
        # `make test` tries plain kopf on the traps, and leaves the rest to `make test-slow`.
        is_trap = metafunc.definition.path.name.startswith("test_trap_")
        plain_kopf = pytest.param("plain-kopf", marks=[] if is_trap else pytest.mark.slow)
        metafunc.parametrize("implementation", ["controller", plain_kopf])


def pytest_collection_modifyitems(config, items):
    def runs_here(item):
        marked = item.get_closest_marker
        if not config.getoption("--kind-kubeconfig"):
            return not marked("kind_only")
        return (marked("both_operators") or marked("kind_only")) and not marked("sandbox_only")

    def is_for_plain_kopf(item):
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        return parameters.get("implementation") == "plain-kopf"

    for item in items:
        marked = item.get_closest_marker
        may_run_on_kind = marked("both_operators") and not marked("sandbox_only")
        if "start_operator" in item.fixturenames and may_run_on_kind:
            raise pytest.UsageError(f"{item.nodeid} starts a process: mark it sandbox_only")
    config.hook.pytest_deselected(items=[item for item in items if not runs_here(item)])
    # A switch from one operator to the other takes seconds, so there is only one.
    items[:] = sorted(filter(runs_here, items), key=is_for_plain_kopf)


@pytest.fixture(scope="session")
def cluster(request):
    if kubeconfig := request.config.getoption("--kind-kubeconfig"):
        kind = Cluster(Path(kubeconfig), control_plane_programs(controllers=False) / "kubectl")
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


@pytest.fixture(scope="session")
def shared_plain_kopf(request, cluster):
    on_kind = request.config.getoption("--kind-kubeconfig")
    operator = PlainKopfPod(cluster) if on_kind else PlainKopfProcess(cluster)
    yield operator
    if not on_kind:
        operator.stop()


@pytest.fixture
def implementation():
    return "controller"


@pytest.fixture
def operator(implementation, shared_operator, shared_plain_kopf):
    """The operator as shipped, running with only its own permissions."""
    chosen, other = shared_operator, shared_plain_kopf
    if implementation == "plain-kopf":
        chosen, other = other, chosen
    other.stop()
    chosen.start()
    chosen.wait_until_ready()
    earlier = len(chosen.log())
    yield chosen
    print(chosen.log()[earlier:])


@pytest.fixture
def no_operator(shared_operator, shared_plain_kopf):
    shared_operator.stop()
    shared_plain_kopf.stop()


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
def start_plain_kopf(cluster, no_operator, start_proxy):
    """The same for Foo on plain kopf. `kubeconfig` has settings for the cluster in that file."""
    started = []

    def start(*flags, kubeconfig=None, **options):
        started.append(operator := PlainKopfProcess(cluster, *flags, **options))
        if kubeconfig:
            operator.set_in_kubeconfig(kubeconfig)
        operator.start()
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


@pytest.fixture(scope="module")
def parent_operator(cluster, module_proxy):
    """The scripted operator, shared by the tests of one module."""
    yield from running_scripted_operator(cluster, "Parent", via=module_proxy)


@pytest.fixture(scope="module")
def cluster_parent_operator(cluster, module_proxy):
    """The same for ClusterParents, which are cluster-scoped and have a finalizer."""
    yield from running_scripted_operator(cluster, "ClusterParent", via=module_proxy)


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
