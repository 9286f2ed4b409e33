import pytest
from harness import Workspace


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)
