"""A store whose jobs use what 0.1.0 lacked, with their registered files and their exports.

`PYTHONPATH=. python tests/support/stored_jobs.py NAME FOLDER` adds an archive. Add one whenever a
release stores something new, and never make an old one again. The stored files name FOLDER, so give
a new one that says nothing about your machine.
"""

import json
import shutil
import sys
import tarfile
from contextlib import chdir
from pathlib import Path

import seqmill
from in_process import tasks_in_process, training_in_process
from published import write_published
from seqmill.tracking.registry import download_version
from three_languages import FOUR_WAYS, LANGUAGES, sentences, table
from workspace import Workspace

ARCHIVES = Path(__file__).resolve().parents[1] / "release/stored/jobs"
LINES = ["the dog sees a house in the garden", "my brother buys the key every morning"]

_TRAIN = {"steps": 40, "batch_tokens": 200, "learning_rate": 0.02, "precision": "fp32"}
_OWN = {"model": {"layers": 1, "dim": 8, "heads": 1}, "train": _TRAIN}
_SCORES = {
    "fit": {"kind": "alignment", "keep": 0.9},
    "length": {"kind": "function", "function": "stored_scorer:length"},
    "teacher": {"kind": "translator", "model": "models/directions"},
}
_BACK = {"path": "text.fr", "translate": {"model": "models/directions", "language": "fr"}}
# By name: the sources and the other settings. A job may use the models of those above it.
JOBS = {
    "directions": (["three.tsv"], _OWN | {"languages": LANGUAGES, "directions": FOUR_WAYS}),
    "scored": (["parts/*.tsv", _BACK], _OWN | {"scores": _SCORES}),
    "borrowed": (["parts/*.tsv"], _OWN | {"tokenizer": {"from": "models/scored"}}),
    "grown": (
        ["new.tsv"],
        {"model": {"from": "models/scored"}, "tokenizer": {}, "train": _TRAIN},
    ),
    "lora": (
        ["new.tsv"],
        {"model": {"from": "marian", "lora": 2}, "tokenizer": {}, "train": _TRAIN},
    ),
}


def outputs(folder):
    best = seqmill.load_model(folder).n_best(LINES, 1, beam=2, max_tokens=6)
    return [each.text for [each] in best], [each.score for [each] in best]


def views(job_file, store):
    """Return what the job's units hold, with each file by its name alone."""
    names = ["rows", "dropped", "vocab", *["scores"] * (job_file.stem == "scored")]
    return {
        name: [
            record | ({"file": Path(record["file"]).name} if "file" in record else {})
            for record in seqmill.show(job_file, name, store=store)
        ]
        for name in names
    }


def _write_inputs(space):
    pair = ["en", "fr"]
    space.write("three.tsv", table(sentences(60)))
    for part in range(4):
        space.write(f"parts/{part}.tsv", table(sentences(15, 60 + 15 * part), pair))
    space.write("text.fr", "".join(f"{row['fr']}\n" for row in sentences(8, 200)))
    unseen = [{"en": f"{x['en']} Ω", "fr": f"{x['fr']} ж"} for x in sentences(40, 300)]
    space.write("new.tsv", table(unseen, pair))
    scorer = "def length(sources, targets):\n    return [len(each) for each in sources]\n"
    space.write("stored_scorer.py", scorer)
    write_published("marian", space.folder / "marian")


def _run(space, name):
    sources, settings = JOBS[name]
    space.job(*sources, name=name, data={"holdout": 4}, decode={"beam": 1}, **settings)
    job = space.job_file.rename(space.folder / f"{name}.toml")
    result = seqmill.run(job, store=space.store).to_json()
    shutil.copytree(result["model"]["path"], space.folder / "models" / name)
    # MLflow's database has a schema of its own, so only the files that seqmill reads are kept.
    client, kept = space.mlflow(), space.folder / "registered" / name
    with download_version(client, version := client.get_model_version(name, "1")) as folder:
        shutil.copytree(folder, kept, ignore=shutil.ignore_patterns("wheels"))
    (logged := space.folder / "logged" / name).mkdir(parents=True)
    for artifact in ("report.json", "sets", "vocabularies"):
        client.download_artifacts(version.run_id, artifact, logged)
    return {"rows": result["rows"], "metrics": result["metrics"], "views": views(job, space.store)}


def _without_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def make(name, folder):
    (folder := Path(folder).resolve()).mkdir(parents=True)
    space, models = Workspace(folder), folder / "models"
    _write_inputs(space)
    # A unit that calls a user's function records the working folder.
    with chdir(folder), tasks_in_process(), training_in_process():
        expected = {"jobs": {each: _run(space, each) for each in JOBS}}
    for to in ("ctranslate2", "transformers"):
        seqmill.export_model(models / "lora", models / f"lora-{to}", to=to)
    expected["models"] = {each.name: outputs(each) for each in sorted(models.iterdir())}
    space.write("expected.json", json.dumps(expected))
    (space.store / "mlflow.db").unlink()
    for each in ("mlartifacts", "locks", "tmp", "../__pycache__"):
        shutil.rmtree(space.store / each, ignore_errors=True)
    ARCHIVES.mkdir(exist_ok=True)
    with tarfile.open(ARCHIVES / f"{name}.tar.xz", "x:xz") as archive:
        archive.add(folder, ".", filter=_without_owner)


if __name__ == "__main__":
    make(*sys.argv[1:])
