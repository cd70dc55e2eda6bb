"""docs/make-it-your-own.md, followed as it stands, from the files that are shipped."""

import json
import os
import re
import sys

import pytest

from specstatus import Kind
from specstatus.kinds import Deployment, Service
from specstatus.sandbox import Sandbox, wait_for
from tests.e2e.support import pages
from tests.e2e.support.space import BUSYBOX, ROOT, is_in
from tests.on_kind import kind_program

PAGE = "docs/make-it-your-own.md"
SHOP = Kind("example.com/v1alpha1", "Shop", "shops")


def apply_diff(diff, path):
    text = path.read_text()
    for hunk in diff.split("@@\n"):
        lines = hunk.splitlines(keepends=True)
        old, new = ("".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    path.write_text(text)


@pytest.fixture
def project(cluster, tmp_path):
    """The reader's folder after the first four steps."""
    (clone := tmp_path / "clone").mkdir()
    for name in ("operator", "deploy", "examples"):
        (clone / name).symlink_to(ROOT / name)
    pages.run(pages.commands_with("rename=", PAGE), clone, cluster)
    folder = tmp_path / "shop-on-kopf"
    [service], (handlers, permission) = pages.blocks(PAGE, "python"), pages.blocks(PAGE, "diff")
    with (folder / "shop_operator/deployment.py").open("a") as file:
        file.write(f"\n\n{service}")
    apply_diff(handlers, folder / "shop_operator/handlers.py")
    apply_diff(permission, folder / "install.yaml")
    return folder


def test_the_files_to_copy_unchanged_have_no_word_of_foo():
    for name in ("client.py", "runner.py"):
        assert not re.search(
            r"foo|try\.com", (ROOT / "operator/foo_operator" / name).read_text(), re.I
        )


@pytest.mark.slow
def test_the_probe_finds_nothing(cluster, project):
    command = pages.commands_with("specstatus probe", PAGE).rstrip()
    report = pages.run(f"{command} --format=json --settle=2 --rest=2", project, cluster)
    assert json.loads(report)["findings"] == []


@pytest.mark.slow
def test_the_copy_follows_both_children_with_its_own_permissions(project):
    def reaches(state, reason):
        # Far sooner than the runner looks again by itself.
        wait_for(lambda: is_in(sandbox.api.get(shop), state, reason), reason, timeout=30)

    shop, service = SHOP.path("default", "web"), Service.KIND.path("default", "web")
    with Sandbox() as sandbox:
        sandbox.install(project / "install.yaml")
        kubeconfig = sandbox.kubeconfig_for("shop-system", "shop-operator")
        command = [sys.executable, "-m", "kopf", "run", "--standalone", "-A"]
        env = {"KUBECONFIG": str(kubeconfig), "PYTHONPATH": str(project)}
        sandbox.spawn("shop", [*command, "-m", "shop_operator.handlers"], env)
        sandbox.kubectl("apply", "-f", project / "shop.yaml")
        sandbox.kubectl("wait", "shop/web", "--for=condition=Ready", "--timeout=90s")
        assert sandbox.api.find(Deployment.KIND.path("default", "web-server"))

        sandbox.node.fail(image := sandbox.api.get(shop)["spec"]["image"])
        reaches("Reconciling", "PodsLost")
        sandbox.node.release(image)
        reaches("Ready", "RolloutComplete")

        sandbox.api.delete(service)
        again = wait_for(lambda: sandbox.api.find(service), "the Service", timeout=30)
        assert again["spec"]["selector"] == {"example.com/shop": "web"}
        assert "ERROR" not in sandbox.output("shop")


@pytest.mark.kind_only("it builds and runs an image")
def test_the_copy_runs_on_kind(cluster, project, monkeypatch):
    [dockerfile] = pages.blocks(PAGE, "dockerfile")
    (project / "Dockerfile").write_text(dockerfile)
    spec = {"image": BUSYBOX, "command": ["httpd", "-f", "-p", "8080"], "port": 8080}
    sample = {"apiVersion": SHOP.api_version, "kind": "Shop", "metadata": {"name": "web"}}
    (project / "shop.yaml").write_text(json.dumps(sample | {"spec": spec}))
    context = cluster.kubectl("config", "current-context").stdout.strip()
    monkeypatch.setenv("KIND_CLUSTER_NAME", context.removeprefix("kind-"))
    monkeypatch.setenv("PATH", f"{kind_program().parent}{os.pathsep}{os.environ['PATH']}")

    pages.run(pages.commands_with("docker build", PAGE), project, cluster)
    assert cluster.api.get(SHOP.path("default", "web"))["status"]["availableReplicas"] == 1
    assert cluster.api.find(Service.KIND.path("default", "web"))
    cluster.kubectl("delete", "-f", project / "install.yaml", "--wait=false")
