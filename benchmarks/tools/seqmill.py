"""seqcore's own loop and search. This needs torch, NumPy and safetensors, and nothing else."""

import math
from pathlib import Path
from statistics import harmonic_mean

import numpy as np
import torch
from safetensors.torch import load_file

from benchmarks.trial import Trial, TrialResult, serve
from seqcore.decoding.config import DecodeConfig
from seqcore.decoding.search import search_rows
from seqcore.models.building import build_translator
from seqcore.models.config import ModelConfig, VocabularySizes
from seqcore.models.interfaces import EncoderDecoder
from seqcore.training.batching import Shard
from seqcore.training.config import TrainConfig
from seqcore.training.loop import Trainer, TrainerCallbacks
from seqcore.training.objectives.translation import TranslationObjective
from seqcore.training.worker_group import WorkerGroup


def _model(trial: Trial) -> EncoderDecoder:
    sizes = VocabularySizes(trial.vocabulary, trial.vocabulary, shared=True)
    return build_translator(ModelConfig(**trial.model), sizes).to(trial.device)


def train(trial: Trial) -> TrialResult:
    model, sides = _model(trial), [trial.rows("source"), trial.rows("target")]
    steps = trial.warm_steps + trial.steps
    config = TrainConfig(
        steps=steps,
        batch_tokens=trial.batch,
        precision=trial.precision,  # type: ignore[arg-type]
        learning_rate=1e-4,
        log_every=math.gcd(trial.warm_steps, trial.steps),
        checkpoint_every=steps,
    ).resolved(model.config.dim)
    worker_group = WorkerGroup(torch.device(trial.device))
    objective = TranslationObjective(
        model, [Shard(len(sides[0]), lambda: sides)], config, worker_group, seed=1
    )
    trainer = Trainer(model, objective, config, worker_group, 1, TrainerCallbacks())
    trainer.run()
    timed = [metrics for step, metrics in trainer.progress.history if step > trial.warm_steps]
    names = {"rate": "tokens_per_second", "tflops": "tflops", "utilisation": "utilisation"}
    speed = {
        k: harmonic_mean([x.get(f"train.{name}", 0) for x in timed]) for k, name in names.items()
    }
    memory, warnings = timed[-1]["train.peak_memory_gb"], objective.execution.warnings
    return speed | {"peak_memory_gb": memory, "warnings": warnings}


def decode(trial: Trial) -> TrialResult:
    model, rows = _model(trial).eval(), trial.rows("source")
    model.load_state_dict(load_file(Path(trial.folder) / "weights.safetensors"))
    config, device = DecodeConfig(beam=trial.beam), torch.device(trial.device)
    search_rows(model, rows.take(np.arange(8)), config, device)
    started = trial.clock()
    hypotheses = search_rows(model, rows, config, device, batch_size=trial.batch)
    rate = len(rows) / (trial.clock() - started)
    return {"rate": rate, "outputs": [best.tokens for [best] in hypotheses]}


if __name__ == "__main__":
    serve(train=train, decode=decode)
