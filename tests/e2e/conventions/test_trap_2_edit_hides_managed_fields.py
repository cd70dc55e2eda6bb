"""Who owns which field, how to see it, and what changes it."""

import json

import pytest

from foo_operator.demo.editor import editing
from tests.e2e.support.space import manifest

pytestmark = pytest.mark.both_operators


def owners(foo, top, field):
    return {
        (entry["manager"], entry.get("subresource"))
        for entry in foo["metadata"].get("managedFields", [])
        if f"f:{field}" in entry["fieldsV1"].get(f"f:{top}", {})
    }


def apply(space, *flags, **spec):
    arguments = ("apply", "--server-side", "--field-manager=git", *flags)
    return space.kubectl(*arguments, body=manifest(**spec), check=False)


def test_edit_hides_managed_fields_and_ignores_edits_to_them(space, no_operator, tmp_path):
    space.create()
    change = {"metadata": {"managedFields": [{"manager": "me"}]}, "spec": {"replicas": 2}}
    env = editing(change) | {"EDIT_COPY": str(tmp_path / "buffer")}
    space.kubectl("edit", "foo/a", "--show-managed-fields", env=env)

    buffer = (tmp_path / "buffer").read_text()
    assert "replicas: 1" in buffer
    assert "managedFields" not in buffer
    managers = {entry["manager"] for entry in space.get()["metadata"]["managedFields"]}
    assert managers == {"specstatus", "kubectl-edit"}


def test_a_scale_takes_replicas_until_an_apply_forces_it_back(space, no_operator):
    apply(space, replicas=2)
    space.kubectl("scale", "foo/a", "--replicas=5")
    assert owners(space.get(), "spec", "replicas") == {("kubectl", "scale")}

    assert "conflict" in apply(space, replicas=2).stderr
    assert space.get()["spec"]["replicas"] == 5

    apply(space, "--force-conflicts", replicas=2)
    assert space.get()["spec"]["replicas"] == 2
    assert owners(space.get(), "spec", "replicas") == {("git", None)}


def test_leaving_replicas_out_hands_it_over_only_once_somebody_else_owns_it(space, no_operator):
    apply(space, replicas=5, port=80)
    apply(space, port=80)
    assert space.get()["spec"]["replicas"] == 1

    space.kubectl("scale", "foo/a", "--replicas=5")
    assert apply(space, port=81).returncode == 0
    assert (space.get()["spec"]["replicas"], space.get()["spec"]["port"]) == (5, 81)


def test_a_patch_on_the_main_endpoint_clears_managed_fields(space, no_operator):
    space.create()
    wipe = ("patch", "foo/a", "--type=merge", "-p", '{"metadata":{"managedFields":[{}]}}')
    space.kubectl(*wipe, "--subresource=status")
    assert space.get()["metadata"]["managedFields"]
    space.kubectl(*wipe)
    assert "managedFields" not in space.get()["metadata"]
    assert "before-first-apply" in apply(space, replicas=2).stderr


def test_get_shows_that_the_operator_owns_status_through_its_subresource(space, operator):
    apply(space, replicas=1)
    space.ready()
    assert "managedFields" not in space.kubectl("get", "foo/a", "-o=json").stdout
    foo = json.loads(space.kubectl("get", "foo/a", "-o=json", "--show-managed-fields").stdout)
    assert owners(foo, "spec", "replicas") == {("git", None)}
    assert owners(foo, "status", "observedGeneration") == {("foo-operator", "status")}
