"""N-gram counts, models and samples through several levels of the exchange and of merge trees."""

import math
from collections import Counter

import numpy as np
import pytest

import ngram_oracle
import oracle
from in_process import tasks_in_process
from seqcore.base.ragged import Ragged
from seqcore.counted.ngram import windows
from seqcore.counted.ngram.weights import open_weights
from seqcore.inference.model_folder import WEIGHTS_FILE
from seqmill.cluster import Cluster
from seqmill.config.job_file import load_job
from seqmill.engine.exchange import numbered_file
from seqmill.engine.runner import Runner
from seqmill.stages.clean.results import Cleaned
from seqmill.stages.encode.stage import Encoded, read_ids
from seqmill.stages.evaluate import corpus_sample, frequent_ngrams, zipf
from seqmill.stages.evaluate.word_counts import STEPS
from seqmill.stages.ngram import estimate, top_ngrams
from seqmill.stages.ngram.stage import NgramCounts
from seqmill.stages.vocab.counts import TokenCounts
from seqmill.stages.vocab.vocabularies import Vocabularies
from seqmill.workflows.run import prepared_data
from workspace import Workspace


def lines(count, sides=1):
    words = np.random.default_rng(0).zipf(1.3, (count, sides, 7)) % 400
    return ["\t".join(" ".join(f"w{i}" for i in side) for side in row) + "\n" for row in words]


def corpus(folder, rows, chunk_lines, partitions=None, **settings):
    space = Workspace(folder)
    name = space.write("a.tsv" if "\t" in rows[0] else "a.txt", "".join(rows)).name
    data = {"chunk_lines": chunk_lines, "partitions": partitions}
    return space.job(name, data=data, filter={"enabled": False}, **settings)


def prepared(space, until):
    """Return a runner for later steps, and the results up to a stage."""
    with prepared_data(load_job(space.job_file), space.store, until) as flow:
        runner = Runner(flow.runner.store, Cluster())
    with runner.stage("train"), runner.stage("evaluate"):
        return runner, flow.results


def ids_of(space, side):
    ids = {entry["token"]: entry["id"] for entry in space.show("vocab", "--side", side)}
    return [[ids.get(t, 3) for t in row["tokens"][side]] for row in space.show("rows")]


@pytest.mark.parametrize("order", [1, 3])
def test_counts_through_many_levels_match_a_plain_scan(tmp_path, monkeypatch, order):
    monkeypatch.setattr(top_ngrams, "_LISTED", 20)
    monkeypatch.setattr(windows, "_TOKENS_AT_ONCE", 100)
    space = corpus(tmp_path, lines(100, sides=2), 15, ngram={"order": order})
    with tasks_in_process(fan_in=2):
        counts = prepared(space, "ngram")[1][NgramCounts]
        assert len(counts.partitions) > 2
        for side in range(2):
            rows = ids_of(space, side)
            for length in range(1, order + 1):
                assert list(counts.ranked(side, length)) == oracle.ngram_ranking(rows, length)


def test_the_most_frequent_ngrams_are_listed_without_reading_a_partition(tmp_path):
    space = corpus(tmp_path, lines(400), 400, task="lm", languages=["en"])
    with tasks_in_process():
        counts = prepared(space, "ngram")[1][NgramCounts]
        expected = oracle.ngram_ranking(ids_of(space, 0), 3)
    for file in space.store.rglob("side-0-order-*"):
        file.unlink()
    ranked = counts.ranked(0, 3)
    assert [next(ranked) for _ in range(1000)] == expected[:1000]
    with pytest.raises(FileNotFoundError):
        next(ranked)


def test_a_models_file_is_the_same_for_any_chunks_partitions_and_fan_in(tmp_path):
    settings, files = {"task": "lm", "languages": ["en"], "ngram": {"prune": [0, 0, 1]}}, set()
    for chunk_lines, partitions, fan_in in ((300, 1, 32), (300, 11, 3), (40, None, 2)):
        space = corpus(tmp_path / str(fan_in), lines(300), chunk_lines, partitions, **settings)
        with tasks_in_process(fan_in):
            runner, results = prepared(space, "ngram")
            config = load_job(space.job_file).ngram
            unit = estimate.run(
                runner, results[NgramCounts].partitions, results[Vocabularies], config
            )
            rows = ids_of(space, 0)
        files.add((unit.path / WEIGHTS_FILE).read_bytes())
    assert len(files) == 1

    size = len(results[Vocabularies].load()[0].vocabulary)
    plain = ngram_oracle.Model(rows, range(2, size), 3, prune=(0, 0, 1))
    framed = [[1, *row, 2] for row in rows[:20]]
    expected = [math.log(plain.probability(r[:i], r[i])) for r in framed for i in range(1, len(r))]
    model = open_weights(unit.path / WEIGHTS_FILE, config, size)
    assert model.log_probs(Ragged.from_lists(rows[:20])) == pytest.approx(expected, abs=1e-5)


def sample_of(space):
    runner, results = prepared(space, "encode")
    sample = corpus_sample.run(runner, results[Cleaned], results[Encoded])
    sides = [side.to_lists() for side in read_ids(sample.unit.path)]
    return runner, results[Encoded], sample, list(zip(*sides, strict=True))


@pytest.mark.parametrize(
    ("limit", "value", "size"), [("MAX_ROWS", 90, 90), ("MAX_TOKENS", 400, 58)]
)
def test_a_sample_is_bounded_even_and_blind_to_chunks_and_order(
    tmp_path, monkeypatch, limit, value, size
):
    monkeypatch.setattr(corpus_sample, limit, value)
    rows = lines(300, sides=2)
    with tasks_in_process(fan_in=2):
        *_, sample, found = sample_of(space := corpus(tmp_path / "a", rows, 300))
        assert found == sample_of(corpus(tmp_path / "b", rows[::-1], 50))[-1]
        everything = list(zip(ids_of(space, 0), ids_of(space, 1), strict=True))
    assert (len(found), sample.rows, sample.corpus_rows) == (size, size, 300)
    thirds = Counter(everything.index(row) // 100 for row in found)
    assert min(thirds[each] for each in range(3)) > size / 5


@pytest.mark.parametrize("max_rows", [100, 300])
def test_frequent_ngrams_have_the_whole_corpus_counts(tmp_path, monkeypatch, max_rows):
    monkeypatch.setattr(corpus_sample, "MAX_ROWS", max_rows)
    with tasks_in_process(fan_in=2):
        runner, encoded, sample, _ = sample_of(space := corpus(tmp_path, lines(300, sides=2), 40))
        found = top_ngrams.read_merged(frequent_ngrams.run(runner, encoded, sample, orders=3))
        sides = [ids_of(space, side) for side in range(2)]
    assert (sample.is_whole_corpus, len(found)) == (max_rows == 300, 6)
    for (side, order), listed in found.items():
        expected = oracle.ngram_ranking(sides[side], order)
        assert listed[:5].tolist() == expected[:5]
        assert set(map(tuple, listed.tolist())) <= set(map(tuple, expected))


def test_the_zipf_curve_from_many_partitions_matches_sorted_counts(tmp_path):
    rows = lines(300, sides=2)
    with tasks_in_process(fan_in=2):
        runner, results = prepared(corpus(tmp_path, rows, 300, partitions=5), "vocab")
        sums = STEPS.sums(runner, results[TokenCounts].partitions, [[0], [1]])
        words = [[unit.file(numbered_file(side)) for unit in sums] for side in range(2)]
        points = zipf.read_points(zipf.run(runner, words), sides=2)
    for side, (ranks, counts) in enumerate(points):
        plain = Counter(word for row in rows for word in row.split("\t")[side].split())
        expected = sorted(plain.values(), reverse=True)
        assert (ranks[0], ranks[-1]) == (1, len(expected))
        assert counts == [expected[rank - 1] for rank in ranks]
