import json
import os
import secrets
import subprocess

import pytest

from specstatus.sandbox import wait_for
from tests.check import flawed_operator
from tests.check.probing import CHANGE, PROGRAMS
from tests.check.widgets import install, schema, version, widget_crd


@pytest.fixture
def group():
    """An API group that no other test uses."""
    return f"g{secrets.token_hex(4)}.check.example"


@pytest.fixture(scope="module")
def kinds(sandbox):
    names = ("right", "unscaled", "free-form", "careless", "cluster-scoped")
    crds = {name: widget_crd(f"{name}.{secrets.token_hex(4)}.check.example") for name in names}
    del version(crds["unscaled"])["subresources"]["scale"]
    del schema(crds["free-form"], "status")["properties"]
    schema(crds["free-form"], "status")["x-kubernetes-preserve-unknown-fields"] = True
    del schema(crds["careless"], "status")["default"]
    del schema(crds["careless"], "spec", "replicas")["default"]
    crds["cluster-scoped"]["spec"]["scope"] = "Cluster"
    installed = {name: install(sandbox, crd) for name, crd in crds.items()}
    with flawed_operator.running(sandbox.api, installed.values()):
        yield installed


@pytest.fixture
def namespace(sandbox):
    name = f"check-{secrets.token_hex(4)}"
    sandbox.api.create("/api/v1/namespaces", {"metadata": {"name": name}})
    return name


@pytest.fixture
def probe(sandbox, namespace, tmp_path):
    """Starts a probe. Later flags win over the defaults here."""
    started = []

    def start(sample, *flags, **options):
        file = tmp_path / f"sample{len(started)}.yaml"
        file.write_bytes(sample if isinstance(sample, bytes) else json.dumps(sample).encode())
        defaults = ["--change", CHANGE, "-n", namespace, "--settle=1", "--rest=1", "--format=json"]
        started.append(
            subprocess.Popen(
                [PROGRAMS / "specstatus", "probe", file, *defaults, *flags],
                env={**os.environ, "KUBECONFIG": str(sandbox.kubeconfig)},
                **{"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE} | options,
                stdout=subprocess.PIPE,
                text=True,
            )
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def account(sandbox, namespace):
    """Makes a kubeconfig that has these verbs on these kinds in the namespace, and no more."""

    def make(verbs, *kinds):
        name = f"a{secrets.token_hex(4)}"
        rules = [
            {"apiGroups": [kind.group], "resources": [kind.plural], "verbs": sorted(verbs)}
            for kind in kinds
        ]
        binding = {
            "roleRef": {"kind": "Role", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name}],
        }
        named = {"metadata": {"name": name}}
        rbac = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}"
        sandbox.api.create(f"/api/v1/namespaces/{namespace}/serviceaccounts", named)
        sandbox.api.create(f"{rbac}/roles", named | {"rules": rules})
        sandbox.api.create(f"{rbac}/rolebindings", named | binding)
        user = f"--as=system:serviceaccount:{namespace}:{name}"
        can_get = ("auth", "can-i", "get", kinds[0].qualified, "-n", namespace, user)
        wait_for(lambda: sandbox.kubectl(*can_get, check=False).returncode == 0, "the binding")
        return sandbox.kubeconfig_for(namespace, name)

    return make
