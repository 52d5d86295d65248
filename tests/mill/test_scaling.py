"""Ten times the chunks cost about ten times as much, and no task grows. Nothing here is timed.

Whole jobs run on tiny chunks with a small fan-in, so that their exchanges have as many levels as
those of a billion rows. Each task's costs are counted as on S3 with a cold cache.
"""

import math
import random
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

import oracle
from costs import Costs, counting_costs
from in_process import tasks_in_process, training_in_process
from workspace import Workspace

FAN_IN = 8
CHUNK_LINES = 8
COMMON_PAIR = "click here to read more", "cliquez ici pour la suite"
HELD_OUT = 6
WORDS = 60  # In a counted model's vocabulary.

# The caps on samples and shortlists, shrunk with the chunks so that a small corpus reaches them.
CAPS = {
    "seqcore.counted.hmm.estimation._MAX_RARE_CANDIDATES": 25,
    "seqcore.tokenizers.learning._MAX_TRAINING_CHARS": 600,
    "seqmill.stages.evaluate.corpus_sample.MAX_ROWS": 20,
    "seqmill.stages.filter.seen_rows._MAX_BYTES": 1024,
    "seqmill.stages.ngram.partitions._MAX_KEYS": 256,
    "seqmill.stages.ngram.top_ngrams._LISTED": 30,
    "seqmill.stages.score.alignment._MAX_ROWS": 60,
    "seqmill.stages.train.paragraphs._MAX_SHARDS": FAN_IN,
}
# The steps whose largest task may fetch more bytes for a larger corpus, and why.
READS_MORE = {
    "train": "a network's workers draw their batches from every shard, a few at a time",
    "train.concatenate": "it streams a share of the n-gram model's single file",
    "train.join": "it streams the n-gram model's single file",
    "evaluate.measure": "it maps that file",
    "filter.rank_counts": "these rows are too few to fill its histograms' 2**17 bins",
    "filter.cut": "it reads the same histograms",
}


def spelt(number, alphabet):
    return (spelt(number // 10, alphabet) if number > 9 else "") + alphabet[number % 10]


def new_pair(chance):
    """Draw words from a long tail, so that the vocabulary grows with the corpus."""
    words = [int(chance.paretovariate(0.3)) % 10**6 for _ in range(chance.randint(6, 9))]
    return tuple(" ".join(spelt(w, each) for w in words) for each in ("abcdefghij", "klmnopqrst"))


def generate_pairs(size, seed=0):
    """Return pairs with repeats near and far, one very common line, and some faults."""
    chance, pairs = random.Random(seed), []
    for _ in range(size):
        source, target = new_pair(chance)
        near, far = (chance.choice(each or [COMMON_PAIR]) for each in (pairs[-3:], pairs))
        weights = {
            (source, target): 72,
            COMMON_PAIR: 10,
            (far[0].upper(), far[1]): 3,
            (far[0], target): 3,
            (source, ""): 1,
            (source, " ".join([target] * 9)): 1,
        }
        pairs += chance.choices([*weights, near, far], [*weights.values(), 5, 5])
    return pairs


# Every corpus starts with the same rows, so these are in all of them.
TEST_PAIRS = [pair for pair in generate_pairs(40)[::4] if all(pair)] + generate_pairs(4, seed=1)


def write_lines(space, name, rows):
    space.write(name, "".join("\t".join(row) + "\n" for row in rows))


def translator(space, pairs):
    write_lines(space, "a.tsv", pairs)
    write_lines(space, "test.tsv", TEST_PAIRS)
    write_lines(space, "domain.tsv", generate_pairs(CHUNK_LINES, seed=2))
    files = {"test": [{"path": "test.tsv"}], "in_domain": [{"path": "domain.tsv"}]}
    space.job(
        "a.tsv",
        data={"chunk_lines": CHUNK_LINES, "holdout": HELD_OUT} | files,
        filter={"max_char_ratio": 3.0, "drop_near_duplicates": True},
        select={"share": 0.9},
        tokenizer={"kind": "bpe", "size": 330},
        model={"layers": 1, "dim": 16, "heads": 2},
        train={"steps": 1, "batch_tokens": 64},
        decode={"beam": 1, "max_length_ratio": 0.2},
    )


def scores(space, pairs):
    write_lines(space, "a.tsv", pairs)
    space.write("mine.py", "def length(sources, targets):\n    return list(map(len, sources))\n")
    own = {"kind": "function", "function": "mine:length", "min": 20}
    space.job(
        "a.tsv",
        data={"chunk_lines": CHUNK_LINES},
        scores={"fit": {"kind": "alignment", "keep": 0.9}, "own": own},
        tokenizer={"kind": "word", "size": WORDS},
        ngram={"order": 1},
        model={"kind": "none"},
    )


def ngram_model(space, pairs):
    write_lines(space, "a.txt", [pair[:1] for pair in pairs])
    data = {"chunk_lines": CHUNK_LINES, "holdout": HELD_OUT}
    space.job(
        "a.txt", task="lm", languages=["en"], data=data, tokenizer={"kind": "word", "size": WORDS}
    )


def tagger(space, pairs):
    sources = [source for source, _ in pairs]
    write_lines(space, "a.words", [[each] for each in sources])
    write_lines(space, "a.tags", [[" ".join(w[-1].upper() for w in s.split())] for s in sources])
    data = {"chunk_lines": CHUNK_LINES, "holdout": HELD_OUT}
    space.job(
        ["a.words", "a.tags"], task="tag", languages=["en"], data=data, tokenizer={"size": WORDS}
    )


@dataclass
class Run:
    space: Workspace
    chunks: int  # About as many, since they are cut by content.
    pairs: list
    result: dict
    costs: Costs

    @property
    def levels(self):
        """How often the files must be combined, FAN_IN at a time, before one task can take them."""
        return math.ceil(math.log(self.chunks, FAN_IN)) - 1

    def show(self, *arguments):
        with counting_costs(FAN_IN):
            return self.space.show(*arguments)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Return a function that runs a job to its end, once for each size."""

    @cache
    def run(job, chunks):
        space = Workspace(tmp_path_factory.mktemp(job.__name__))
        job(space, pairs := generate_pairs(chunks * CHUNK_LINES))
        with counting_costs(FAN_IN) as costs, training_in_process():
            result = space.run(until=None)
        assert 0.8 * chunks <= len(costs.tasks["clean"]) <= 1.2 * chunks
        return Run(space, chunks, pairs, result, costs)

    with pytest.MonkeyPatch.context() as monkeypatch:
        for name, value in CAPS.items():
            monkeypatch.setattr(name, value)
        yield run


def sized(job, chunks, is_slow=True):
    return pytest.param(job, chunks, marks=[pytest.mark.slow] * is_slow)


SIZES = [
    sized(ngram_model, 160, is_slow=False),
    sized(tagger, 160),
    sized(scores, 160),
    sized(translator, 160),
    sized(translator, 1600),
]


def growth(before, after):
    return {cost: after[cost] / before[cost] for cost in before}


@pytest.mark.parametrize(("job", "chunks"), SIZES)
def test_costs_per_chunk_grow_only_with_the_levels(run, job, chunks):
    small, large = run(job, chunks // 10), run(job, chunks)
    # If each reducer read every file, a step's costs would grow a hundredfold. The slack is for
    # the smaller exchange, whose tasks write fewer than FAN_IN files.
    limit = 10 * large.levels / small.levels * (2.5 if small.levels == 1 else 1.5)
    too_fast = {
        (step, cost): round(factor)
        for step in small.costs.tasks.keys() & large.costs.tasks.keys()
        for cost, factor in growth(small.costs.total(step), large.costs.total(step)).items()
        if factor > limit
    }
    assert too_fast == {}
    # The whole job also has the steps of levels that the smaller one lacks.
    totals = (sum(map(each.costs.total, each.costs.tasks), Counter()) for each in (small, large))
    assert max(growth(*totals).values()) <= 10 * large.levels / small.levels


@pytest.mark.parametrize(("job", "chunks"), SIZES)
def test_the_largest_tasks_input_stays_bounded(run, job, chunks):
    small, large = run(job, chunks // 10).costs, run(job, chunks).costs
    largest = {step: large.largest(step) for step in large.tasks if step != "train"}
    # A chunk is up to three files: its shard, its mask and its hashes.
    assert {s: each["files"] for s, each in largest.items() if each["files"] > 3 * FAN_IN} == {}
    assert {s: n for s, each in largest.items() if (n := each["argument_bytes"]) > 8000} == {}

    def bytes_per_file(task):
        return task["fetched_bytes"] / task["files"]

    # The number of files is bounded, so it remains to show that the files do not grow tenfold.
    # They may grow a little: a tree's second level reads full shortlists, and its first does not.
    growing = {
        step: round(factor, 1)
        for step in largest.keys() & small.tasks.keys() - READS_MORE.keys()
        if (factor := bytes_per_file(largest[step]) / bytes_per_file(small.largest(step))) > 4
    }
    assert growing == {}


@pytest.mark.parametrize(("job", "chunks"), SIZES)
def test_the_driver_looks_up_each_unit_once_and_fetches_no_file_for_each_chunk(run, job, chunks):
    small, large = run(job, chunks // 10).costs, run(job, chunks).costs
    units = sum(map(len, large.tasks.values()))
    uploads = 4 * chunks  # The scan looks for and then writes each chunk of up to two files.
    assert large.driver.costs["requests"] <= 1.1 * (units + uploads) + 200
    assert large.driver.costs["files"] <= small.driver.costs["files"]


def letters(text):
    return text.lower().replace(" ", "")


def fates_by_a_plain_pass(pairs, held_out):
    """Return each dropped line's reason. Which lines are held out is the product's choice."""
    fates, seen, seen_letters = {}, set(), set()
    in_test = [{pair[side] for pair in TEST_PAIRS} for side in (0, 1)]
    in_valid = [{letters(pairs[line - 1][side]) for line in held_out} for side in (0, 1)]
    for line, pair in enumerate(pairs, start=1):
        lengths, bare = [len(side.split()) for side in pair], tuple(map(letters, pair))
        reasons = {
            "empty": not all(pair),
            "ratio": max(lengths) + 1 > 3 * (min(lengths) + 1),
            "duplicate": pair in seen,
            "holdout": line in held_out,
            "overlap": any(pair[s] in in_test[s] or bare[s] in in_valid[s] for s in (0, 1)),
            "near_duplicate": bare in seen_letters,
        }
        if reason := next(filter(reasons.get, reasons), None):
            fates[line] = reason
        seen.add(pair)
        seen_letters.add(bare)
    return fates


@pytest.mark.slow
@pytest.mark.parametrize("chunks", [16, 160, 1600])
def test_a_translators_masks_and_counts_equal_a_plain_pass(run, chunks):
    done = run(translator, chunks)
    fates = {row["line"]: row["reason"] for row in done.show("dropped")}
    held_out = [line for line, reason in fates.items() if reason == "holdout"]
    expected = fates_by_a_plain_pass(done.pairs, held_out)
    unselected = fates.keys() - expected.keys()
    assert fates == expected | dict.fromkeys(unselected, "out_of_domain")
    assert len(held_out) >= HELD_OUT
    assert len(unselected) == pytest.approx((len(done.pairs) - len(expected)) / 10, abs=1)

    kept = [pair for line, pair in enumerate(done.pairs, start=1) if line not in fates]
    for side, name in enumerate(("source", "target")):
        known = {word for pair in kept for word in pair[side].split()}
        is_unknown = [word not in known for pair in TEST_PAIRS for word in pair[side].split()]
        rate = done.result["metrics"][f"test.{name}_oov_rate"]
        assert rate == pytest.approx(sum(is_unknown) / len(is_unknown))

    # The job in one chunk is the oracle for what was chosen, selected and learnt.
    in_one_chunk = f"data.chunk_lines={len(done.pairs)}"
    with tasks_in_process():
        rows, vocabulary = (done.space.show(view, in_one_chunk) for view in ("rows", "vocab"))
    assert [tuple(row["text"]) for row in rows] == kept
    assert done.show("vocab") == vocabulary
    counts = {entry["token"]: entry["count"] for entry in vocabulary[4:] if entry["count"]}
    assert counts == Counter(token for row in rows for side in row["tokens"] for token in side)


@pytest.mark.parametrize("chunks", [16, 160])
def test_words_and_ngrams_are_counted_as_by_a_plain_pass(run, chunks):
    done = run(ngram_model, chunks)
    rows = [row["text"][0].split() for row in done.show("rows")]
    ranked = oracle.ranked(rows, most=WORDS - len(oracle.SPECIALS))
    assert [(entry["token"], entry["count"]) for entry in done.show("vocab")[4:]] == ranked
    known = [[word if word in dict(ranked) else "<unk>" for word in row] for row in rows]
    found = {tuple(each["tokens"]): each["count"] for each in done.show("ngrams", "--order", 3)}
    assert found == oracle.ngrams(known, 3)


@pytest.mark.slow
@pytest.mark.parametrize("job", [ngram_model, tagger])
def test_a_counted_model_equals_that_of_one_chunk(run, job):
    done = run(job, 160)
    with tasks_in_process():
        whole = done.space.run(f"data.chunk_lines={len(done.pairs)}", until=None)
    many, one = (Path(e["model"]["path"], "weights.safetensors") for e in (done.result, whole))
    assert many.read_bytes() == one.read_bytes()
    assert whole["metrics"] == pytest.approx(done.result["metrics"])
