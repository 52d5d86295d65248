"""What each release stored opens whole, and gives what it gave."""

import json
import shutil
from dataclasses import make_dataclass, replace

import mlflow
import pytest

import coded_model
import seqmill
import stored
import stored_checkpoints
import stored_directions
import stored_published
from on_ranks import saving_in, series
from seqcore.inference.model_folder import WEIGHTS_FILE
from seqmill.reports.page import report_page
from seqmill.stages.job_code import JobCode
from seqmill.stages.recipe import make_recipe
from seqmill.stages.scan import Corpus
from seqmill.store import digest_of, open_store
from seqmill.store.journal import read_journals
from seqmill.workflows.run import prepared_data
from workspace import computed


def test_every_kind_of_model_has_a_stored_example(latest):
    assert {*stored.PAIRS, *stored.JOBS} < {each.name for each in latest.folder.glob("models/*")}


def test_models_give_their_recorded_output(old):
    for name, (texts, numbers) in old.expected["models"].items():
        found = stored.outputs(seqmill.load_model(old.folder / "models" / name))
        if name.endswith("int8"):
            # Each processor has its own way to multiply bytes, which can turn a near tie.
            same = [row for row, text in enumerate(texts) if found[0][row] == text]
            assert len(same) >= len(texts) - 1
            assert all(abs(found[1][row] - numbers[row]) < 0.1 for row in same)
        else:
            assert found == (texts, pytest.approx(numbers, abs=1e-3)), name


@pytest.mark.parametrize(
    "archive", sorted(stored_published.ARCHIVES.glob("*")), ids=lambda x: x.name
)
def test_fine_tuned_published_models_give_their_recorded_output(archive, tmp_path):
    stored.unpack(archive, tmp_path)
    for name, (texts, numbers) in json.loads((tmp_path / "expected.json").read_bytes()).items():
        found = stored.outputs(seqmill.load_model(tmp_path / name / "model"))
        assert found == (texts, pytest.approx(numbers, abs=1e-3)), name


@pytest.mark.parametrize(
    "archive", sorted(stored_directions.ARCHIVES.glob("*")), ids=lambda x: x.name
)
def test_models_with_several_directions_give_their_recorded_output(archive, tmp_path):
    stored.unpack(archive, tmp_path)
    for name, (texts, numbers) in json.loads((tmp_path / "expected.json").read_bytes()).items():
        found = stored_directions.outputs(tmp_path / name)
        assert found == (texts, pytest.approx(numbers, abs=1e-3)), name


@pytest.mark.parametrize("archive", sorted(coded_model.ARCHIVES.glob("*")), ids=lambda x: x.name)
def test_models_with_slots_and_a_glossary_give_their_recorded_output(archive, tmp_path):
    stored.unpack(archive, tmp_path)
    for name, (texts, numbers) in json.loads((tmp_path / "expected.json").read_bytes()).items():
        found = coded_model.outputs(tmp_path / name)
        assert found == (texts, pytest.approx(numbers, abs=1e-3)), name


def test_checkpoints_go_on_as_unbroken_training_did(old):
    for pair, losses in old.expected["losses"].items():
        found = stored.losses(pair, old.folder / "checkpoints" / pair)[1]
        assert found == pytest.approx(losses, rel=1e-2, abs=1e-3), pair


@pytest.mark.parametrize(
    "archive", sorted(stored_checkpoints.ARCHIVES.glob("*")), ids=lambda x: x.name
)
def test_checkpoints_in_parts_go_on_as_unbroken_training_did(archive, tmp_path):
    stored.unpack(archive, tmp_path)
    for name, losses in json.loads((tmp_path / "losses.json").read_bytes()).items():
        trainer = stored_checkpoints.trainer(name)
        trainer.restore(saving_in(tmp_path / name)["load"](stored_checkpoints.SAVED_STEP))
        trainer.run()
        assert series(trainer) == pytest.approx(losses, rel=1e-2), name


def test_a_moved_store_gives_its_jobs_results_without_training_again(old, shared_ray):
    def weights():
        return {file.read_bytes() for file in old.store.glob(f"train/*/{WEIGHTS_FILE}")}

    before = weights()
    # Transformers now runs a published BERT, so that job trains again. Its model opens as it was.
    for name in sorted(old.expected["jobs"].keys() - {"published"}):
        expected = old.expected["jobs"][name]
        job = old.folder / f"{name}.toml"
        assert stored.views(job, old.store) == expected["views"]
        result = seqmill.run(job, store=old.store).to_json()
        # A counted model is estimated again, because the steps that sum its counts have changed.
        assert computed(result)["train"] == 0 or name in ("hmm", "ngram"), name
        assert result["rows"] == expected["rows"], name
        # The model is scored again, and each processor rounds float32 sums in its own way.
        assert result["metrics"] == pytest.approx(expected["metrics"], rel=1e-5), name
    assert weights() == before != set()


def test_a_translator_that_was_trained_without_codes_says_so_and_can_train_anew(old, shared_ray):
    job = old.folder / "transformer.toml"
    outcome = old.command("run", job, "--json")
    assert "set train.code_rate = 0.15" in outcome.err
    assert not seqmill.load_model(json.loads(outcome.out)["model"]["path"]).slots
    outcome = old.command("run", job, "train.code_rate=0", "--json")
    assert "train.code_rate" not in outcome.err
    assert computed(json.loads(outcome.out))["train"] == 0
    for overrides, trainings in (({}, 0), ({"train.code_rate": 0.15}, 1)):
        planned = seqmill.plan(seqmill.load_job(job, overrides), store=old.store)
        assert computed(planned.to_json())["train"] == trainings


def test_a_job_takes_its_weights_from_a_stored_checkpoint(old, shared_ray):
    shutil.rmtree(old.store / "train")
    outcome = old.command("run", old.folder / "lstm.toml", "--json")
    assert "from the checkpoint of step 60" in outcome.err
    expected = old.expected["jobs"]["lstm"]["metrics"]
    assert json.loads(outcome.out)["metrics"] == pytest.approx(expected)


def test_gc_reads_the_journals_and_keeps_what_they_name(old):
    assert seqmill.gc(store=old.store).jobs == sorted(old.expected["jobs"])
    store = open_store(old.store)
    named = {name for each in read_journals(store) for name in each.uses}
    units = [name.split("/") for name in named if not name.startswith(("raw/", "checkpoints/"))]
    assert {group for group, _ in units} >= {"clean", "filter", "encode", "train", "register"}
    assert all(store.find(*unit) for unit in units)


def test_a_registered_version_serves_reports_and_reproduces(old):
    version = old.folder / "registered"
    translations = seqmill.load_model(old.folder / "models/transformer").translate(stored.LINES)
    assert mlflow.pyfunc.load_model(str(version)).predict(stored.LINES) == translations
    record = json.loads((version / "report.json").read_bytes())
    assert f"{record['metrics']['valid.chrf']:.2f}" in report_page(record)
    job = seqmill.load_job(version / "job.toml")
    assert (job.train.steps, job.tokenizer.size) == (60, 340)


def test_a_new_setting_leaves_a_jobs_run_and_model_as_they_are(old, shared_ray):
    def keys(job):
        with prepared_data(job, old.store, "vocab") as flow:
            recipe = make_recipe(flow.job, flow.results[Corpus], flow.models, flow.results[JobCode])
            return digest_of(recipe.parts)

    def with_new_setting(own):
        # A later release's class takes this one's place, so it equals what this one equals.
        equality = {"__eq__": lambda _, other: own == other, "__hash__": lambda _: hash(own)}
        how = {"bases": (type(own),), "namespace": equality, "frozen": True, "eq": False}
        return make_dataclass("Later", [("new", int, 0)], **how)(**vars(own))

    job = seqmill.load_job(old.folder / "transformer.toml")
    names = ("model", "tokenizer", "clean", "decode", "train", "select", "evaluate")
    grown = replace(job, **{name: with_new_setting(getattr(job, name)) for name in names})
    with_it_set = replace(grown, evaluate=replace(grown.evaluate, new=1))
    assert keys(grown) == keys(job) != keys(with_it_set)
