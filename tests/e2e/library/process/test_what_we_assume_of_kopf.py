"""What the controller relies on in kopf beyond its documentation. Each fails if kopf changes."""

import subprocess
import sys

import pytest

from specstatus.sandbox import wait_for
from tests.e2e.support.space import FOO

pytestmark = pytest.mark.sandbox_only("it reads the audit log")
KOPFS_FINALIZER = "kopf.zalando.org/KopfFinalizerMarker"


def test_kopf_watches_from_the_list_that_we_made_and_writes_nothing(cluster, space, start_operator):
    space.create(replicas=0)
    space.api.merge(space.foo_path(), {"metadata": {"finalizers": [KOPFS_FINALIZER]}})
    mark = cluster.audit.mark()
    operator = start_operator(f"--namespace={space.name}")
    space.ready()
    space.edit(progressDeadlineSeconds=7)
    written = int(space.ready()["metadata"]["resourceVersion"])

    def watched_from():
        reads = [r for r in cluster.audit.requests(mark) if r.agent == "foo-operator"]
        reads = [r for r in reads if r.resource == "foos" and "fieldSelector" not in r.uri]
        assert [r.verb for r in reads].count("list") == 1
        return [int(r.uri.split("resourceVersion=")[1].split("&")[0]) for r in reads[1:]]

    # The echo of our last write reaches kopf as a bookmark, from which it must resume.
    wait_for(lambda: watched_from()[-1] >= written, "kopf to resume after our write")
    assert min(watched_from()) > 0
    assert {write.resource for write in space.writes(mark)} == {"deployments", "foos/status"}
    assert space.list(FOO)[0]["metadata"]["finalizers"] == [KOPFS_FINALIZER]
    assert "ERROR" not in operator.log()
    operator.stop()  # kopf installs signal handlers of its own, and we must have taken them back.
    space.api.merge(space.foo_path(), {"metadata": {"finalizers": None}})


def test_kopf_loads_without_the_clients_which_the_author_can_still_import():
    program = (
        "import sys, specstatus.controller.process.runtime;"
        "assert 'kopf' in sys.modules and not {'kubernetes', 'pykube'} & sys.modules.keys();"
        "import kubernetes, pykube"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
