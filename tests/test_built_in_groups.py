"""We list Kubernetes' own groups by hand. These tests fail when a release adds one."""

import re
from pathlib import Path

import kubernetes.client
import pytest

from specstatus.names import is_custom_group


def test_no_group_of_the_api_server_is_taken_for_a_crds(sandbox):
    # The server registers its own groups as it starts, and those of CRDs later.
    its_own = "kube-aggregator.kubernetes.io/automanaged=onstart"
    services = sandbox.api.get("/apis/apiregistration.k8s.io/v1/apiservices", labelSelector=its_own)
    groups = {service["spec"].get("group", "") for service in services["items"]}
    assert "networking.k8s.io" in groups
    assert not set(filter(is_custom_group, groups))


def test_nor_is_an_alpha_group_that_the_server_leaves_switched_off():
    sources = Path(kubernetes.client.__file__).parent.glob("api/*.py")
    groups = {
        group for source in sources for group in re.findall(r"/apis/([\w.]+)/", source.read_text())
    }
    assert "lifecycle.k8s.io" in groups
    assert not set(filter(is_custom_group, groups))


@pytest.mark.parametrize(
    "group", ["gateway.networking.k8s.io", "sparkoperator.k8s.io", "cluster.x-k8s.io", "try.com"]
)
def test_a_crds_group_may_look_like_one_of_kubernetes(group):
    assert is_custom_group(group)
