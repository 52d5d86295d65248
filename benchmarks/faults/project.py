"""The small job that the faults are aimed at, and the result that it must reach."""

import tempfile
from pathlib import Path
from threading import Lock
from typing import Any

from seqcore.base.checksums import file_digest
from seqcore.inference.model_folder import WEIGHTS_FILE
from seqmill.store import open_store
from seqmill.tracking.client import existing_tracker
from seqmill.tracking.model_folders import model_folder
from seqmill.workflows.models import load_model

JOB = """
name = "faults"
languages = ["en", "fr"]
data = { train = [{ path = "pairs.tsv" }], holdout = 4, chunk_lines = 40, partitions = 2 }
tokenizer = { kind = "word" }
model = { layers = 1, dim = 16, heads = 2 }
decode = { beam = 1 }
gate = { set = "valid" }

[train]
steps = 120
batch_tokens = 64
checkpoint_every = 15
log_every = 5
precision = "fp32"
"""
CORPUS = "".join(f"word{i % 7} number {i}\tmot{i % 5} nombre {i}\n" for i in range(120))

_mlflow_lock = Lock()  # MLflow's client keeps state in its modules.


def new_project(parent: str) -> Path:
    folder = Path(tempfile.mkdtemp(dir=parent))
    (folder / "job.toml").write_text(JOB)
    (folder / "pairs.tsv").write_text(CORPUS)
    return folder


def outcome(folder: Path) -> dict[str, Any]:
    """Return everything that must be the same as after an unbroken run."""
    store, address = open_store(folder / "store"), "models:/faults@champion"
    with _mlflow_lock:
        with existing_tracker(store) as client:
            experiments = [each.experiment_id for each in client.search_experiments()]
            runs = client.search_runs(experiments)
            curve = client.get_metric_history(runs[0].info.run_id, "train.loss")
            result: dict[str, Any] = {
                "runs": [run.info.status for run in runs],
                "versions": [int(each.version) for each in client.search_model_versions()],
                "logged models": [str(e.status) for e in client.search_logged_models(experiments)],
                "curve": sorted((each.step, each.value) for each in curve),
            }
        with model_folder(address, store) as (model, _):
            result["weights"] = file_digest(model / WEIGHTS_FILE)
            result["translation"] = load_model(model).translate(["word1 number 8"])
    return result
