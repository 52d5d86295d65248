"""Compares a device with the CPU. Each function returns errors by name, relative to the CPU's."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.gpu_check.cases import TEXT, Case
from benchmarks.gpu_check.ranks import on_ranks
from seqcore.decoding.config import DecodeConfig
from seqcore.decoding.continuation import as_source
from seqcore.decoding.greedy import greedy_search
from seqcore.decoding.hypothesis import Hypothesis
from seqcore.decoding.search import search_rows
from seqcore.models.devices import autocast
from seqcore.models.heads import CausalLm, CausalLmDecoder
from seqcore.training.batching import Position
from seqcore.training.checkpoint import Checkpoint, CheckpointPart
from seqcore.training.loop import Trainer, TrainerCallbacks
from seqcore.training.worker_group import WorkerGroup

Errors = dict[str, float]

CPU = WorkerGroup(torch.device("cpu"))


def joined(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([each.detach().cpu().flatten() for each in tensors])


def relative_error(found: Tensor, expected: Tensor) -> float:
    return float((found - expected).norm() / expected.norm())


def _losses_and_gradients(trainer: Trainer[Any]) -> tuple[Tensor, Tensor]:
    """Sum over two updates, so that a language model's second one has a memory to read."""
    objective, losses = trainer.objective, []
    updates = objective.updates(Position())
    trainer.model.train()
    for batch in [*next(updates).batches, *next(updates).batches]:
        with autocast(trainer.worker_group.device, objective.execution.dtype, keeps_casts=False):
            losses.append(objective.losses(batch)["loss"])
        losses[-1].backward()
    gradients = (each.grad for each in trainer.model.parameters() if each.grad is not None)
    return joined(losses).sum(), joined(gradients)


def gradient_errors(case: Case, trainer: Trainer[Any]) -> Errors:
    pairs = zip(*map(_losses_and_gradients, (trainer, case.trainer(CPU))), strict=True)
    return dict(zip(("loss", "gradients"), (relative_error(*x) for x in pairs), strict=True))


def resume_errors(case: Case, group: WorkerGroup) -> Errors:
    """Resume halfway, on the device and on the CPU. Errors are relative to the weights' change."""
    with tempfile.TemporaryDirectory() as folder:

        def save(part: CheckpointPart) -> None:
            if part.progress.step == 3:
                part.save(Path(folder))

        trainer = case.trainer(group, TrainerCallbacks(save=save), checkpoint_every=3)
        start = joined(trainer.model.parameters())
        change, errors = joined(trainer.run().values()) - start, {}
        for name, where in (("resume", group), ("resume on the CPU", CPU)):
            resumed = case.trainer(where)
            resumed.restore(Checkpoint.load(Path(folder)))
            errors[name] = relative_error(joined(resumed.run().values()) - start, change)
    return errors


def search(model: Any, device: torch.device, beam: int) -> list[Hypothesis]:
    """Translate some rows, or continue them with a language model."""
    rows = TEXT.take(np.arange(8))
    if not isinstance(model, CausalLm):
        return [best for [best] in search_rows(model, rows, DecodeConfig(beam=beam), device)]
    decoder = CausalLmDecoder(model, 1, is_running_text=False)
    return [greedy_search(decoder, as_source(row, device), [6])[0] for row in rows.to_lists()]


def decoding_errors(case: Case, device: torch.device, dtypes: Iterable[torch.dtype]) -> Errors:
    """Compare the outputs' scores, since a near tie may give another output of the same score."""
    trainer = case.trainer(CPU, steps=20, learning_rate=0.01)
    trainer.run()

    def scores(on: torch.device, dtype: torch.dtype) -> Tensor:
        model = trainer.model.to(on).eval()
        with autocast(on, dtype):
            found = [each for beam in (1, 4) for each in search(model, on, beam)]
        return torch.tensor([each.score(1.0) for each in found])

    expected = scores(CPU.device, torch.float32)
    return {
        f"decoding in {_name_of(x)}": relative_error(scores(device, x), expected) for x in dtypes
    }


def _losses(group: WorkerGroup, **settings: Any) -> Tensor:
    case = Case("translate", "transformer")
    trainer = case.trainer(group, optimizer="muon", checkpoint_every=3, **settings)
    trainer.run()
    return torch.tensor([metrics["train.loss"] for _, metrics in trainer.progress.history])


def _losses_by_strategy(group: WorkerGroup) -> dict[str, Tensor]:
    how = {"precision": "auto", "compile": None}
    return {x: _losses(group, strategy=x, **how) for x in ("replicate", "shard")}


def strategy_errors(workers: int, kind: str) -> Errors:
    found, expected = on_ranks(_losses_by_strategy, workers, kind)[0], _losses(CPU)
    return {name: relative_error(losses, expected) for name, losses in found.items()}


def _name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")
