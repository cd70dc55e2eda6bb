"""Foo on plain kopf connects, or exits with the true cause. It never idles and looks healthy."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from specstatus.sandbox.processes import free_ports
from tests.access.servers import answering, tunnel_to
from tests.e2e.support.certificates import without_key_identifiers
from tests.e2e.support.space import ROOT

pytestmark = [pytest.mark.sandbox_only("it starts processes"), pytest.mark.slow]


@pytest.fixture
def closed():
    """An address at which nothing listens."""
    return f"127.0.0.1:{free_ports(1)[0]}"


def test_a_closed_port_is_named(start_plain_kopf, closed):
    said = start_plain_kopf(kubeconfig={"server": f"https://{closed}"}).last_words()
    host, port = closed.split(":")
    assert f"host='{host}', port={port}" in said
    assert "Connection refused" in said


def test_a_missing_kubeconfig_is_named(start_plain_kopf):
    assert "kube-config" in start_plain_kopf(env={"KUBECONFIG": os.devnull}).last_words()


def test_a_missing_crd_is_named(space, proxy, start_plain_kopf):
    proxy.refuse(404, lambda request: "try.com" in request.path)
    said = start_plain_kopf(via=proxy).last_words()
    assert "The server has no foos.try.com v1alpha1. Apply the CRD." in said


@pytest.mark.parametrize("named_in", ["proxy-url", "HTTPS_PROXY"])
def test_kopf_and_the_client_both_take_the_proxy(
    cluster, space, start_plain_kopf, closed, named_in
):
    with tunnel_to(cluster.port) as tunnel:
        kubeconfig, env = {"server": f"https://{closed}"}, {"no_proxy": "", "NO_PROXY": ""}
        if named_in == "proxy-url":
            kubeconfig["proxy-url"] = tunnel.url
        else:
            env |= {"HTTPS_PROXY": tunnel.url, "https_proxy": tunnel.url}
        operator = start_plain_kopf(kubeconfig=kubeconfig, env=env)
        space.create(replicas=0)
        space.wait(lambda foo: not operator.running or "conditions" in foo["status"])
        assert operator.running
        space.ready()
        operator.kill()


def test_a_proxy_that_is_down_is_named(start_plain_kopf, closed):
    proxy = dict.fromkeys(["HTTPS_PROXY", "https_proxy"], f"http://{closed}")
    said = start_plain_kopf(env=proxy | {"no_proxy": "", "NO_PROXY": ""}).last_words()
    assert "Unable to connect to proxy" in said
    assert f"port={closed.partition(':')[2]}" in said


def test_kopf_gives_up_with_the_cause_if_it_needs_tls_server_name(cluster, start_plain_kopf):
    kubeconfig = {"server": f"https://localhost:{cluster.port}", "tls-server-name": "127.0.0.1"}
    said = start_plain_kopf(kubeconfig=kubeconfig).last_words()
    assert "certificate is not valid for 'localhost'" in said


@pytest.mark.skipif(sys.version_info < (3, 13), reason="`make test-newest-python` runs it")
def test_certificates_without_key_identifiers_are_named(start_plain_kopf, tmp_path):
    authority, certificate = without_key_identifiers(tmp_path)
    with answering(lambda request: (404,), certificate) as server:
        address = f"https://localhost:{server.server_port}"
        kubeconfig = {"server": address, "certificate-authority": str(authority)}
        said = start_plain_kopf(kubeconfig=kubeconfig).last_words()
    assert "Missing Authority Key Identifier" in said


@pytest.mark.parametrize(
    ("old", "needed"), [("kopf==1.44.6", "kopf 1.45"), ("kubernetes==33.1.0", "kubernetes 37")]
)
def test_an_old_dependency_is_named_at_the_start(start_plain_kopf, tmp_path, old, needed):
    install = [Path(sys.executable).with_name("uv"), "pip", "install", "--quiet"]
    subprocess.run(
        [*install, f"--python={sys.executable}", f"--target={tmp_path}", old], check=True
    )
    said = start_plain_kopf(env={"PYTHONPATH": str(tmp_path)}).last_words()
    assert f"The operator needs {needed}" in said
    assert needed in (ROOT / "operator/foo_operator/handlers.py").read_text()
