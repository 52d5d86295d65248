"""The data stages on real Ray tasks, against the oracle."""

import random

import pytest

import oracle
from seqmill.workflows.demo import generate_corpus
from workspace import numbered_pairs


def expected_pairs(text):
    kept = {}
    for number, line in enumerate(text.split("\n")[:-1], start=1):
        pair = tuple(oracle.clean(field, lowercase=True) for field in line.split("\t"))
        lengths = sorted(len(side.split()) for side in pair)
        if len(pair) == 2 and lengths[0] and lengths[1] <= min(250, 3 * lengths[0] + 2):
            kept.setdefault(pair, number)
    return kept


@pytest.mark.parametrize("seed", range(6))
def test_rows_vocabulary_and_ngrams_match_the_oracle_on_any_split(space, seed):
    chance = random.Random(seed)
    kind, shared = ["word", "space", "char"][seed % 3], seed < 3
    text = generate_corpus(200, seed)
    text += text[: text.index("\n") + 1]
    space.write("a.tsv", text)
    space.job(
        "a.tsv",
        data={"chunk_lines": chance.randint(13, 250), "partitions": chance.randint(1, 7)},
        clean={"lowercase": True},
        tokenizer={"kind": kind, "shared": shared, "min_freq": 3},
        ngram={"order": 4},
    )
    counts, pairs = space.run()["rows"], expected_pairs(text)
    assert counts["read"] == 201 == counts["kept"] + sum(counts["dropped"].values())
    rows = space.show("rows")
    assert [(tuple(row["text"]), row["line"]) for row in rows] == list(pairs.items())
    assert sorted(row["line"] for row in rows + space.show("dropped")) == list(range(1, 202))

    sides = [[oracle.tokens(pair[side], kind) for pair in pairs] for side in (0, 1)]
    for side, tokens in enumerate(sides):
        assert [row["tokens"][side] for row in rows] == tokens
        ranked = oracle.ranked(sides[0] + sides[1] if shared else tokens, min_freq=3)
        vocabulary = space.show("vocab", "--side", side)
        assert [(entry["token"], entry["count"]) for entry in vocabulary[4:]] == ranked
        known = [[token if token in dict(ranked) else "<unk>" for token in row] for row in tokens]
        for order in (1, 2, 4):
            found = space.show("ngrams", "--order", order, "--side", side)
            expected = oracle.ngrams(known, order)
            assert {tuple(each["tokens"]): each["count"] for each in found} == expected
            assert [each["count"] for each in found] == sorted(expected.values(), reverse=True)


@pytest.mark.parametrize("kind", ["bpe", "unigram"])
def test_subwords_do_not_depend_on_the_split(space, kind):
    space.write("a.tsv", generate_corpus(200))
    space.job("a.tsv", tokenizer={"kind": kind, "size": 450})
    split = ["data.chunk_lines=37", "data.partitions=5"]
    assert space.show("vocab") == space.show("vocab", *split)
    assert space.show("rows") == space.show("rows", *split)


def test_encoded_shards_open_in_datasets_without_a_copy(space):
    import datasets
    import pyarrow as pa

    space.write("a.tsv", "b a\tx\n\t\na <eos>\tx y\n")
    [shard] = space.job("a.tsv").show("shards")
    before = pa.total_allocated_bytes()
    dataset = datasets.Dataset.from_file(shard["path"])
    assert pa.total_allocated_bytes() == before
    assert dataset.cache_files == [{"filename": shard["path"]}]
    assert dataset.to_dict() == {"line": [0, 2], "ids_0": [[7, 4], [4, 6]], "ids_1": [[5], [5, 8]]}


def test_text_in_one_language_is_counted_and_needs_no_model(space):
    space.write("a.txt", "a\tb\n\nb\n")
    space.job("a.txt", task="lm", languages=["en"], model={"kind": "none"})
    assert space.show("ngrams", "--order", 2)[0] == {"tokens": ["b", "<eos>"], "count": 2}
    assert list(space.run(until=None)["stages"])[-1] == "ngram"


def test_a_chunk_with_no_kept_row_does_no_harm(space):
    space.write("blank.tsv", "\t\n\n")
    space.write("a.tsv", numbered_pairs(2))
    space.job("blank.tsv", "a.tsv", "a.tsv", tokenizer={"kind": "bpe"})
    assert space.run()["rows"] == {"read": 6, "kept": 2, "dropped": {"empty": 2, "duplicate": 2}}
    assert [shard["rows"] for shard in space.show("shards")] == [0, 2, 0]
