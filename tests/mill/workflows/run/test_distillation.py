"""A student of a teacher, sampled back-translation, and a metric of the user's own."""

import json

import pyarrow.parquet as pq
import pytest

import seqmill
from seqmill.workflows.demo import generate_corpus
from workspace import TINY_MODEL, Workspace, computed

METRICS = """
def shared_words(sources, outputs, references):
    return [len(set(a.split()) & set(b.split())) for a, b in zip(outputs, references)]

def fewest_words(sources, outputs, references):
    return [-len(set(each.split())) for each in outputs]

def faulty(sources, outputs, references):
    return [float("nan") if each == "Third row." else 0 for each in sources]
"""


@pytest.fixture
def space(tmp_path, without_ray):
    space = Workspace(tmp_path)
    rows = [each for each in generate_corpus(900).split("\n")[1:] if each.count("\t") == 1]
    space.write("corpus.tsv", "\n".join(rows[60:]))
    space.write("text.en", "".join(each.partition("\t")[0] + "\n" for each in rows[60:260]))
    space.write("valid.tsv", "\n".join(rows[:60]))
    space.write("mine.py", METRICS)
    return space


def write_job(space, source="corpus.tsv", steps=60, **settings):
    train = {"steps": steps, "batch_tokens": 512, "checkpoint_every": 20}
    settings = TINY_MODEL | {"train": train} | settings
    return space.job(source, data={"valid": [{"path": "valid.tsv"}]}, **settings)


def gate_of(space, *overrides):
    outcome = space.command("run", space.job_file, *overrides, "--json")
    assert outcome.out, outcome.err
    return json.loads(outcome.out)["gate"]


def test_a_student_passes_within_the_margin_and_exports(space):
    teacher = write_job(space, steps=200, name="teacher").run(until=None)
    uri, bleu = teacher["model"]["uri"], teacher["metrics"]["valid.bleu"]
    source = {"path": "text.en", "translate": {"model": uri, "beam": 1}}
    shape = {"layers": 2, "decoder_layers": 1, "dim": 32, "heads": 2}
    write_job(space, source, steps=10, model=shape, gate={"against": uri})
    strict = gate_of(space)
    loss = bleu - strict["against_metrics"]["valid.bleu"]["after"]
    assert (strict["promoted"], loss > 1) == (False, True)
    assert "past gate.margin" in gate_of(space, f"gate.margin={loss - 0.1}")["reason"]
    assert gate_of(space, f"gate.margin={loss + 0.1}")["promoted"]
    weaker = gate_of(space, "gate.margin=100", "train.steps=1")
    assert not weaker["promoted"]  # It is near enough to the teacher, but loses to the champion.
    assert weaker["against_metrics"]["valid.bleu"]["before"] == pytest.approx(bleu)
    assert weaker["metrics"]["valid.bleu"]["before"] == pytest.approx(bleu - loss)
    space.write("new.en", "".join(f"The cat sees {'a ' * x}dog{'s' * x}.\n" for x in range(40)))
    new = "data.train[0].path=new.en", "data.holdout=2", "filter.enabled=false"
    held_out = gate_of(space, "gate.margin=100", "name=other", *new)
    assert list(held_out["against_metrics"]) == ["valid.bleu"]  # The teacher wrote the test set.
    tuned = "name=tuned", f"model={{from='{uri}'}}", "train.learning_rate=1e-9", "gate.margin=100"
    assert "no better" in gate_of(space, *tuned)["reason"]
    export = space.folder / "fast"
    options = {"to": "ctranslate2", "precision": "int8", "store": space.store}
    seqmill.export_model("models:/test@champion", export, **options)
    assert len(seqmill.load_model(export).translate(["The cat sees a dog."])) == 1

    def written(*keys):
        translate = ", ".join([f"model='{uri}'", *keys])
        return space.texts(f"data.train[0].translate={{{translate}}}", "filter.enabled=false")

    greedy, sampled = written("beam=1"), written("sample=true")
    assert written("sample=true", "top_k=1") == greedy != sampled
    assert written("sample=true", "seed=2") != sampled
    assert written("sample=true", "top_k=0") != sampled
    space.command("gc")
    assert written("sample=true") == sampled


def test_a_metric_of_ones_own_works_as_bleu_does(space):
    metrics = {"shared": "mine:shared_words", "few": "mine:fewest_words"}
    plain = write_job(space).run(until=None)
    write_job(space, evaluate={"metrics": metrics}, gate={"metric": "shared"})
    assert not any(
        x["step"] == "evaluate.translate"
        for x in space.plan(until=None)["stages"]["evaluate"]["units"]
    )
    first = space.run(until=None)
    assert computed(first)["train"] == 0
    assert first["metrics"]["valid.bleu"] == plain["metrics"]["valid.bleu"]
    folder = space.mlflow().download_artifacts(first["run_id"], "", str(space.folder))
    rows = pq.read_table(f"{folder}/sets/valid/rows.parquet").to_pylist()
    counts = [len(set(x["output"].split()) & set(x["reference"].split())) for x in rows]
    assert first["metrics"]["valid.shared"] == pytest.approx(sum(counts) / len(counts))
    record = json.loads((space.folder / "report.json").read_text())
    low, high = record["sets"]["valid"]["intervals"]["shared"]
    assert low < first["metrics"]["valid.shared"] < high
    assert f"{low:.4f} to {high:.4f}" in (space.folder / "report.html").read_text()

    outcome = space.command("run", space.job_file, "train.best_by=few", "train.steps=10")
    assert (outcome.status, "shared on valid goes from" in outcome.out) == (3, True)
    by_few = space.run("train.best_by=few", until="evaluate")
    curve = space.mlflow().get_metric_history(by_few["run_id"], "valid.checkpoint.few")
    best = max(curve, key=lambda point: point.value).step
    assert by_few["training"]["best_step"] == best != first["training"]["best_step"]

    comparison = seqmill.compare("models:/test/2", "models:/test/3", store=space.store)
    assert comparison["metrics"]["valid.shared"]["p_value"] < 0.05
    assert "shared" in space.command("compare", "models:/test/2", "models:/test/3").out
    space.write("mine.py", METRICS.replace("return [len(", "return [2 * len("))
    doubled = space.run(until="evaluate")
    comparison = seqmill.compare(first["run_id"], doubled["run_id"], store=space.store)
    assert comparison["metrics"]["valid.shared"]["p_value"] is None

    space.write("test.tsv", "en\tfr\nFirst row.\tUn.\n\nThird row.\tTrois.\n")
    faulty = "evaluate.metrics.few=mine:faulty", "data.test=[{path='test.tsv'}]"
    assert "test.tsv:4: the metric few (mine:faulty) returned NaN" in space.refusal(
        *faulty, until=None
    )
    in_training = faulty[0], "data.valid=[{path='test.tsv'}]", "train.best_by=few"
    assert "test.tsv:4: the metric few" in space.refusal(*in_training, until=None)
    assert "seqmill uses itself" in space.refusal("evaluate.metrics.bleu=mine:faulty")
    assert '"shared"' in space.refusal("train.best_by=sharde")


def test_evaluate_takes_a_metric_of_ones_own(space, monkeypatch):
    monkeypatch.chdir(space.folder)
    space.write("hyp", "a b c\nd\n")
    space.write("ref", "a b\nd e\n")
    flags = ["--hyp", "hyp", "--ref", "ref", "--language", "en", "--metric", "s=mine:shared_words"]
    assert "needs --source" in space.command("evaluate", *flags).err
    assert "1.5000" in space.command("evaluate", *flags, "--source", "hyp").out
