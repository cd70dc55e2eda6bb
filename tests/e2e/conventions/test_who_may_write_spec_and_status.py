"""Who may do what. library/faults shows that the operator needs each of its permissions."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from foo_operator.demo.editor import editing
from specstatus.sandbox import wait_for
from tests.e2e.support.space import OPERATOR_USER, manifest

pytestmark = pytest.mark.both_operators
READ, WRITE = {"get", "list", "watch"}, {"create", "update", "patch", "delete", "deletecollection"}
EDITOR = {"foos": READ | WRITE, "foos/status": {"get"}, "foos/scale": {"get", "update", "patch"}}
TABLE = {
    "view": {"foos": READ, "foos/status": {"get"}, "foos/scale": {"get"}},
    "edit": EDITOR,
    "admin": EDITOR,
    "foo-status-writer": {"foos": {"get"}, "foos/status": {"get", "update", "patch"}},
    OPERATOR_USER: {
        "foos": {"list", "watch"},
        "foos/status": {"patch"},
        "foos/finalizers": {"update"},
    },
}
ASKED = {
    "foos": READ | WRITE,
    "foos/status": {"get", "update", "patch"},
    "foos/scale": {"get", "update", "patch"},
    "foos/finalizers": {"update"},
}


def can_i(space, user, verb, resource):
    plural, _, subresource = resource.partition("/")
    question = (verb, f"{plural}.try.com", f"--subresource={subresource}", f"--as={user}")
    answer = space.kubectl("auth", "can-i", *question, check=False)
    assert answer.stdout.startswith(("yes", "no")), answer
    return answer.stdout.startswith("yes")


def allowed_to(space, user):
    questions = [(verb, resource) for resource, verbs in ASKED.items() for verb in verbs]
    with ThreadPoolExecutor(2) as pool:
        answers = pool.map(lambda question: can_i(space, user, *question), questions)
    return {question for question, answer in zip(questions, answers, strict=True) if answer}


def bind(space, role):
    """Each role goes to a user of the same name."""
    space.kubectl("create", "rolebinding", role, f"--clusterrole={role}", f"--user={role}")
    wait_for(lambda: can_i(space, role, "get", "foos"), f"{role} to take effect")


@pytest.mark.parametrize("user", TABLE)
@pytest.mark.sandbox_only("it only asks the API server")
def test_the_whole_table(space, user):
    if user != OPERATOR_USER:
        bind(space, user)
    assert allowed_to(space, user) == {
        (verb, resource) for resource, verbs in TABLE[user].items() for verb in verbs
    }


@pytest.mark.sandbox_only("it only asks the API server")
def test_plain_kopf_may_only_read_a_foo_and_patch_its_status(space, shared_plain_kopf):
    user = f"system:serviceaccount:foo-system:{shared_plain_kopf.account}"
    assert allowed_to(space, user) == {
        *((verb, "foos") for verb in READ),
        ("patch", "foos/status"),
        ("update", "foos/finalizers"),
    }


def test_an_editor_writes_spec_and_scale_but_not_status(space, operator):
    bind(space, "edit")
    space.kubectl("--as=edit", "apply", body=manifest(replicas=0))
    space.kubectl("--as=edit", "edit", "foo/a", env=editing({"spec": {"runAsUser": 7}}))
    patch = ("--as=edit", "patch", "foo/a", "--type=merge", "-p")
    space.kubectl(*patch, '{"spec":{"progressDeadlineSeconds":99}}')
    space.kubectl("--as=edit", "scale", "foo/a", "--replicas=1")
    refused = space.kubectl(*patch, '{"status":{"hello":"x"}}', "--subresource=status", check=False)

    assert "Forbidden" in refused.stderr
    foo = space.ready()
    assert (foo["metadata"]["generation"], foo["status"].get("hello")) == (4, None)


def test_a_status_writer_writes_hello_but_not_spec(space, operator):
    bind(space, "foo-status-writer")
    space.create_ready(replicas=0)
    patch = ("--as=foo-status-writer", "patch", "foo/a", "--type=merge", "-p")
    space.kubectl(*patch, '{"status":{"hello":"world"}}', "--subresource=status")
    assert "Forbidden" in space.kubectl(*patch, '{"spec":{"replicas":2}}', check=False).stderr
    assert (space.get()["status"]["hello"], space.get()["spec"]["replicas"]) == ("world", 0)
