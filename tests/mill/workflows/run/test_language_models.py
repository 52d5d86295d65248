"""N-gram jobs, from raw text to a registered model and the commands that use it."""

import json
import math
import shutil
from pathlib import Path

import pytest

import ngram_oracle
import oracle
import seqmill
from seqmill.workflows.demo import generate_corpus
from workspace import Workspace, computed

LINES = [line.partition("\t")[0] for line in generate_corpus(300).split("\n")[:-1]]
TEST = "The cat sees a zebra.\n\nA DOG likes the car!\n"


def lm_job(space, **settings):
    space.write("a.txt", "\n".join(LINES))
    space.write("test.txt", TEST)
    data = {"test": [{"path": "test.txt"}], "chunk_lines": 120, "partitions": 3}
    defaults = {"clean": {"lowercase": True}, "filter": {"enabled": False}}
    return space.job("a.txt", task="lm", languages=["en"], data=data, **defaults | settings)


@pytest.fixture(scope="module")
def built(tmp_path_factory, shared_ray):
    space = lm_job(Workspace(tmp_path_factory.mktemp("lm")))
    return space, space.run(until=None)


def said(space, *arguments, text=TEST):
    outcome = space.command(*arguments, stdin=text.encode())
    assert outcome.status == 0, outcome.err
    return outcome.out.split("\n")[:-1]


def expected_log_probs(kind="word", **settings):
    """Return each test line's (token, log-probability), with <unk> for an unknown token."""
    rows, tests = (
        [oracle.tokens(oracle.clean(line, lowercase=True), kind) for line in lines]
        for lines in (LINES, TEST.split("\n")[:-1])
    )
    words = {token for row in rows for token in row} | {2, "<unk>"}
    model = ngram_oracle.Model(list(filter(None, rows)), words, **{"order": 3} | settings)
    tests = [[1, *(each if each in words else "<unk>" for each in row), 2] for row in tests]
    return [
        [(row[i], math.log(model.probability(row[:i], row[i]))) for i in range(1, len(row))]
        for row in tests
    ]


def perplexity(rows, without=None):
    logs = [log for row in rows for token, log in row if token != without]
    return pytest.approx(math.exp(-sum(logs) / len(logs)), rel=1e-5)


def test_the_run_the_version_and_score_give_the_textbook_perplexity(built):
    (space, result), rows = built, expected_log_probs()
    [summary] = map(json.loads, said(space, "score", "models:/test/1", "--json"))
    assert (summary["tokens"], summary["oov"]) == (15, 1)
    assert result["metrics"]["test.oov_rate"] == 1 / 12
    logged = space.mlflow().get_run(result["run_id"]).data.metrics
    for name, without in (("perplexity", None), ("perplexity_without_oov", "<unk>")):
        assert summary[name] == perplexity(rows, without) == result["metrics"][f"test.{name}"]
        assert logged[f"test.{name}"] == perplexity(rows, without)
    each = map(json.loads, said(space, "score", result["model"]["path"], "--each-line", "--json"))
    sums = [sum(log for _, log in row) for row in rows]
    assert [line["log_prob"] for line in each] == pytest.approx(sums, rel=1e-5)


def test_mlflow_gives_each_lines_log_probability(built):
    import mlflow

    space, result = built
    source = space.mlflow().get_model_version("test", "1").source
    expected = seqmill.load_model(result["model"]["path"]).score(["A cat.", ""]).log_probs
    assert mlflow.pyfunc.load_model(source).predict(["A cat.", ""]) == expected.tolist()


def test_another_split_gives_the_same_model_and_a_second_run_computes_nothing(built):
    space, result = built
    again = space.run(until=None)
    assert (set(computed(again).values()), again["model"]) == ({0}, result["model"])
    other = space.run("data.chunk_lines=999", "data.partitions=1", "name=other", until=None)
    assert other["training"] == result["training"]
    assert other["metrics"] == pytest.approx(result["metrics"], rel=1e-6)


def test_another_smoothing_counts_nothing_again(built):
    space, changes = (
        built[0],
        ("name=pruned", "ngram.smoothing=stupid_backoff", "ngram.prune=[0, 1]"),
    )
    result = space.run(*changes, until=None)
    assert computed(result)["ngram"] == 0
    rows = expected_log_probs(smoothing="stupid_backoff", prune=(0, 1))
    assert result["metrics"]["test.perplexity"] == perplexity(rows)
    why = space.plan(*changes, "ngram.backoff=0.5", until=None)["why"]["train"]
    assert ("ngram.backoff" in why, "prune" in why) == (True, False)


def test_a_model_that_rules_a_token_out_is_registered_and_its_json_is_valid(built):
    space = built[0]
    result = space.run("name=mle", "ngram.smoothing=mle", until=None)
    assert result["metrics"]["test.perplexity"] is None
    assert json.loads(said(space, "score", "models:/mle/1", "--json")[0])["perplexity"] is None


def test_predict_generate_and_export_work_from_the_registry(built):
    space, address = built[0], "models:/test/1"
    [best] = json.loads(said(space, "predict", address, "The", "--top", 1, "--json")[0])["next"]
    assert said(space, "generate", address, "The", "--max-tokens", 1) == [f"the {best['token']}"]
    assert len(said(space, "predict", address, "--top", 2)) == 6
    said(space, "export", address, "--to", "arpa", "-o", space.folder / "lm.arpa")
    tokenized = "\ufeff" + "\n".join(said(space, "tokenize", address))
    assert tokenized == "\ufeffthe cat sees a <unk> .\n\na dog likes the car !"
    scored = json.loads(said(space, "score", space.folder / "lm.arpa", "--json", text=tokenized)[0])
    assert scored["perplexity"] == perplexity(expected_log_probs())


def test_the_wrong_command_or_a_damaged_model_is_refused(built, tmp_path):
    space, result = built
    folder = shutil.copytree(result["model"]["path"], tmp_path / "model")
    assert "Its commands are: score" in space.command("translate", folder).err
    weights = Path(folder, "weights.safetensors")
    weights.write_bytes(weights.read_bytes()[:-4])
    outcome = space.command("score", folder, stdin=b"a\n")
    assert (outcome.status, "is damaged: weights" in outcome.err) == (2, True)


def test_a_repetitive_corpus_gets_fallback_discounts_and_a_warning(space):
    lm_job(space).write("a.txt", "a b c\n" * 50)
    outcome = space.command("run", space.job_file, "--json")
    assert "cannot be estimated for order 1, 2, 3" in outcome.err
    [following] = seqmill.load_model(json.loads(outcome.out)["model"]["path"]).predict(["a b"])
    assert (following[0].token, following[0].probability > 0.97) == ("c", True)


def test_a_character_model_is_the_textbooks(space):
    lm_job(space, tokenizer={"kind": "char"}, ngram={"order": 6})
    result = space.run(until=None)
    assert result["metrics"]["test.perplexity"] == perplexity(expected_log_probs("char", order=6))
    assert seqmill.load_model(result["model"]["path"]).generate("The ca").startswith("the ca")
    assert said(space, "tokenize", result["model"]["path"], text="A cat") == ["a <space> c a t"]


def test_a_subword_model_spells_any_word_and_generates_finished_text(space):
    result = lm_job(space, tokenizer={"size": 330}).run(until=None)
    assert result["metrics"]["test.oov_rate"] == 0
    model = seqmill.load_model(result["model"]["path"])
    text = model.generate("Ωmega the", seed=3)
    assert (text.startswith("ωmega the"), text == oracle.clean(text), "▁" in text) == (
        True,
        True,
        False,
    )


def test_one_word_is_corpus_enough(space):
    space.write("a.txt", "a\n")
    result = space.job("a.txt", task="lm", languages=["en"], ngram={"order": 6}).run(until=None)
    assert result["training"]["ngrams"] == [4, 2, 1, 0, 0, 0]
    assert seqmill.load_model(result["model"]["path"]).generate() == "a"
