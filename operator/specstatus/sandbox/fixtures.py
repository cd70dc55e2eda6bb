"""The sandbox for pytest. In conftest.py: pytest_plugins = ["specstatus.sandbox.fixtures"]."""

from collections.abc import Iterator

import pytest

from specstatus.sandbox import Sandbox

__all__ = ["sandbox"]


@pytest.fixture(scope="session")
def sandbox() -> Iterator[Sandbox]:
    """A real control plane, shared by the tests of one run."""
    with Sandbox() as running:
        yield running
