"""Jobs that start from another model's weights or tokenizer."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from seqmill.workflows.demo import generate_corpus
from workspace import TINY_MODEL, computed


def tokens(space, *overrides):
    return [entry["token"] for entry in space.show("vocab", *overrides)][4:]


@pytest.mark.slow
def test_the_parents_vocabulary_is_used_although_a_new_one_has_the_same_size(space, without_ray):
    space.write("first.tsv", "a a b\ta a b\n")
    space.write("second.tsv", "b b a\tb b a\n")
    space.job("first.tsv", **TINY_MODEL | {"tokenizer": {"kind": "word"}})
    parent = space.run(until=None)["model"]["path"]
    second = 'data.train=[{path="second.tsv"}]'
    assert tokens(space, second) == ["b", "a"]
    assert tokens(space, second, f"tokenizer.from={parent}") == ["a", "b"]
    assert tokens(space, second, "model.from=models:/test/1") == ["a", "b"]


def test_fine_tuning_starts_from_the_parent_and_records_it(trained, space):
    origin, first = trained
    parent = shutil.copytree(first["model"]["path"], space.folder / "parent")
    space.write("new.tsv", generate_corpus(300))
    space.write("valid.tsv", "".join(f"{a}\t{b}\n" for a, b in origin.texts("--split", "valid")))
    space.job(
        "new.tsv",
        data={"valid": [{"path": "valid.tsv"}]},
        tokenizer={},
        model={"from": "parent"},
        train={"steps": 2, "learning_rate": 1e-6},
    )
    result = space.run(until=None)
    child = Path(result["model"]["path"])

    before, after = (load_file(each / "weights.safetensors") for each in (parent, child))
    torch.testing.assert_close(after, before, atol=1e-5, rtol=0)
    assert not torch.equal(after["tokens.table"], before["tokens.table"])
    client = space.mlflow()
    curve = client.get_metric_history(result["run_id"], "valid.checkpoint.perplexity")
    at_first = {metric.step: metric.value for metric in curve}[0]
    assert at_first == pytest.approx(first["metrics"]["valid.perplexity"], rel=1e-4)

    digest = hashlib.sha256((parent / "weights.safetensors").read_bytes()).hexdigest()
    assert client.get_run(result["run_id"]).data.tags["parent.weights_sha256"] == digest
    assert client.get_model_version("test", "1").tags["parent.weights_sha256"] == digest
    recorded = json.loads((child / "provenance.json").read_text())["recipe"]["parent"]
    assert recorded["recipe"] == json.loads((parent / "provenance.json").read_text())["recipe"]

    worse = space.command("run", space.job_file, "train.learning_rate=0.5", "--until", "train")
    assert "No checkpoint is as good as the parent" in worse.err

    parent.rename(space.folder / "moved")
    assert set(computed(space.run("model.from=moved", until=None)).values()) == {0}


def test_a_job_that_contradicts_or_lacks_its_parent_is_refused(trained, space):
    parent = shutil.copytree(trained[1]["model"]["path"], space.folder / "parent")
    space.write("a.tsv", "a\tb\n")
    space.job("a.tsv", tokenizer={}, model={"from": "parent"})
    assert "model.dim is 64, but in the model that" in space.refusal("model.dim=64")
    assert space.plan("model.ff=192")["stages"]
    assert "tokenizer.kind" in space.refusal("tokenizer.kind=char")
    assert "no registry" in space.refusal("model.from=models:/nobody/1")
    weights = bytearray((parent / "weights.safetensors").read_bytes())
    weights[-1] ^= 1
    (parent / "weights.safetensors").write_bytes(weights)
    assert "is damaged: weights" in space.refusal()


def test_with_a_models_tokenizer_an_appended_corpus_is_all_that_is_encoded_and_counted(trained):
    space, result = trained
    space.run()
    space.write("more.tsv", "A new line.\tUne nouvelle ligne.\n")
    more = 'data.train=[{path="corpus.tsv"}, {path="more.tsv"}]'
    stages = space.run(more, f"tokenizer.from={result['model']['path']}", "name=more")["stages"]
    assert (stages["encode"]["computed"], stages["encode"]["reused"]) == (1, 3)
    assert (stages["vocab"]["computed"], stages["ngram"]["reused"]) == (0, 3)
