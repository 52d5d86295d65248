import os
from types import SimpleNamespace

import pytest

from seqmill.base.patching import override_attributes, override_environment


def test_attributes_and_variables_are_restored_after_an_error(monkeypatch):
    monkeypatch.setenv("SEQMILL_A", "old")
    target, seen = SimpleNamespace(a="old"), []

    def state():
        return target.a, os.environ["SEQMILL_A"], os.environ.get("SEQMILL_B")

    def fail():
        with override_attributes(target, a="x"), override_environment(SEQMILL_A="y", SEQMILL_B="z"):
            seen.append(state())
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail()
    assert (seen, state()) == ([("x", "y", "z")], ("old", "old", None))
