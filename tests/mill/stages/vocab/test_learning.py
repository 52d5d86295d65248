"""Tokenizers and labels that trees of tasks learn, against those of one plain pass."""

import random
from collections import Counter

import pytest
import sentencepiece

import oracle
from in_process import tasks_in_process
from seqcore.inference.text_processor import read_labels
from seqcore.tokenizers import learning
from seqmill.config.job_file import load_job
from seqmill.stages.vocab import counts as count_steps
from seqmill.stages.vocab import labels
from seqmill.stages.vocab.vocabularies import Vocabularies
from seqmill.workflows.run import prepared_data
from workspace import Workspace, computed

CHUNKS = {"chunk_lines": 12}
UNFILTERED = {"enabled": False}


def random_rows(count=90):
    rng = random.Random(0)
    words = ["".join(rng.choices("abcdé", k=rng.randint(1, 6))) for _ in range(200)]
    words[1], weights = "<x>", [1 / rank for rank in range(1, 201)]
    return [[" ".join(rng.choices(words, weights, k=6)) for _ in "st"] for _ in range(count)]


def workspace_with(folder, rows, **settings):
    space = Workspace(folder)
    space.write("a.tsv", "".join(f"{source}\t{target}\n" for source, target in rows))
    return space.job("a.tsv", **{"data": CHUNKS, "filter": UNFILTERED} | settings)


def vocabularies_of(space, fan_in=32):
    job = load_job(space.job_file)
    with tasks_in_process(fan_in), prepared_data(job, space.store, "vocab") as flow:
        return flow.results[Vocabularies]


def entries(tokenizer):
    return list(zip(tokenizer.vocabulary.tokens, tokenizer.vocabulary.counts, strict=True))


@pytest.mark.parametrize(("shared", "size", "min_freq"), [(True, 30, 1), (False, None, 2)])
def test_a_word_vocabulary_is_that_of_one_pass(tmp_path, shared, size, min_freq):
    rows = random_rows()
    tokenizer = {"kind": "space", "shared": shared, "min_freq": min_freq, "reserved": ["<x>"]}
    space = workspace_with(tmp_path, rows, tokenizer=tokenizer | ({"size": size} if size else {}))
    for side, learnt in enumerate(vocabularies_of(space, fan_in=2).load()):
        words = " ".join(" ".join(row) if shared else row[side] for row in rows).split()
        best = oracle.ranked([filter("<x>".__ne__, words)], min_freq, size and size - 5)
        known = [("<x>", words.count("<x>")), *best]
        assert entries(learnt)[3:] == [("<unk>", len(words) - sum(dict(known).values())), *known]


def test_pieces_come_from_a_sample_of_the_words_and_are_counted_in_all(tmp_path, monkeypatch):
    monkeypatch.setattr(learning, "_MAX_TRAINING_CHARS", 150)
    rows, tokenizer = random_rows(), {"kind": "bpe", "size": 300, "reserved": ["<x>"]}
    tree = vocabularies_of(workspace_with(tmp_path / "tree", rows, tokenizer=tokenizer), fan_in=2)
    whole = vocabularies_of(workspace_with(tmp_path / "one", rows, tokenizer=tokenizer, data={}))
    assert tree.learnt[0].files == whole.learnt[0].files

    words = " ".join(map(" ".join, rows)).split()
    model = sentencepiece.SentencePieceProcessor(str(tree.folders[0] / "sentencepiece.model"))
    counts = Counter(p for w in words for p in ([w] if w == "<x>" else model.encode_as_pieces(w)))
    assert {token: count for token, count in entries(tree.load()[0]) if count} == counts
    assert entries(tree.load()[0])[5 : 4 + len(counts)] == oracle.ranked(
        [filter("<x>".__ne__, counts.elements())]
    )


def test_large_counts_get_more_reducers_and_give_the_same_pieces(tmp_path, monkeypatch):
    def learn(name):
        space = workspace_with(tmp_path / name, random_rows(), tokenizer={"size": 300})
        return vocabularies_of(space).learnt[0].files, len(
            list(space.store.glob("vocab/*/0.arrow"))
        )

    monkeypatch.setattr(learning, "_MAX_TRAINING_CHARS", 150)
    expected, few = learn("usual")
    monkeypatch.setattr(count_steps, "_USUAL_FILE_BYTES", 100)
    monkeypatch.setattr(learning, "_BYTES_AT_ONCE", 100)
    files, many = learn("large")
    assert files == expected
    assert few == 1 < many


@pytest.mark.parametrize("kind", ["word", "bpe", "wordpiece"])
def test_an_edit_that_changes_counts_but_no_id_encodes_only_its_chunk(tmp_path, kind):
    rows = [["x x x x", "x x"], *random_rows(), *[["x x x x", "x x x"]] * 80]
    with tasks_in_process():
        space = workspace_with(tmp_path, rows, tokenizer={"kind": kind, "size": 30})
        space.run(until="encode")
        before = space.show("vocab")
        rows[0][1] += " x"
        workspace_with(tmp_path, rows, tokenizer={"kind": kind, "size": 30})
        again, after = computed(space.run(until="encode")), space.show("vocab")
    assert before != after
    assert [row["token"] for row in before] == [row["token"] for row in after]
    assert 1 <= again["encode"] == again["clean"] <= 3


def test_labels_are_gathered_and_limited_through_a_tree(tmp_path, monkeypatch):
    rows = [[f"text {number}", f"label {number // 3}"] for number in range(60)]
    job = {"task": "classify", "languages": ["en"]}
    gathered = vocabularies_of(workspace_with(tmp_path / "a", rows, **job), fan_in=2).labels
    assert list(read_labels(gathered.path)) == sorted({label for _, label in rows})
    monkeypatch.setattr(labels, "MAX_LABELS", 19)
    with tasks_in_process(fan_in=2):
        assert "over 19 labels" in workspace_with(tmp_path, rows, **job).refusal(until="vocab")
