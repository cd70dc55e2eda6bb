import os

import pytest


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    """Neither the proxies nor the cluster of whoever runs the tests."""
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith(("KUBE", "POD_NAMESPACE")):
            monkeypatch.delenv(name)
