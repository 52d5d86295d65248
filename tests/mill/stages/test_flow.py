"""Which stages a run takes, and that a new stage needs only one file and one line."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import seqmill
from seqmill.config.stages import STAGES
from seqmill.stages.encode import stage as encode
from seqmill.stages.flow import stages_for
from workspace import Workspace, computed, numbered_pairs

DATA = ["clean", "filter", "vocab"]
MODEL = ["train", "evaluate", "register"]
ONE_LANGUAGE = {"languages": ["en"], "tokenizer": {}}

TOY_LINE = '    "toy": StageEntry("toy:STAGE"),\n'
TOY_FILE = """
import json
from dataclasses import dataclass

from seqmill.engine.runner import Step
from seqmill.engine.stage import Stage
from seqmill.stages.filter.results import Filtered


@dataclass(frozen=True)
class Toy:
    units: list


def write(folder, kept, seed):
    import ray

    memory = ray.get_runtime_context().get_assigned_resources()["memory"]
    found = {"rows": len(kept.read()[0]), "seed": seed, "memory": memory}
    (folder / "toy.json").write_text(json.dumps(found))


def run(runner, seed, filtered):
    calls = [{"kept": kept, "seed": seed} for kept in filtered.kept]
    return Toy(runner.map(Step("toy", 1, write), calls))


STAGE = Stage(
    follows=("filter",),
    settings=lambda job: job.seed,
    inputs=lambda results: (results[Filtered],),
    run=run,
    keys=("seed",),
)
"""


@pytest.mark.parametrize(
    ("settings", "until", "expected"),
    [
        ({}, None, [*DATA, "encode", *MODEL]),
        ({}, "ngram", [*DATA, "encode", "ngram"]),
        ({}, "train", [*DATA, "encode", "train"]),
        ({"model": {"kind": "none"}}, None, [*DATA, "encode", "ngram"]),
        (ONE_LANGUAGE | {"task": "lm"}, "train", [*DATA, "encode", "ngram", "train"]),
        (ONE_LANGUAGE | {"task": "lm", "model": {"kind": "lstm"}}, None, [*DATA, "encode", *MODEL]),
        (ONE_LANGUAGE | {"task": "tag"}, None, [*DATA, *MODEL]),
    ],
)
def test_a_run_takes_the_stages_that_its_model_needs(tmp_path, settings, until, expected):
    job = seqmill.load_job(Workspace(tmp_path).job("a.tsv", **settings).job_file)
    assert list(stages_for(job, until)) == expected


def test_translate_comes_first_only_if_a_source_asks_for_it(tmp_path):
    source = {"path": "a.fr", "translate": {"model": "models:/other/1"}}
    job = seqmill.load_job(Workspace(tmp_path).job("a.tsv", source).job_file)
    assert list(stages_for(job, "clean")) == ["translate", "clean"]


@pytest.mark.parametrize(
    ("until", "problem"),
    [("evaluate", 'model.kind is "none"'), ("translate", "use one of clean, score, filter")],
)
def test_an_until_that_cannot_be_reached_is_refused(tmp_path, until, problem):
    job = seqmill.load_job(Workspace(tmp_path).job("a.tsv", model={"kind": "none"}).job_file)
    with pytest.raises(seqmill.InputError, match=problem):
        stages_for(job, until)


@pytest.mark.parametrize("followed", ["filtre", "ngram"])
def test_a_stage_must_follow_stages_above_it(tmp_path, monkeypatch, followed):
    job = seqmill.load_job(Workspace(tmp_path).job("a.tsv").job_file)
    monkeypatch.setattr(encode, "STAGE", replace(encode.STAGE, follows=(followed,)))
    with pytest.raises(ValueError, match=f"encode follows .'{followed}'"):
        stages_for(job)


def test_a_new_stage_is_one_file_and_one_line(tmp_path):
    assert "toy" not in STAGES
    package = shutil.copytree(Path(seqmill.__file__).parent, tmp_path / "code/seqmill")
    (package / "stages/toy.py").write_text(TOY_FILE)
    table = package / "config/stages.py"
    table.write_text(table.read_text().replace('    "vocab": ', f'{TOY_LINE}    "vocab": '))
    path = os.pathsep.join([str(package.parent), os.environ.get("PYTHONPATH", "")])
    space = Workspace(tmp_path).job(
        "a.tsv", data={"chunk_lines": 4}, resources={"toy": {"memory_gb": 0.25}}
    )
    space.write("a.tsv", numbered_pairs(6))

    def command(name, *arguments):
        process = space.start(
            name, "job.toml", *arguments, "--json", environment={"PYTHONPATH": path}
        )
        out, err = process.communicate()
        return json.loads(out) if out else err

    result = command("run", "--until", "toy")
    assert (list(result["stages"]), computed(result)["toy"]) == (["clean", "filter", "toy"], 2)
    files = Path(result["stages"]["toy"]["path"]).glob("*/toy.json")
    written = sorted(tuple(json.loads(file.read_text()).values()) for file in files)
    assert written == [(2, 1, 0.25e9), (4, 1, 0.25e9)]

    again = command("run", "--until", "toy")["stages"]["toy"]
    assert (again["computed"], again["reused"]) == (0, 2)
    assert command("plan", "seed=2")["why"]["toy"] == "seed was 1, is 2"
    assert "Did you mean resources.toy?" in command("plan", "resources.tyo.cpus=1")
