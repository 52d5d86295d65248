import pytest

from workspace import Workspace


@pytest.fixture
def folder(tmp_path):
    """A workspace for tests that only read files, and so need no Ray."""
    return Workspace(tmp_path)
