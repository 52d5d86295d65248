"""An edit of one line in a corpus of 40 chunks redoes little work, and adds little to the store."""

import shutil
from pathlib import Path

import pytest

import seqmill
from benchmarks.generate import as_text, pairs
from workspace import Workspace

pytestmark = pytest.mark.slow

CHUNKS, CHUNK_LINES = 40, 250
LINES = as_text(*pairs(range(CHUNKS * CHUNK_LINES))).to_pybytes().decode().splitlines()
# Its words are new and frequent enough to become subwords, which changes the other tokens' ids.
NEW_LINE = "\t".join(" ".join([word] * 60) for word in ("qzxqj", "jqxzq"))
MIDDLE = len(LINES) // 2
EDITS = {
    "insert": [NEW_LINE, *LINES],
    "change": [*LINES[:MIDDLE], NEW_LINE, *LINES[MIDDLE + 1 :]],
    "append": [*LINES, NEW_LINE],
}


def prepare(space, lines, kind="bpe"):
    space.write("a.tsv", "\n".join(lines) + "\n")
    data = {"chunk_lines": CHUNK_LINES, "holdout": None}
    space.job("a.tsv", languages=["en", "de"], data=data, tokenizer={"kind": kind})
    return seqmill.run(space.job_file, store=space.store, until="encode").stages


def shown(space, view):
    return list(seqmill.show(space.job_file, view, store=space.store))


def tokens(space):
    return [entry["token"] for entry in shown(space, "vocab")]


def shards(space):
    return [Path(shard["path"]).read_bytes() for shard in shown(space, "shards")]


def store_size(space):
    return sum(path.stat().st_size for path in space.store.rglob("*") if path.is_file())


@pytest.fixture(scope="module")
def original(tmp_path_factory, shared_ray):
    space = Workspace(tmp_path_factory.mktemp("original"))
    assert 0.9 * CHUNKS <= prepare(space, LINES)["clean"].computed <= 1.1 * CHUNKS
    return space


@pytest.fixture
def used(original, tmp_path):
    return Workspace(shutil.copytree(original.folder, tmp_path / "used"))


@pytest.mark.parametrize("edit", EDITS)
def test_few_chunks_are_cleaned_again_and_the_store_grows_little(original, used, edit):
    stages = prepare(used, EDITS[edit])
    assert 1 <= stages["clean"].computed <= 3
    assert store_size(used) <= 1.4 * store_size(original)
    assert tokens(used) != tokens(original)


def test_shards_do_not_depend_on_the_stores_history(used, tmp_path):
    fresh, lines = Workspace(tmp_path / "fresh"), [NEW_LINE, *EDITS["change"][:-1]]
    for space in (used, fresh):
        prepare(space, lines)
    assert shards(used) == shards(fresh)


def test_an_edit_that_changes_counts_but_no_id_encodes_only_its_own_chunks(used):
    prepare(used, LINES, kind="space")
    before, lines = shown(used, "vocab"), LINES.copy()
    commonest = max(before, key=lambda entry: entry["count"])["token"]
    lines[shown(used, "rows")[MIDDLE]["line"] - 1] += f" {commonest}"
    assert 1 <= prepare(used, lines, kind="space")["encode"].computed <= 3
    assert shown(used, "vocab") != before
    assert tokens(used) == [entry["token"] for entry in before]
