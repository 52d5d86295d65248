"""One small job, run from raw text to a registered model."""

import hashlib
import json
import math
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import sacrebleu
import torch

import ngram_oracle
import oracle
import seqmill
from seqcore.base.checksums import write_checksums
from seqcore.text.cleaning import CleanConfig, clean
from seqcore.text.columns import text_array
from workspace import TINY_MODEL, computed, numbered_pairs

NEWS = "news (2024) é"
LINES = "A dog sees the CAT.\n\n   \nMy\rsister\u2028likes\x85her!\n"


def translate(space, model, *flags, text=LINES):
    outcome = space.command("translate", model, *flags, stdin=text.encode())
    assert outcome.status == 0, outcome.err
    return outcome.out.split("\n")[:-1]


def test_the_model_has_learnt_and_its_scores_are_sacrebleus_on_raw_references(trained):
    space, result = trained
    assert result["metrics"]["valid.bleu"] > 30
    outputs = translate(space, result["model"]["path"], text=(space.folder / "news.en").read_text())
    references = [(space.folder / "news.fr").read_text().split("\n")[:-1]]
    expected = {
        f"{NEWS}.bleu": sacrebleu.BLEU(lowercase=True).corpus_score(outputs, references).score,
        f"{NEWS}.chrf": sacrebleu.CHRF(lowercase=True).corpus_score(outputs, references).score,
    }
    assert {key: result["metrics"][key] for key in expected} == pytest.approx(expected)
    assert "case:lc" in result["signatures"][f"{NEWS}.bleu"]


def test_perplexity_is_unsmoothed_and_counts_each_valid_row_once_on_two_workers(trained):
    space, result = trained
    translator = seqmill.load_model(result["model"]["path"])
    log_probs = []
    for pair in space.texts("--split", "valid"):
        words = clean(text_array(pair), translator.settings.clean)
        source, target = translator.processor.tokenizers[1].encode(words).to_lists()
        state = translator.model.start(torch.tensor([[*source, 2]]))
        for token, following in zip([1, *target], [*target, 2], strict=True):
            predicted, state = translator.model.advance(state, torch.tensor([token]))
            log_probs.append(predicted[0, following].item())
    expected = math.exp(-sum(log_probs) / len(log_probs))
    assert result["metrics"]["valid.perplexity"] == pytest.approx(expected, rel=1e-4)
    client = space.mlflow()
    best_step = int(client.get_run(result["run_id"]).data.tags["training.best_step"])
    curve = client.get_metric_history(result["run_id"], "valid.checkpoint.perplexity")
    assert {m.step: m.value for m in curve}[best_step] == pytest.approx(expected, rel=1e-4)


def test_one_run_holds_the_job_the_digests_the_curves_and_the_samples(trained):
    space, result = trained
    client = space.mlflow()
    run = client.get_run(result["run_id"])
    assert (run.info.status, run.data.params["train.steps"]) == ("FINISHED", "240")
    for key, every in (
        ("train.loss", 10),
        ("train.tokens_per_second", 10),
        ("valid.checkpoint.bleu", 80),
    ):
        steps = [metric.step for metric in client.get_metric_history(run.info.run_id, key)]
        assert sorted(steps) == list(range(every, 241, every))
    assert run.data.metrics["valid.bleu"] == result["metrics"]["valid.bleu"]
    assert run.data.metrics["rows.kept"] == result["rows"]["kept"]
    assert result["metrics"][f"{NEWS}.chrf"] in run.data.metrics.values()

    digests = {
        name: hashlib.sha256((space.folder / name).read_bytes()).hexdigest()
        for name in ("corpus.tsv", "news.en", "news.fr")
    }
    datasets = [each.dataset for each in run.inputs.dataset_inputs]
    assert {each.name: json.loads(each.profile)["sha256"] for each in datasets} == digests
    provenance = (Path(result["model"]["path"]) / "provenance.json").read_text()
    assert all(digest in provenance for digest in digests.values())

    artifacts = Path(run.info.artifact_uri.removeprefix("file://"))
    assert artifacts.is_relative_to(space.store)
    assert tomllib.loads((artifacts / "job.toml").read_text())["data"]["holdout"] == 41
    samples = json.loads((artifacts / "translations/valid/samples.json").read_text())
    assert samples["columns"] == ["source", "reference", "output"]
    assert tuple(samples["data"][0][:2]) == space.texts("--split", "valid")[0]


def test_a_second_run_computes_nothing_starts_no_ray_and_registers_nothing(trained):
    space, first = trained
    # Starting or joining Ray would fail with this module in its place.
    space.write("blocked/ray.py", "raise SystemExit('Ray was imported')")
    blocked = {"PYTHONPATH": str(space.folder / "blocked")}
    out, err = space.start(
        "run", "job.toml", "train.workers=1", "--json", environment=blocked
    ).communicate()
    assert err == ""
    second = json.loads(out)
    assert set(computed(second).values()) == {0}
    assert [second[key] for key in ("run_id", "metrics", "model")] == [
        first[key] for key in ("run_id", "metrics", "model")
    ]
    assert not (space.folder / "mlflow.db").exists()


def test_translate_gives_one_line_for_each_line_from_a_folder_a_version_or_an_alias(trained):
    space, result = trained
    outputs = translate(space, result["model"]["path"])
    assert [bool(line) for line in outputs] == [True, False, False, True]
    assert outputs == [oracle.clean(line, lowercase=True) for line in outputs]
    space.mlflow().set_registered_model_alias("test", "best", "1")
    assert translate(space, "models:/test/1", "--batch-size", 1) == outputs
    assert (
        translate(space, "models:/test@best", text="\ufeff" + LINES.replace("\n", "\r\n"))
        == outputs
    )
    assert translate(space, "models:/test/1", text="") == []


def test_n_best_rows_are_numbered_ranked_and_follow_the_length_penalty(trained):
    space, result = trained
    model = result["model"]["path"]
    rows = [row.split("\t") for row in translate(space, model, "--n-best", 3, "--beam", 4)]
    assert [number for number, _, _ in rows] == list("11123444")
    assert rows[0][2] == translate(space, model, "--beam", 4)[0]
    scores = [float(score) for _, score, _ in rows[:3]]
    assert scores == sorted(scores, reverse=True)
    [total] = translate(space, model, "--n-best", 1, "--length-penalty", 0, text="A dog sees.\n")
    _, score, text = total.split("\t")
    [sums] = seqmill.load_model(model).likelihoods(["A dog sees."], [text])
    assert float(score) == pytest.approx(sums["log_prob"], abs=1e-3)
    assert space.command("translate", model, "--n-best", 3, "--beam", 2, stdin=b"a").status == 2


def test_a_line_past_the_models_length_is_translated_in_parts(trained, tmp_path):
    space, result = trained
    folder = shutil.copytree(result["model"]["path"], tmp_path / "model")
    settings = json.loads((folder / "model.json").read_text())
    translator = seqmill.load_model(folder)
    source = translator.processor.tokenizers[0]
    first_part = source.encode(clean(text_array(["the cat sees"]), CleanConfig()))
    (folder / "model.json").write_text(
        json.dumps(settings | {"max_length": len(first_part.values)})
    )
    write_checksums(folder)
    first, second, joined = translate(
        space, folder, text="the cat sees\nthe dog\nthe cat sees the dog\n"
    )
    assert joined.replace(" ", "") == (first + second).replace(" ", "")


def test_translate_names_what_is_wrong(trained, tmp_path):
    space, result = trained
    cut, newer = (shutil.copytree(result["model"]["path"], tmp_path / name) for name in "ab")
    (cut / "weights.safetensors").write_bytes((cut / "weights.safetensors").read_bytes()[:-9])
    (newer / "model.json").write_text('{"format": 99}')
    for model, stdin, expected in [
        (tmp_path, b"", "not a model folder"),
        (cut, b"", "is damaged: weights.safetensors"),
        (newer, b"", "format version 99"),
        ("models:/test/99", b"", "not in the registry. The latest version is 1"),
        ("models:/test@nobody", b"", "not in the registry"),
        ("models:/test", b"", "models:/NAME/VERSION"),
        (result["model"]["path"], b"ok\ncaf\xe9\n", "stdin:2"),
    ]:
        outcome = space.command("translate", model, stdin=stdin)
        assert outcome.status == 2
        assert expected in outcome.err


def test_a_registered_version_outlives_the_store_and_equals_the_command(
    trained, space, monkeypatch
):
    origin, first = trained
    shutil.copytree(origin.folder, space.folder, dirs_exist_ok=True)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{space.folder}/tracker/runs.db")
    long_list = "data.test=[" + ",".join(['{path=["news.en", "news.fr"]}'] * 130) + "]"
    result = space.run("decode.beam=3", long_list, until=None)
    assert (computed(result)["train"], result["model"]["version"]) == (0, 1)
    assert result["run_id"] != first["run_id"]
    expected = translate(space, result["model"]["path"])
    shutil.rmtree(space.store)
    script = f"""
import json, mlflow, pandas
model, lines = mlflow.pyfunc.load_model("models:/test/1"), {LINES.split(chr(10))[:-1]!r}
curve = mlflow.MlflowClient().get_metric_history({result["run_id"]!r}, "train.loss")
table = pandas.DataFrame({{"text": lines}})
print(json.dumps([model.predict(lines), model.predict(table), len(curve)]))
"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert printed.returncode == 0, printed.stderr
    assert json.loads(printed.stdout) == [expected, expected, 24]


@pytest.mark.slow
def test_a_heavier_corpus_wins_where_two_disagree_and_the_options_reach_the_run(space, without_ray):
    space.write("one.tsv", "".join(f"go {i}\tva\n" for i in range(100)))
    space.write("two.tsv", "".join(f"go {i}\tallez tous vite dehors !\n" for i in range(100)))
    space.write("valid.tsv", "go 7\tAllez tous vite dehors!\n")
    train = {"steps": 60, "checkpoint_every": 10, "average": 2, "optimizer": "muon"}
    space.job(
        {"path": "one.tsv", "weight": 0.1},
        {"path": "two.tsv", "weight": 0.9},
        data={"valid": [{"path": "valid.tsv"}]},
        clean={"lowercase": True},
        filter={"drop_overlap": False},
        evaluate={"tokenized_bleu": True},
        **TINY_MODEL | {"tokenizer": {"kind": "word"}, "train": train},
    )
    result = space.run(until=None)
    assert result["metrics"]["valid.tokenized_bleu"] == pytest.approx(100)
    assert space.mlflow().get_run(result["run_id"]).data.metrics["valid.overlap_kept"] == 1
    model = seqmill.load_model(result["model"]["path"]).model
    ids = {entry["token"]: entry["id"] for entry in space.show("vocab")}
    state = model.start(torch.tensor([[ids["go"], ids["7"], 2]]))
    [first] = model.advance(state, torch.tensor([1]))[0].exp()
    assert first[ids["allez"]] > 4 * first[ids["va"]]
    assert "valid.average.bleu" in space.mlflow().get_run(result["run_id"]).data.metrics


def test_a_job_with_no_valid_or_test_set_still_gives_a_model(space, without_ray):
    space.write("a.tsv", numbered_pairs(3) + "a b c d\te f g h\n")
    space.job("a.tsv", **TINY_MODEL | {"tokenizer": {"kind": "word", "shared": False}})
    result = space.run("train.max_length=3", until=None)
    assert (result["metrics"], result["training"]["rows_too_long"]) == ({}, 1)
    assert len(translate(space, result["model"]["path"], text="word1 number 1\n")[0]) > 0


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("train.workers=3", "train.workers is 3, but each needs 1 CPU and Ray has room for 2"),
        ("train.device=cuda", "no GPU"),
    ],
)
def test_more_workers_or_gpus_than_exist_are_refused_before_any_work(space, override, expected):
    space.write("a.tsv", numbered_pairs(3))
    assert expected in space.job("a.tsv").refusal(override, until=None)
    assert not list(space.store.rglob("manifest.json"))


def test_a_translation_job_logs_a_baseline_and_what_its_corpus_is_like(trained):
    space, result = trained
    rows = space.show("rows")
    targets = [row["tokens"][1] for row in rows]
    model = ngram_oracle.Model(targets, {2, *(e["token"] for e in space.show("vocab")[3:])}, 3)
    tests = [[1, *row["tokens"][1], 2] for row in space.show("rows", "--split", "valid")]
    logs = [math.log(model.probability(r[:i], r[i])) for r in tests for i in range(1, len(r))]
    expected = math.exp(-sum(logs) / len(logs))
    assert result["metrics"]["valid.ngram_perplexity"] == pytest.approx(expected, rel=1e-5)

    for side, name in enumerate(("source", "target")):
        known = {word for row in rows for word in oracle.tokens(row["text"][side], "word")}
        words = [
            w for row in space.texts("--split", NEWS) for w in oracle.tokens(row[side], "word")
        ]
        unknown = sum(word not in known for word in words) / len(words)
        assert 0 < result["metrics"][f"{NEWS}.{name}_oov_rate"] == pytest.approx(unknown)

    run = space.mlflow().get_run(result["run_id"])
    assert run.data.metrics["valid.ngram_perplexity"] == pytest.approx(expected, rel=1e-5)
    folder = Path(run.info.artifact_uri.removeprefix("file://"), "corpus")
    page = folder.with_name("report.html").read_text()
    assert f"from {len(rows):,} of the {len(rows):,} training rows" in page
    assert "ngram" not in result["stages"]
    assert (folder / "zipf.png").read_bytes().startswith(b"\x89PNG")
    table = json.loads((folder / "top-ngrams.json").read_text())["data"]
    top = next(row[2:] for row in table if row[:2] == ["fr", 3])
    counts = oracle.ngrams(targets, 3)
    assert counts[tuple(top[0].split())] == top[1] == max(counts.values())
