import json

import pytest

from stored import ARCHIVES, unpack


@pytest.fixture(params=sorted(ARCHIVES.glob("*.tar.xz")), ids=lambda path: path.name)
def old(request, tmp_path):
    """A release's workspace, with what it recorded as `expected`."""
    space = unpack(request.param, tmp_path)
    space.expected = json.loads((tmp_path / "expected.json").read_bytes())
    return space


@pytest.fixture
def latest(tmp_path):
    return unpack(max(ARCHIVES.glob("*.tar.xz")), tmp_path)
