"""What the CRD refuses, and that it says which field."""

import pytest

from tests.e2e.support.space import FOO, env, manifest

pytestmark = pytest.mark.both_operators
INVALID = [
    ({"replicas": -1}, "spec.replicas"),
    ({"replicas": 10001}, "spec.replicas"),
    ({"replicas": 2**31}, "spec.replicas"),
    ({"image": ""}, "spec.image"),
    ({"image": "nginx "}, "spec.image"),
    ({"image": "nginx\n"}, "spec.image"),
    ({"image": "nginx\N{NO-BREAK SPACE}"}, "spec.image"),
    ({"name": "n" * 64}, "metadata.name"),
    ({"resources": {"limits": {"memory": "1GB"}}}, "spec.resources.limits.memory"),
    ({"resources": {"requests": {"cpu": 0.5}}}, "spec.resources.requests.cpu"),
    ({"resources": {"requests": {"cpu": -1}}}, "spec.resources.requests.cpu"),
    ({"resources": {"requests": {"cpu": "1e999999999"}}}, "spec.resources.requests.cpu"),
    ({"env": env(A="1") * 2}, "spec.env[1]"),
    ({"env": env(A="x" * 4097)}, "spec.env[0].value"),
    ({"env": env(**{f"V{n}": "" for n in range(65)})}, "spec.env"),
    ({"command": ["x" * 4097]}, "spec.command[0]"),
    ({"port": 65536}, "spec.port"),
    ({"runAsUser": 0}, "spec.runAsUser"),
    ({"progressDeadlineSeconds": 0}, "spec.progressDeadlineSeconds"),
    ({"deploymentName": "other"}, "spec.deploymentName"),
]


@pytest.mark.sandbox_only("no pod runs")
def test_an_invalid_foo_is_refused_by_the_name_of_its_field(space):
    for fields, field in INVALID:
        run = space.kubectl("create", body=manifest(**fields), check=False)
        assert run.returncode == 1, fields
        assert field in run.stderr
    assert space.list(FOO) == []


@pytest.mark.sandbox_only("no pod runs")
def test_the_limits_hold_through_scale(space):
    space.create(replicas=0)
    assert "10000" in space.kubectl("scale", "foo/a", "--replicas=10001", check=False).stderr
    assert space.get()["spec"]["replicas"] == 0


@pytest.mark.parametrize("name", ["n" * 63, "1.dotted.name"])
def test_any_name_that_is_accepted_works(space, operator, name):
    assert space.create_ready(name)["status"]["selector"] == f"try.com/foo={name}"
    assert len(space.pods(name)) == 1


@pytest.mark.sandbox_only("no pod runs")
def test_the_largest_foo_that_is_accepted_works(space, operator):
    variables = env(**{f"V{n:0252}": "x" * 4096 for n in range(64)})
    space.create_ready(replicas=0, env=variables, command=["x" * 4096] * 64)
    assert space.child()["spec"]["template"]["spec"]["containers"][0]["env"] == variables
