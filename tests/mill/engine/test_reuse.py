"""Exactly the affected units run again, and `plan` says so beforehand."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from safetensors.numpy import load_file

from seqmill.engine.tables import read_table
from seqmill.stages.clean import steps as clean
from seqmill.stages.encode import stage as encode
from seqmill.stages.filter import (
    duplicates,
    health,
    holdout,
    holdout_choice,
    length_ratios,
    masks,
    merging,
    overlap,
    rules,
)
from seqmill.stages.ngram import partitions
from seqmill.stages.ngram import stage as ngram
from seqmill.stages.vocab import learning
from seqmill.stages.vocab import stage as vocab
from seqmill.store import digest_of, open_store
from seqmill.workflows.demo import generate_corpus
from workspace import computed, numbered_pairs

NOTHING = {"clean": 0, "filter": 0, "vocab": 0, "encode": 0, "ngram": 0}
# The rows are cut into four chunks, and filter has two steps for each. Beyond the chunks' units,
# filter has a reducer, vocab a reducer and the learning, and ngram the ranges and two reducers.
EVERYTHING = {"clean": 4, "filter": 8 + 1, "vocab": 4 + 2, "encode": 4, "ngram": 4 + 3}


@pytest.fixture
def done(space):
    space.write("a.tsv", numbered_pairs(30))
    space.job("a.tsv", data={"chunk_lines": 10})
    assert computed(space.plan()) == EVERYTHING
    assert not space.store.exists()
    assert computed(space.run()) == EVERYTHING
    return space


def test_a_second_run_or_a_moved_or_touched_file_computes_nothing(done):
    assert computed(done.plan()) == computed(done.run()) == NOTHING
    (done.folder / "a.tsv").rename(done.folder / "moved.tsv")
    (done.folder / "moved.tsv").touch()
    assert computed(done.job("moved.tsv", data={"chunk_lines": 10}).run()) == NOTHING
    assert done.show("rows")[0]["file"].endswith("moved.tsv")


def test_a_changed_line_cleans_and_counts_its_own_chunk_alone(done):
    done.write("a.tsv", numbered_pairs(30).replace("number 25", "numeral 25"))
    assert done.plan()["why"]["clean"] == "a.tsv changed"
    again = computed(done.run())
    assert (again["clean"], again["filter"]) == (1, 2 + 1)
    assert again["vocab"] == 1 + 2


def test_dirt_that_cleaning_removes_reruns_only_cleaning(done):
    done.write("a.tsv", numbered_pairs(30).replace("\n", "\r\n"))
    assert computed(done.run()) == NOTHING | {"clean": 4}


def test_an_appended_corpus_leaves_earlier_shards_masks_and_counts_valid(done):
    done.write("b.tsv", numbered_pairs(10, start=25))
    result = done.job("a.tsv", "b.tsv", data={"chunk_lines": 10}).run()
    reused = {name: stage["reused"] for name, stage in result["stages"].items()}
    assert (reused["clean"], reused["filter"], reused["vocab"]) == (4, 8, 4)
    assert result["rows"]["dropped"] == {"duplicate": 5}


@pytest.mark.parametrize(
    ("override", "stage", "expected"),
    [
        ("filter.max_words=100", "filter", {"filter": 4}),
        ("tokenizer.size=14", "vocab", {"vocab": 1, "encode": 4, "ngram": 7}),
        ("ngram.order=2", "ngram", {"ngram": 7}),
    ],
)
def test_a_changed_setting_reruns_what_reads_it(done, override, stage, expected):
    plan = done.plan(override)
    assert override.split("=")[0] in plan["why"][stage]
    assert computed(done.run(override)) == NOTHING | expected
    assert all(computed(plan)[name] >= count for name, count in expected.items())


def test_turning_dedup_off_runs_no_rule_again(done):
    units = done.plan("filter.dedup=false")["stages"]["filter"]["units"]
    assert {unit["step"] for unit in units} == {"filter.mask"}


def test_rows_that_met_no_filter_are_still_compared_with_a_later_corpus(space):
    space.write("a.tsv", numbered_pairs(30))
    space.write("b.tsv", numbered_pairs(10, start=25))
    trusted = {"path": "a.tsv", "filter": {"enabled": False}}
    assert space.job(trusted).run()["rows"]["kept"] == 30
    assert space.job(trusted, "b.tsv").run()["rows"]["dropped"] == {"duplicate": 5}


def test_a_new_stage_version_reruns_that_step(done, monkeypatch):
    monkeypatch.setattr(encode, "ENCODE", replace(encode.ENCODE, version=99))
    assert computed(done.run()) == NOTHING | {"encode": 4}


def test_a_cut_shard_or_a_missing_manifest_is_computed_again(done):
    first, second, *_ = (Path(shard["path"]) for shard in done.show("shards"))
    whole = first.read_bytes()
    first.write_bytes(whole[:-8])
    (second.parent / "manifest.json").unlink()
    assert computed(done.run()) == NOTHING | {"encode": 2}
    assert first.read_bytes() == whole


def test_until_runs_only_what_that_stage_needs(space):
    space.write("a.tsv", numbered_pairs(3))
    assert list(space.job("a.tsv").run(until="filter")["stages"]) == ["clean", "filter"]
    assert list(space.plan(until="train")["stages"]) == [
        "clean",
        "filter",
        "vocab",
        "encode",
        "train",
    ]


def content(file):
    if file.suffix == ".arrow":
        return read_table(file).to_pydict()
    if file.suffix == ".json":
        return json.loads(file.read_bytes())
    return {name: array.tolist() for name, array in load_file(file).items()}


def content_digest(store, stage):
    """Hash what a stage's units hold, and not how this version of Arrow lays it out."""
    units = []
    for key in store.keys(stage):
        unit = store.find(stage, key)
        files = {name: content(unit.path / name) for name in unit.files}
        units.append(digest_of([files, unit.metadata]))
    return digest_of(sorted(units))[:12]


def test_a_stage_whose_output_changes_has_a_new_version(space):
    """If this fails, raise the version of the step that changed, then record the new values."""
    space.write("a.tsv", generate_corpus(400))
    space.write("b.tsv", "A test.\tUn test.\n")
    data = {"chunk_lines": 250, "holdout": 9, "test": [{"path": "b.tsv"}]}
    space.job("a.tsv", data=data, clean={"lowercase": True}, filter={"preset": "web"}).run()
    steps = {
        "clean": [clean.CLEAN, clean.CLEAN_EVAL],
        "filter": [
            rules.SCREEN,
            duplicates.HASH_LETTERS,
            merging.CONCATENATE,
            overlap.COUNT_OVERLAP,
            duplicates.FIND_REPEATS,
            length_ratios.COUNT,
            length_ratios.ADD_UP,
            holdout.WRITE_KEYS,
            holdout_choice.CHOOSE,
            holdout.WRITE_SETS,
            masks.MAKE_MASK,
            health.CHECK,
        ],
        "vocab": [vocab.STEPS.count, vocab.STEPS.add_up, learning.LEARN],
        "encode": [encode.ENCODE],
        "ngram": [ngram.COUNT, partitions.CUT, ngram.ADD_UP],
    }
    found = {
        stage: ([step.version for step in each], content_digest(open_store(space.store), stage))
        for stage, each in steps.items()
    }
    assert found == GOLDEN


GOLDEN = {
    "clean": ([2, 2], "93a08ef78f8d"),
    "filter": ([3, 1, 1, 1, 2, 1, 2, 1, 3, 3, 2, 2], "7643590308a0"),
    "vocab": ([4, 2, 3], "a679bfdd1fc1"),
    "encode": ([2], "dc388ac79c54"),
    "ngram": ([3, 2, 3], "0d44c3147124"),
}
