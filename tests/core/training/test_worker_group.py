"""Real processes joined by gloo, against one process."""

import math
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from safetensors.torch import load_file, save_file

import tiny
from seqcore.training.objectives.translation import TranslationObjective

MARKED_TOKEN = 11


@dataclass(frozen=True)
class OverflowsOnOneRow(TranslationObjective):
    def losses(self, batch):
        terms = super().losses(batch)
        return terms | {
            "loss": terms["loss"] * (math.inf if MARKED_TOKEN in batch.source.ids else 1)
        }


def train():
    # An epoch has three batches. The longest row fills one alone, which leaves a worker idle.
    sources = [[4, 5], [5], [6, 7, 8], [MARKED_TOKEN] * 9, [6] * 9, [7] * 30]
    targets = [[7, 8], [9] * 4, [10], [4] * 9, [5] * 9, [8] * 20]
    shards = [tiny.shard(sources, targets)]
    settings = {"steps": 7, "batch_tokens": 24, "log_every": 1, "subword_dropout": 0.5}
    trainer = tiny.trainer(tiny.model().double(), shards, objective=OverflowsOnOneRow, **settings)
    weights, history = trainer.run(), trainer.progress.history
    perplexities = [metrics.get("train.perplexity", 0) for _, metrics in history]
    return weights | {"perplexities": torch.tensor(perplexities)}


def test_two_workers_make_the_same_updates_and_skip_the_same_steps_as_one(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(tiny.__file__).parent))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    workers = [subprocess.Popen([sys.executable, __file__, tmp_path, rank]) for rank in "01"]
    alone = train()
    assert [worker.wait(timeout=120) for worker in workers] == [0, 0]
    first, second = (load_file(tmp_path / f"{rank}.safetensors") for rank in "01")
    assert (alone["perplexities"] == 0).sum() == pytest.approx(2.5, abs=0.5)
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    torch.testing.assert_close(first, alone, atol=1e-5, rtol=1e-5)


if __name__ == "__main__":
    folder, rank = sys.argv[1:]
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/meeting", rank=int(rank), world_size=2)
    save_file(train(), f"{folder}/{rank}.safetensors")
    dist.destroy_process_group()
