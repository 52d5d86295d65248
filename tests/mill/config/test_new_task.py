"""A new task is one file and one line in the table.

The test makes those two changes to a copy of the source, so that Ray's workers see them too.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import seqcore
import seqmill
from workspace import Workspace

# It learns to give the wrong one of two labels, which shows that its own objective was used.
CONTRARY = """
from dataclasses import replace

from seqcore.base.errors import ConfigError
from seqcore.tasks.spec import ENCODER_DEFAULTS, LABEL, TaskSpec


class ContraryTask(TaskSpec):
    description = "Mislabels raw text in"
    command = "predict"
    label_side = LABEL
    default_kind = "window"
    networks = ("one_way",)
    train_defaults = ENCODER_DEFAULTS | {"steps": 40, "learning_rate": 0.02}
    best_by = gate_by = ("loss", "accuracy")

    def check(self, train, tokenizer):
        if tokenizer.learns_pieces:
            raise ConfigError("tokenizer.kind", "must keep words whole")

    def new_model(self, settings, processor, device):
        from seqcore.inference.classifier import Classifier
        from seqcore.models.building import build_with_head
        from seqcore.models.heads import LabelClassifier

        network = build_with_head(LabelClassifier, settings.network, processor.sizes)
        return Classifier(settings, processor, device, network)

    def objective(self, processor, config):
        from seqcore.training.objectives.labelling import LabellingObjective

        def with_other_labels(shard):
            texts, labels = shard.load()
            return replace(shard, load=lambda: [texts, labels.with_values(3 - labels.values)])

        return lambda network, shards, *rest: LabellingObjective(
            network, list(map(with_other_labels, shards)), *rest
        )

    def serve(self, model, lines, params):
        return [f"not {label}" for label in model.predict(lines)]
"""
USE = """
import json, sys, mlflow, seqmill
mlflow.set_tracking_uri("sqlite:///store/mlflow.db")
model = seqmill.load_model("models:/test/1", store="store")
served = mlflow.pyfunc.load_model("models:/test/1")
print(json.dumps([each.predict(sys.argv[1:]) for each in (model, served)]))
"""


@pytest.fixture
def python(tmp_path):
    """Return a way to run Python on a copy of the source that has the new task."""
    source = tmp_path / "source"
    for package in (seqcore, seqmill):
        shutil.copytree(Path(package.__file__).parent, source / package.__name__)
    (source / "seqcore/tasks/contrary.py").write_text(CONTRARY)
    with (source / "seqcore/tasks/__init__.py").open("a") as table:
        table.write('from . import contrary; TASKS["contrary"] = contrary.ContraryTask()\n')
    return lambda *arguments: subprocess.run(
        [sys.executable, *arguments],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(source)},
        capture_output=True,
        text=True,
    )


@pytest.fixture
def job(tmp_path):
    space = Workspace(tmp_path)
    rows = (f"a {word} day {i}\t{word}\n" for i in range(60) for word in ("good", "bad"))
    space.write("a.tsv", "".join(rows))
    source = {"path": "a.tsv", "columns": [1, 2]}
    space.job(source, data={"holdout": 10}, task="contrary", languages=["en"], model={"dim": 16})
    return "-m", "seqmill", "run", "job.toml", "--store", "store", "--json"


def test_a_job_file_gets_the_new_tasks_checks(python, job):
    refused = python(*job, "tokenizer.kind=bpe")
    assert refused.returncode == 2
    assert "tokenizer.kind=bpe: tokenizer.kind must keep words whole" in refused.stderr


@pytest.mark.slow
def test_the_new_task_is_trained_scored_registered_and_served(python, job):
    run = python(*job)
    assert run.returncode == 0, run.stderr
    assert json.loads(run.stdout)["metrics"]["test.accuracy"] == 0
    used = python("-c", USE, "a good day", "a bad day")
    assert used.returncode == 0, used.stderr
    assert json.loads(used.stdout) == [["bad", "good"], ["not bad", "not good"]]
