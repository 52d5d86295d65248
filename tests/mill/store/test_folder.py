import json
import subprocess
import sys

import pytest

from seqcore.base.errors import InputError, SeqmillError
from seqmill.store import open_store, read_blob, sha256


def write(text):
    return lambda folder: {"size": (folder / "a").write_text(text)}


def test_a_killed_attempt_leaves_nothing_to_reuse(tmp_path):
    script = f"""
import os, signal
from seqmill.store import open_store
def make(folder):
    (folder / "a").write_text("half")
    os.kill(os.getpid(), signal.SIGKILL)
open_store({str(tmp_path)!r}).publish("stage", "key", make)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    store = open_store(tmp_path)
    assert store.find("stage", "key") is None
    assert (store.publish("stage", "key", write("whole")).path / "a").read_text() == "whole"


def test_of_two_racing_attempts_one_wins_whole(tmp_path):
    store = open_store(tmp_path)

    def overtaken(folder):
        store.publish("stage", "key", write("first"))
        return write("second!")(folder)

    output = store.publish("stage", "key", overtaken)
    assert ((output.path / "a").read_text(), output.metadata) == ("first", {"size": 5})
    assert not list((tmp_path / "tmp").iterdir())


def test_a_unit_from_a_later_release_is_refused(tmp_path):
    manifest = open_store(tmp_path).publish("stage", "key", write("a")).path / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 99}))
    with pytest.raises(InputError, match="format version 99"):
        open_store(tmp_path).find("stage", "key")


def test_a_damaged_blob_is_never_read(tmp_path):
    store, digest = open_store(tmp_path), sha256(b"text")
    store.put_blob(digest, b"other text")
    with pytest.raises(SeqmillError, match="damaged"):
        read_blob(store.blob(digest))
    store.put_blob(digest, b"text")
    assert read_blob(store.blob(digest)) == b"text"
