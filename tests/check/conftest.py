import secrets

import pytest


@pytest.fixture
def group():
    """An API group that no other test uses."""
    return f"g{secrets.token_hex(4)}.check.example"
