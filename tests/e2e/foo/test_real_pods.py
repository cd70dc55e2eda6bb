"""What only a real node can show."""

import pytest

from specstatus.sandbox import wait_for
from tests.e2e.support.space import BUSYBOX, POD, env

pytestmark = [
    pytest.mark.both_operators,
    pytest.mark.kind_only("it needs containers that really run"),
]
SERVE = (
    'echo "$GREETING $(id -u)" >/tmp/index.html; trap exit TERM; httpd -f -p 8080 -h /tmp & wait'
)


def served(space):
    paths = (POD.path(space.name, pod["metadata"]["name"]) for pod in space.pods())
    return [space.kubectl("get", f"--raw={path}:8080/proxy/").stdout.strip() for path in paths]


def test_ready_means_that_the_new_spec_is_being_served(new_space, operator):
    space = new_space(**{"pod-security.kubernetes.io/enforce": "restricted"})
    spec = {"image": BUSYBOX, "command": ["sh", "-c", SERVE], "port": 8080, "runAsUser": 1000}
    space.create_ready(replicas=2, env=env(GREETING="hello"), **spec)
    assert served(space) == ["hello 1000"] * 2
    space.edit(env=env(GREETING="goodbye"))
    space.ready()
    assert served(space) == ["goodbye 1000"] * 2
    token = "/var/run/secrets/kubernetes.io"
    assert (
        "No such file" in space.kubectl("exec", "deploy/a", "--", "ls", token, check=False).stderr
    )


def test_a_port_that_nothing_listens_on_is_never_ready(space, operator):
    space.create(port=9999, progressDeadlineSeconds=5)
    assert space.stalled("ProgressDeadlineExceeded")["status"]["readyReplicas"] == 0


def test_a_server_that_dies_is_a_lost_pod(space, operator):
    stay = "trap exit TERM; httpd -p 8080; sleep 9999 & wait"
    space.create_ready(image=BUSYBOX, command=["sh", "-c", stay], port=8080)
    space.kubectl("exec", "deploy/a", "--", "killall", "httpd")
    space.reconciling("PodsLost")
    space.kubectl("exec", "deploy/a", "--", "httpd", "-p", "8080")
    space.ready()


@pytest.mark.controller_only("it reads metrics")
def test_replacing_the_operator_restarts_no_pod(space, operator):
    space.create_ready(replicas=2)
    pods, child = space.pod_identities(), space.child()
    for disturbance in (("delete", "pods", "--all"), ("rollout", "restart", "deploy/foo-operator")):
        old = operator.pods()
        operator.kubectl(*disturbance)
        wait_for(lambda old=old: (now := operator.pods()) and old[0] not in now, "a new pod", 120)
        operator.wait_until_ready()
        wait_for(lambda: operator.metric("reconciles_total", result="ready"), "it to have looked")
        assert operator.metric("writes_total", resource="deployments") == 0
    assert (space.pod_identities(), space.child()) == (pods, child)
