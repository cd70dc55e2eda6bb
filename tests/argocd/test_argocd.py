"""Real Argo CD syncs from git, and judges health with the script in examples/argocd."""

import json
import subprocess
import sys

import psutil
import pytest
import yaml

from foo_operator.model import FOO
from specstatus.sandbox import Sandbox, wait_for
from tests.argocd.rig import NAMESPACE, Application, start_argocd
from tests.e2e.support.operators import OperatorProcess
from tests.e2e.support.space import CRD_FILE, DEPLOY, EXAMPLES, is_in, manifest

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="macOS does not run a changed program"),
]

HEALTH_PATCH = (EXAMPLES / "argocd/health-patch.yaml").read_text()
REFUSED = {"resources": {"requests": {"cpu": "2"}, "limits": {"cpu": "1"}}}


@pytest.fixture(scope="module")
def sandbox():
    """Not the shared one, because here Argo CD installs the CRD."""
    with Sandbox() as sandbox:
        start_argocd(sandbox)
        yield sandbox


@pytest.fixture
def application(sandbox, tmp_path):
    yield Application(sandbox, tmp_path.name.replace("_", "-"), tmp_path)
    print(sandbox.output("argocd-application-controller")[-5000:])


def configure(sandbox, patch):
    target = ("configmap", "argocd-cm", f"--namespace={NAMESPACE}")
    sandbox.kubectl("patch", *target, "--type=merge", f"--patch={patch}")


def test_argo_cd_listens_only_on_loopback(sandbox):
    def listening():
        parts = [part for part in psutil.Process().children() if part.name() == "argocd"]
        found = [c.laddr.ip for p in parts for c in p.net_connections() if c.status == "LISTEN"]
        return found if len(found) == 3 else None

    assert set(wait_for(listening, "the repo server's two ports and the controller's")) == {
        "127.0.0.1",
        "::1",
    }


def test_a_foo_stays_synced_and_its_health_follows_its_state(sandbox, application):
    def wait_until_foo_is(state, reason=None):
        wait_for(lambda: is_in(sandbox.api.get(FOO.path("default", "a")), state, reason), state)

    configure(sandbox, HEALTH_PATCH)
    application.push(crd=CRD_FILE.read_text(), foo=json.dumps(manifest(image="app:1")))
    # No operator has seen it yet. Without the script, Argo CD would say Healthy.
    application.wait_until("Synced", "Progressing")

    sandbox.install(DEPLOY / "rbac")
    OperatorProcess(sandbox).start()
    application.wait_until("Synced", "Healthy")
    assert is_in(sandbox.api.get(FOO.path("default", "a")), "Ready")

    sandbox.node.hold("app:2")
    application.push(foo=json.dumps(manifest(image="app:2")))
    wait_until_foo_is("Reconciling", "RollingOut")
    assert application.compare() == "Synced"
    application.wait_until("Synced", "Progressing")
    sandbox.node.release("app:2")
    application.wait_until("Synced", "Healthy")

    application.push(foo=json.dumps(manifest(image="app:2", **REFUSED)))
    application.wait_until("Synced", "Degraded")
    wait_until_foo_is("Stalled", "ChildRejected")

    application.push(foo=json.dumps(manifest(image="app:2")))
    application.wait_until("Synced", "Healthy")
    assert application.compare() == "Synced"


def test_the_script_serves_another_kind_under_another_key(sandbox, application):
    command = [sys.executable, EXAMPLES / "greeting/greeting_operator.py"]
    crd, rbac = (subprocess.check_output([*command, word], text=True) for word in ("crd", "rbac"))
    configure(sandbox, HEALTH_PATCH.replace("try.com_Foo", "example.com_Greeting"))
    application.push(crd=crd, rbac=rbac, sample=(EXAMPLES / "greeting/sample.yaml").read_text())
    application.wait_until("Synced", "Progressing")

    kubeconfig = sandbox.kubeconfig_for("default", "greeting-operator")
    sandbox.spawn("greeting", command, {"KUBECONFIG": str(kubeconfig)})
    application.wait_until("Synced", "Healthy")


def test_a_generated_crd_is_out_of_sync_only_if_status_is_compared(request, sandbox, application):
    def crd_in(group):
        return yaml.safe_load(CRD_FILE.read_text().replace("try.com", group))

    clean, generated = crd_in("clean.example.com"), crd_in("generated.example.com")
    generated["metadata"]["creationTimestamp"] = None
    generated["status"] = {
        "acceptedNames": {"kind": "", "plural": ""},
        "conditions": [],
        "storedVersions": [],
    }
    application.push(clean=json.dumps(clean), generated=json.dumps(generated))
    assert application.compare() == "Synced"

    compare_status = {"data": {"resource.compareoptions": "ignoreResourceStatusField: none"}}
    configure(sandbox, json.dumps(compare_status))
    request.addfinalizer(lambda: configure(sandbox, "data: {resource.compareoptions: null}"))
    wait_for(lambda: application.compare() == "OutOfSync", "Argo CD to read its new setting")
    assert {item["name"]: item["status"] for item in application.status()["resources"]} == {
        "foos.clean.example.com": "Synced",
        "foos.generated.example.com": "OutOfSync",
    }
