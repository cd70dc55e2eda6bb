"""The ways to install and to remove the operator."""

import json
import os
import re

import pytest
import yaml

from specstatus.sandbox import Sandbox, wait_for
from tests.e2e.support.pages import commands_with
from tests.e2e.support.space import (
    DEPLOY,
    DEPLOYMENT,
    LEASE,
    OPERATOR_USER,
    PLAIN_KOPF,
    POD,
    container,
    env,
)
from tests.render_install import INSTALL, kustomize, render

on_kind = pytest.mark.kind_only("it runs the image")
OVERLAYS = DEPLOY / "overlays"


def test_the_rendered_file_equals_its_sources():
    assert INSTALL.read_text() == render(), "run `make manifests`"


@pytest.mark.parametrize("flags", [[], ["--server-side"]], ids=["client", "server"])
@pytest.mark.parametrize("source", [("-k", DEPLOY), ("-f", INSTALL)], ids=["kustomize", "file"])
def test_an_install_leaves_no_difference_and_no_warning(cluster, shared_operator, source, flags):
    shared_operator.start()
    cluster.kubectl("delete", "-f", DEPLOY / "rbac/people.yaml")
    # The namespace enforces the restricted level, which warns of a template that breaks it.
    applied = cluster.kubectl("apply", *flags, *source)
    assert "PodSecurity" not in applied.stderr
    diff = cluster.kubectl("diff", *flags, *source, check=False)
    assert (diff.returncode, diff.stdout) == (0, "")


@pytest.mark.parametrize("folder", ["crds", "rbac", "operator"])
def test_each_folder_applies_by_itself(cluster, folder):
    names = cluster.kubectl("apply", "--dry-run=server", "-o=name", "-f", DEPLOY / folder).stdout
    assert len(names.split()) == len(list(yaml.safe_load_all(kustomize(DEPLOY / folder))))


@pytest.mark.parametrize("flags", [[], ["--server-side"]], ids=["client", "server"])
@pytest.mark.slow
def test_each_operators_install_replaces_the_other(flags):
    def install(source):
        assert sandbox.kubectl("apply", *flags, "-k", source).stderr == ""
        assert sandbox.kubectl("diff", *flags, "-k", source).stdout == ""
        spec = sandbox.api.get(DEPLOYMENT.path("foo-system", "foo-operator"))["spec"]
        asked = ("auth", "can-i", "--list", "-n=foo-system", f"--as={OPERATOR_USER}")
        return spec, set(sandbox.kubectl(*asked).stdout.split())

    with Sandbox(controllers=False) as sandbox:
        default, its_rights = install(DEPLOY)
        plain, rights = install(PLAIN_KOPF)
        assert (plain["replicas"], plain["strategy"]) == (1, {"type": "Recreate"})
        assert its_rights - rights >= {"leases.coordination.k8s.io", "events", "replicasets.apps"}
        assert install(DEPLOY) == (default, its_rights)


def own_overlay(folder, base, **fields):
    """As docs/operations.md tells a user to write one."""
    body = {"resources": [os.path.relpath(base, folder)], **fields}
    (folder / "kustomization.yaml").write_text(json.dumps(body))
    return folder


def test_a_users_overlay_sets_the_image_and_the_namespace(tmp_path):
    image = {"name": "registry.invalid/foo-operator", "newName": "example.com/op", "newTag": "1"}
    own_overlay(tmp_path, OVERLAYS / "one-namespace", namespace="team", images=[image])
    rendered = kustomize(tmp_path)
    items = list(yaml.safe_load_all(rendered))
    assert "image: example.com/op:1" in rendered
    assert "ClusterRole" not in rendered
    outside = [item["kind"] for item in items if item["metadata"].get("namespace") != "team"]
    assert outside == ["CustomResourceDefinition"]
    assert {s["namespace"] for item in items for s in item.get("subjects", [])} == {"team"}


@on_kind
def test_the_one_namespace_overlay_serves_only_its_own(cluster, new_space, no_operator, tmp_path):
    home, other = new_space(), new_space()
    other.create()
    cluster.kubectl(
        "apply", "-k", own_overlay(tmp_path, OVERLAYS / "one-namespace", namespace=home.name)
    )
    home.create_ready()
    home.kubectl("rollout", "status", "deploy/foo-operator", "--timeout=120s")
    assert other.get()["status"] == {"observedGeneration": -1}
    levels = {
        json.loads(line)["level"]
        for line in home.kubectl("logs", "deploy/foo-operator").stdout.splitlines()
    }
    assert levels == {"info"}
    home.kubectl("delete", "deploy/foo-operator", "--cascade=foreground")


@pytest.fixture
def reinstall(cluster, operator):
    yield
    operator.kubectl("delete", "deployments,pdb", "--all", "--cascade=foreground")
    cluster.kubectl("apply", "-k", DEPLOY)
    operator.wait_until_ready()


@on_kind
def test_a_switch_to_plain_kopf_and_back_has_no_overlap_and_restarts_no_pod(
    cluster, space, operator, reinstall
):
    space.create_ready("running", replicas=2)
    space.create_ready(replicas=0, env=env(FIRST="1"))
    pods = space.pod_identities("running")
    stop, _apply = commands_with("--cascade=foreground", "docs/foo.md").splitlines()
    for install, variable in ((PLAIN_KOPF, "SECOND"), (DEPLOY, "THIRD")):
        cluster.kubectl(*stop.split()[1:])
        assert operator.pods() == []
        assert "PodSecurity" not in operator.kubectl("apply", "-k", install).stderr
        operator.kubectl("rollout", "status", "deploy/foo-operator", "--timeout=120s")
        space.edit(env=env(**{variable: "1"}))
        space.ready()
        assert container(space.child())["env"] == env(**{variable: "1"})
        assert ("'on_foo_event' succeeded" in operator.log()) == (install == PLAIN_KOPF)
        space.ready("running")
        assert space.pod_identities("running") == pods


@on_kind
def test_plain_kopf_listens_for_its_liveness_probe_in_both_families(operator, reinstall):
    def listens_in(table):
        sockets = operator.kubectl("exec", "deploy/foo-operator", "--", "cat", table).stdout
        return re.search(rf" 0+:{8080:X} 0+:0000 0A ", sockets)  # 0A is the state LISTEN.

    operator.stop()
    operator.kubectl("apply", "-k", PLAIN_KOPF)
    operator.kubectl("rollout", "status", "deploy/foo-operator", "--timeout=120s")
    assert listens_in("/proc/net/tcp")
    assert listens_in("/proc/net/tcp6")


@on_kind
def test_the_standby_takes_over_from_a_deleted_leader(cluster, space, operator, reinstall):
    def leader():
        lease = cluster.api.get(LEASE.path("foo-system", "foo-operator"))
        return lease["spec"].get("holderIdentity", "").partition("_")[0]

    def is_running(pod):
        return cluster.api.get(POD.path("foo-system", pod))["status"]["phase"] == "Running"

    cluster.kubectl("apply", "-k", OVERLAYS / "high-availability")
    operator.kubectl("rollout", "status", "deploy/foo-operator", "--timeout=120s")
    wait_for(lambda: len(pods := operator.pods()) == 2 and leader() in pods, "a leader of two")
    operator.kubectl("wait", "pdb/foo-operator", "--for=jsonpath={.status.disruptionsAllowed}=1")
    space.create_ready()
    first, pods = leader(), space.pod_identities()

    operator.kubectl("delete", "pod", first, "--wait=false")
    space.edit(progressDeadlineSeconds=500)
    space.ready()
    assert is_running(wait_for(lambda: leader() != first and leader(), "another leader"))
    assert space.pod_identities() == pods


@on_kind
def test_the_two_shard_overlay_serves_every_foo(cluster, space, operator, reinstall):
    operator.kubectl("delete", "deploy/foo-operator", "--cascade=foreground")
    cluster.kubectl("apply", "-k", OVERLAYS / "two-shards")
    space.create_ready("plain")
    space.create_ready("labelled", labels={"try.com/shard": "b"})
    logs = [operator.kubectl("logs", f"deploy/foo-operator-{shard}").stdout for shard in "ab"]
    assert [('"plain"' in log, '"labelled"' in log) for log in logs] == [
        (True, False),
        (False, True),
    ]


@on_kind
def test_removing_the_operator_leaves_everything_running(cluster, space, operator, reinstall):
    before = space.create_ready(), space.child(), space.pod_identities()
    cluster.kubectl("delete", "-f", DEPLOY / "operator", "-f", DEPLOY / "rbac")
    assert cluster.api.find("/api/v1/namespaces/foo-system") is None
    assert (space.get(), space.child(), space.pod_identities()) == before
