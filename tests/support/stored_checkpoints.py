"""Checkpoints in several parts, as a release stored them.

`PYTHONPATH=. python tests/support/stored_checkpoints.py NAME` adds an archive. Add one whenever the
format of checkpoints changes, and never make an old one again.
"""

import json
import sys
import tarfile
import tempfile
from functools import partial
from pathlib import Path

import families
from benchmarks.gpu_check.ranks import on_ranks
from on_ranks import saving_in, series
from seqcore.training.loop import TrainerCallbacks

ARCHIVES = Path(__file__).parents[1] / "release/stored/checkpoints"
RUNS = {
    "translate-transformer": {"strategy": "shard", "optimizer": "muon"},
    "lm-lstm": {"batch_tokens": 6, "sequence_length": 2},
    "mlm-bert": {"precision": "fp16"},
}
SAVED_STEP = 6


def trainer(name, hooks=None, group=None):
    task, kind = name.split("-")
    model = families.build(task, kind, {"dim": 8, "layers": 1}, is_running_text=task == "lm")
    how = {"steps": 10, "learning_rate": 0.02, "log_every": 1, "checkpoint_every": SAVED_STEP}
    return families.trainer(model, hooks=hooks, group=group, **how | RUNS[name])


def _train_all(folder, group):
    losses = {}
    for name in RUNS:
        (each := trainer(name, TrainerCallbacks(**saving_in(folder / name)), group)).run()
        losses[name] = series(each)
    return losses


def make(name):
    with tempfile.TemporaryDirectory() as folder:
        losses = on_ranks(partial(_train_all, Path(folder)), 2)[0]
        Path(folder, "losses.json").write_text(json.dumps(losses))
        ARCHIVES.mkdir(exist_ok=True)
        with tarfile.open(ARCHIVES / f"{name}.tar.xz", "x:xz") as archive:
            for each in ["losses.json", *(f"{run}/{SAVED_STEP}" for run in RUNS)]:
                archive.add(Path(folder, each), each)


if __name__ == "__main__":
    make(sys.argv[1])
