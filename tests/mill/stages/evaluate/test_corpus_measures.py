"""The corpus's profile and unknown words, from trees of tasks, against one plain pass."""

import json
import random
from collections import Counter
from contextlib import contextmanager

import pytest

import oracle
from in_process import tasks_in_process
from seqmill.config.job_file import load_job
from seqmill.engine.tables import read_table
from seqmill.stages.clean.results import Cleaned
from seqmill.stages.evaluate import corpus_profile, unknown_words
from seqmill.stages.evaluate.word_counts import count_words
from seqmill.stages.filter.results import Filtered
from seqmill.stages.train.result import Trained
from seqmill.stages.vocab.counts import TokenCounts
from seqmill.stages.vocab.vocabularies import Vocabularies
from seqmill.workflows.run import prepared_data
from workspace import Workspace


def random_rows(count, seed):
    rng = random.Random(seed)
    texts = [
        " ".join(f"w{rng.randrange(400)}" for _ in range(rng.randint(4, 7)))
        for _ in range(2 * count)
    ]
    return [
        (f"{source}.", f"{target}!") for source, target in zip(texts[::2], texts[1::2], strict=True)
    ]


KEPT, TEST = random_rows(60, 0), random_rows(10, 1)
ROWS = [each for index, row in enumerate(KEPT) for each in [row] * (1 + (index % 4 == 0))]


@contextmanager
def evaluating(folder, fan_in, kind="word"):
    space = Workspace(folder)
    for name, rows in (("a.tsv", ROWS), ("b.tsv", TEST)):
        space.write(name, "".join(f"{source}\t{target}\n" for source, target in rows))
    data = {"chunk_lines": 10, "test": [{"path": "b.tsv"}]}
    job = load_job(space.job("a.tsv", data=data, tokenizer={"kind": kind}).job_file)
    with (
        tasks_in_process(fan_in),
        prepared_data(job, space.store, "vocab") as flow,
        flow.runner.stage("evaluate"),
    ):
        yield flow.runner, flow.results


def test_the_profile_is_that_of_one_pass_for_any_tree(tmp_path):
    profiles = []
    for fan_in in (2, 32):
        with evaluating(tmp_path / str(fan_in), fan_in) as (runner, results):
            unit = corpus_profile.run(runner, results[Cleaned], results[Filtered], 2)
        profiles.append(json.loads((unit.path / corpus_profile.PROFILE).read_bytes()))
    assert profiles[0] == profiles[1]
    for lengths, texts in zip(profiles[0]["lengths"], zip(*KEPT, strict=True), strict=True):
        assert +Counter(dict(enumerate(lengths))) == Counter(len(text.split()) for text in texts)
    samples = profiles[0]["samples"]["duplicate"]
    assert len(samples) == 4
    for row in samples:
        line = results[Cleaned].chunks[row["chunk"]].origin(row["line"])["line"]
        assert ROWS[line - 2] == ROWS[line - 1] == tuple(row["text"])


@pytest.mark.parametrize(("kind", "counts_again"), [("word", False), ("char", True)])
def test_word_counts_and_unknown_words_are_those_of_one_pass(tmp_path, kind, counts_again):
    with evaluating(tmp_path, 2, kind) as (runner, results):
        filtered, vocabularies = results[Filtered], results[Vocabularies]
        trained = Trained(None, None, vocabularies, filtered)
        words = count_words(runner, results[Cleaned], trained, results[TokenCounts], None)
        assert (runner.reports["evaluate"].computed > len(words[0])) == counts_again
        [unit] = unknown_words.measure(runner, filtered.sets, words, vocabularies)
    for side, name in enumerate(("source", "target")):
        known = Counter(word for row in KEPT for word in oracle.tokens(row[side], "word"))
        found = [row for file in words[side] for row in read_table(file.path).to_pylist()]
        assert sorted((row["token"], row["count"]) for row in found) == sorted(known.items())
        is_new = [word not in known for row in TEST for word in oracle.tokens(row[side], "word")]
        assert 0 < unit.metadata["metrics"][f"{name}_oov_rate"] == sum(is_new) / len(is_new)
