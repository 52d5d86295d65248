"""A store with scores, small files, directions, LoRA and borrowed vocabularies opens whole."""

import json
import re
import shutil
from pathlib import Path

import mlflow
import pytest
import torch
import transformers
from safetensors.numpy import load_file

import seqmill
import stored
import stored_jobs
from seqcore.inference.model_folder import WEIGHTS_FILE, read_settings
from seqmill.sources.raw_chunks import read_raw_chunks
from seqmill.sources.scanning.bundles import recall_bundle
from seqmill.store import open_store
from seqmill.store.journal import read_journals
from stored_jobs import JOBS, LINES
from three_languages import sentences, table
from workspace import computed


@pytest.fixture(params=sorted(stored_jobs.ARCHIVES.glob("*")), ids=lambda path: path.name)
def old(request, tmp_path):
    space = stored.unpack(request.param, tmp_path)
    space.expected = json.loads((tmp_path / "expected.json").read_bytes())
    return space


def test_models_and_exports_give_their_recorded_output(old):
    assert old.expected["models"].keys() == {*JOBS, "lora-ctranslate2", "lora-transformers"}
    for name, (texts, numbers) in old.expected["models"].items():
        found = stored_jobs.outputs(old.folder / "models" / name)
        assert found == (texts, pytest.approx(numbers, abs=1e-3)), name


def test_a_borrowed_vocabulary_is_its_lenders_and_a_grown_one_adds_to_it(old):
    models = old.folder / "models"
    lent, borrowed, grown = (
        {each["token"]: each["id"] for each in old.expected["jobs"][name]["views"]["vocab"]}
        for name in ("scored", "borrowed", "grown")
    )
    assert borrowed == lent
    assert lent.items() < grown.items()
    assert {"Ω", "ж"} <= grown.keys() - lent.keys()
    borrows = {name for name in JOBS if read_settings(models / name).borrows_vocabulary}
    assert borrows == {"borrowed", "grown"}


def test_plain_transformers_opens_the_export_with_its_adapters_merged(old):
    tuned, parent = (
        transformers.AutoModelForSeq2SeqLM.from_pretrained(old.folder / name).state_dict()
        for name in ("models/lora-transformers", "marian")
    )
    layer = "model.encoder.layers.0"
    assert torch.equal(tuned[f"{layer}.fc1.bias"], parent[f"{layer}.fc1.bias"])
    change = tuned[f"{layer}.fc1.weight"] - parent[f"{layer}.fc1.weight"]
    assert torch.linalg.matrix_rank(change, atol=1e-4) == 2


def test_the_store_gives_its_jobs_rows_scores_and_results_without_training_again(old, without_ray):
    for name, expected in old.expected["jobs"].items():
        job = old.folder / f"{name}.toml"
        views = stored_jobs.views(job, old.store)
        # Each processor rounds a translator's scores in its own way.
        for found, row in zip(
            views.pop("scores", ()), expected["views"].pop("scores", ()), strict=True
        ):
            assert found == row | {"scores": pytest.approx(row["scores"], abs=1e-3)}
        assert views == expected["views"], name
        result = seqmill.run(job, store=old.store).to_json()
        assert computed(result)["train"] == 0, name
        assert result["rows"] == expected["rows"], name
        assert result["metrics"] == pytest.approx(expected["metrics"], rel=1e-4), name


def test_a_checkpoint_of_adapters_alone_gives_the_whole_model(old, without_ray):
    checkpoints = map(load_file, old.store.glob(f"checkpoints/*/*/{WEIGHTS_FILE}"))
    [adapters] = (each for each in checkpoints if any("lora_" in name for name in each))
    assert sum(each.size for each in adapters.values()) == 4448
    shutil.rmtree(old.store / "train")
    outcome = old.command("run", old.folder / "lora.toml", "--json")
    assert "from the checkpoint of step 40" in outcome.err
    found = stored_jobs.outputs(json.loads(outcome.out)["model"]["path"])
    texts, numbers = old.expected["models"]["lora"]
    assert found == (texts, pytest.approx(numbers, abs=1e-3))


def test_a_bundle_holds_each_of_its_small_files(old):
    store = open_store(old.store)
    notes = (each for each in old.store.glob("scans/*.json") if b'"bundle"' in each.read_bytes())
    scans = recall_bundle(next(notes).stem, store)
    found = read_raw_chunks([chunk for scan in scans for chunk in scan.raw_chunks(store)])
    assert found == [each.read_bytes() for each in sorted(old.folder.glob("parts/*"))]


def test_a_model_records_its_own_training_rows_and_its_parents(old, without_ray):
    shutil.rmtree(old.store)  # So that only the model's folder can tell.
    sets = [{"name": "own", "path": "new.tsv"}, {"name": "parents", "path": "parts/*.tsv"}]
    old.write("other.tsv", table(sentences(20, 400), ["en", "fr"]))
    old.job("other.tsv", data={"test": sets}, model={"from": "models/grown"}, tokenizer={})
    overlap = old.run(until="filter")["overlap"]
    parents = [row["file"] for row in old.expected["jobs"]["scored"]["views"]["rows"]]
    assert overlap["own"]["overlap_kept"] == old.expected["jobs"]["grown"]["rows"]["kept"] == 32
    assert overlap["parents"]["overlap_kept"] == len(parents) - parents.count("text.fr") > 40


def test_gc_reads_the_journals_and_keeps_what_they_name(old):
    assert seqmill.gc(store=old.store).jobs == sorted(JOBS)
    store = open_store(old.store)
    named = {name for each in read_journals(store) for name in each.uses}
    assert {name.partition("/")[0] for name in named} >= {"raw", "translate", "score", "inputs"}
    assert [name for name in named if not list(old.store.glob(f"{name}*"))] == []


def test_registered_versions_serve_report_compare_and_name_their_parents(old):
    client = old.mlflow()
    experiment = client.create_experiment("stored", (old.folder / "artifacts").as_uri())
    for name in JOBS:
        run = client.create_run(experiment, tags={"seqmill.report": "evaluate"}).info.run_id
        client.log_artifacts(run, old.folder / "logged" / name)
        client.create_registered_model(name)
        client.create_model_version(name, (old.folder / "registered" / name).as_uri(), run)

    for name, expected in old.expected["jobs"].items():
        served = mlflow.pyfunc.load_model(str(old.folder / "registered" / name))
        model = seqmill.load_model(old.folder / "models" / name)
        assert served.predict(LINES[:1]) == model.translate(LINES[:1]), name
        seqmill.report(f"models:/{name}/1", page := old.folder / f"{name}.html", store=old.store)
        assert f"{expected['metrics']['valid.chrf']:.2f}" in page.read_text(), name

    lora, scored = (seqmill.lineage(f"models:/{x}/1", store=old.store) for x in ("lora", "scored"))
    assert (lora["settings"]["model.lora"], lora["parents"]["parent.licence"]) == (
        2,
        "cc-by-nc-4.0",
    )
    assert Path(scored["parents"]["scores.teacher.model"]).name == "directions"
    files = [Path(each["file"]).name for source in scored["sources"] for each in source["files"]]
    assert files == ["0.tsv", "1.tsv", "2.tsv", "3.tsv", "text.fr"]
    job = seqmill.load_job(old.write("again.toml", scored["job"]))
    assert (job.scores["fit"].keep, len(job.data.train[0].checksums)) == (0.9, 4)

    change = seqmill.compare("models:/scored/1", "models:/borrowed/1", store=old.store)
    before, after = (
        old.expected["jobs"][x]["metrics"]["valid.chrf"] for x in ("scored", "borrowed")
    )
    assert change["metrics"]["valid.chrf"]["change"] == pytest.approx(after - before)


def test_the_archive_names_no_folder_but_its_own(old):
    files = (each for each in old.folder.rglob("*") if each.is_file())
    pattern = rb"/(?:home|mnt|opt|root|tmp|usr|var)/[\w.-]+"
    assert {x for each in files for x in re.findall(pattern, each.read_bytes())} == {
        b"/mnt/example"
    }
