import pytest

from tests.kopf.support import Group


@pytest.fixture
def group(sandbox, tmp_path):
    """For a test that starts and kills an operator of its own."""
    group = Group(sandbox, tmp_path)
    yield group
    group.close()
