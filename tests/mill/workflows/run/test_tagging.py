"""A tagging job, from word-and-tag files to a registered model."""

import json
from pathlib import Path

import pytest

from workspace import Workspace

TRAIN = "We/PRON can/AUX fish/VERB\nThe/DET can/NOUN fell/VERB\nThe/DET fish/NOUN fell/VERB\n" * 4
TRAIN += "".join(f"The/DET {word}/NOUN fell/VERB\n" for word in ("cup", "pot", "jar"))
TEST = "The/DET box/NOUN fell/VERB\nWe/PRON can/AUX fish/WRONG\n"


@pytest.fixture(scope="module")
def built(tmp_path_factory, shared_ray):
    space = Workspace(tmp_path_factory.mktemp("tag"))
    space.write("a.txt", TRAIN)
    space.write("test.txt", TEST)
    data = {"test": [{"path": "test.txt"}], "chunk_lines": 4, "partitions": 3}
    settings = {"tokenizer": {}, "clean": {"lowercase": True}, "filter": {"enabled": False}}
    space.job("a.txt", task="tag", languages=["en"], data=data, **settings)
    return space, space.run(until=None)


def test_accuracy_is_per_word_and_score_gives_the_runs_perplexity(built):
    space, result = built
    names = "accuracy", "oov_accuracy", "oov_rate"
    assert [result["metrics"][f"test.{name}"] for name in names] == [5 / 6, 1, 1 / 6]
    scored = space.command(
        "score", "models:/test/1", "--json", stdin=b"The box fell\nWe can fish\n"
    )
    assert json.loads(scored.out)["perplexity"] == pytest.approx(
        result["metrics"]["test.perplexity"]
    )


def test_the_command_and_mlflow_give_a_tag_for_each_word(built):
    import mlflow

    space, lines, tags = built[0], ["THE can", "", "we can fish"], ["DET NOUN", "", "PRON AUX VERB"]
    outcome = space.command("predict", "models:/test/1", stdin="\n".join(lines).encode())
    assert outcome.out.split("\n")[:-1] == tags
    source = space.mlflow().get_model_version("test", "1").source
    assert mlflow.pyfunc.load_model(source).predict(lines) == tags


def test_another_split_gives_the_same_weights(built):
    space, result = built
    other = space.run("data.chunk_lines=99", "data.partitions=1", "name=other", until=None)
    first, second = (Path(r["model"]["path"], "weights.safetensors") for r in (result, other))
    assert first.read_bytes() == second.read_bytes()


def test_a_row_whose_tags_do_not_fit_its_words_is_dropped_and_counted(space):
    space.write("a.words", "a b\nc d\n")
    space.write("a.tags", "X Y\nX\n")
    space.job({"path": ["a.words", "a.tags"]}, task="tag", languages=["en"], tokenizer={})
    assert [(row["line"], row["reason"]) for row in space.show("dropped")] == [(2, "malformed")]
    assert 'must be "space"' in space.refusal("tokenizer.kind=bpe")


@pytest.mark.parametrize(
    ("content", "fix"), [("a b,_ _\nc d,_ _\n", "`columns`"), ("a,X\nb,Y\n", 'format = "tagged"')]
)
def test_a_corpus_that_was_read_by_the_wrong_layout_gives_no_model(space, content, fix):
    space.write("a.csv", content)
    space.job("a.csv", task="tag", languages=["en"], tokenizer={})
    assert fix in space.refusal(until=None)
