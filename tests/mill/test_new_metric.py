"""A new metric is one file and one line in the table, here added to a copy of seqcore."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import seqcore
from workspace import Workspace

MISSED_WORDS = """
from seqcore.metrics.metric import TextMetric, ratio

def row_sums(texts):
    rows = zip(texts.outputs, texts.references[0])
    pairs = [(set(output.split()), set(wanted.lower().split())) for output, wanted in rows]
    return [
        {"missed_words": len(wanted - output), "missed_words/of": len(wanted)}
        for output, wanted in pairs
    ]

MISSED_WORDS = TextMetric(
    name="missed_words",
    title="missed words",
    value=ratio("missed_words", "missed_words/of"),
    row_sums=row_sums,
    signature=lambda scorer, references: "toy:1",
    lower_is_better=True,
    number_format=".1%",
)
"""
# The trained job again, and then a model that has had only two steps to learn.
TWO_RUNS = """
import json, seqmill
from seqmill.cluster.connection import start_embedded_ray
from seqmill.cli.main import main

start_embedded_ray(num_cpus=2, num_gpus=0)
gate = {"gate.metric": "missed_words"}
brief = {"train.steps": 2, "train.workers": 1, "train.best_by": "missed_words", "decode.beam": 1}
jobs = [seqmill.load_job("job.toml", overrides) for overrides in (gate, gate | brief)]
results = [seqmill.run(job, store="store").to_json() for job in jobs]
json.dump(results, open("results.json", "w"))
main(["compare", "models:/test/1", "models:/test/2", "--store", "store"])
"""


def copy_with_metric(folder):
    metrics = shutil.copytree(Path(seqcore.__file__).parent, folder / "seqcore") / "metrics"
    (metrics / "toy.py").write_text(MISSED_WORDS)
    table = (metrics / "table.py").read_text().replace("import d2l_bleu,", "import toy, d2l_bleu,")
    last = "labels.SPAN_F1,"
    (metrics / "table.py").write_text(table.replace(last, f"{last} toy.MISSED_WORDS,"))


@pytest.mark.slow
def test_a_new_metric_reaches_validation_the_scores_compare_and_the_gate(trained, tmp_path):
    space = Workspace(shutil.copytree(trained[0].folder, tmp_path / "job"))
    (space.store / "mlflow.db").unlink()  # A finished run would keep its first report.
    copy_with_metric(tmp_path)
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    process = subprocess.run(
        [sys.executable, "-c", TWO_RUNS],
        cwd=space.folder,
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    good, poor = json.loads((space.folder / "results.json").read_text())
    client, key = space.mlflow(), "valid.missed_words"

    rows = pq.read_table(client.download_artifacts(good["run_id"], "sets/valid/rows.parquet"))
    missed = [
        word not in row["output"].split()
        for row in rows.to_pylist()
        for word in set(row["reference"].lower().split())
    ]
    score = good["metrics"][key]
    assert score == pytest.approx(sum(missed) / len(missed))
    record = json.loads(Path(client.download_artifacts(good["run_id"], "report.json")).read_text())
    low, high = record["sets"]["valid"]["intervals"]["missed_words"]
    assert low < score < high < poor["metrics"][key]

    assert client.get_metric_history(poor["run_id"], "valid.checkpoint.missed_words")
    assert (poor["gate"]["promoted"], "is worse" in poor["gate"]["reason"]) == (False, True)
    line = next(each for each in process.stdout.splitlines() if "missed words" in each).split()
    assert (line[0], line[3], line[-2:]) == ("valid", f"{score:.1%}", ["<0.001", "worse"])
