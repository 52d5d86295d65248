"""train: a worker's side. It joins seqcore's loop to the store."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from safetensors import SafetensorError
from safetensors.torch import save_file

from seqcore.errors import TrainingError
from seqcore.folder import WEIGHTS_FILE
from seqcore.kernels import native
from seqcore.memory import keep_freed_memory, memory_advice
from seqcore.scoring import score_translations
from seqcore.training.batching import Shard, row_sizes
from seqcore.training.checkpoint import Checkpoint, Metrics
from seqcore.training.loop import Hooks, Trainer
from seqcore.training.loss import perplexity
from seqcore.training.team import Team
from seqcore.training.translation import TranslationTask
from seqcore.translator import Translator
from seqmill.checkpoints import Checkpoints
from seqmill.stages.encode import read_ids
from seqmill.stages.train import HISTORY, TRAIN, Resumed, Training
from seqmill.store import Facts, Store
from seqmill.tables import read_table, side_columns


def _validator(translator: Translator, training: Training, team: Team) -> Callable[[], Metrics]:
    rows = pa.concat_tables(read_table(file.path) for file in training.valid)
    sources, references = (side.to_pylist() for side in side_columns(rows, "raw"))
    mine = slice(team.rank, None, team.size)
    language, lowercase = training.settings.languages[1], training.settings.clean.lowercase

    def validate() -> Metrics:
        nll, tokens = translator.log_loss(sources[mine], references[mine])
        shares = team.gather((nll, tokens, translator.translate(sources[mine]), references[mine]))
        nlls, counts, outputs, wanted = zip(*shares, strict=True)
        scores = score_translations(sum(outputs, []), sum(wanted, []), language, lowercase)  # noqa: RUF017
        return {"perplexity": perplexity(sum(nlls) / sum(counts)), **scores.values}

    return validate


def _count_too_long(training: Training) -> int:
    limit = training.config.max_length
    suspects = (shard for shard, _ in training.shards if shard.facts["longest"] > limit)
    return sum(int(np.sum(row_sizes(read_ids(shard)) > limit + 1)) for shard in suspects)


def _task(translator: Translator, training: Training, team: Team) -> TranslationTask:
    shards = [
        Shard(shard.facts["rows"], partial(read_ids, shard), weight)
        for shard, weight in training.shards
    ]
    sides = (translator.source, translator.target) if training.config.subword_dropout else ()
    halves = [side.halves() for side in sides]
    return TranslationTask(translator.model, shards, training.config, team, training.seed, halves)


def _train(store: Store, training: Training, team: Team, send: Callable[[Any], None]) -> None:
    config = training.config
    checkpoints = Checkpoints(store, training.checkpoint_key, config)
    torch.manual_seed(training.seed)
    translator = Translator(training.settings, training.vocabularies.load(), team.device)
    if training.first_weights:
        translator.load_weights(training.first_weights.path)
    hooks = Hooks(
        validate=_validator(translator, training, team) if training.valid else None,
        log=lambda step, metrics: send((step, metrics)),
        save=checkpoints.save,
        recall=checkpoints.recall,
    )
    task = _task(translator, training, team)
    trainer = Trainer(translator.model, task, config, team, training.seed, hooks)
    if latest := team.gather(checkpoints.latest() if team.is_leader else None)[0]:
        trainer.restore(Checkpoint.load(latest))
    precision = str(team.dtype(config.precision)).removeprefix("torch.")
    hardware = f"{team.size} {team.device.type.upper()} worker(s) in {precision}"
    progress, lacks_kernels = trainer.progress, team.device.type == "cpu" and not native.library()
    too_long = _count_too_long(training) if team.is_leader else 0
    if team.is_leader:
        send(Resumed(hardware, lacks_kernels, too_long, progress.step, progress.history))
    if training.first_weights and not progress.step:
        trainer.validate("valid.checkpoint")  # The curves start from what the parent scores.

    weights = trainer.run()

    def write(folder: Path) -> Facts:
        save_file(weights, folder / WEIGHTS_FILE)
        (folder / HISTORY).write_text(json.dumps(progress.history))
        return {
            "steps": progress.step,
            "stopped_by": trainer.stopped_by,
            "best_step": progress.best_step or progress.step,
            "averaged_checkpoints": progress.best_is_mean_of,
            "parameters": sum(tensor.numel() for tensor in weights.values()),
            "hardware": hardware,
            "rows_too_long": too_long,
        }

    if team.is_leader:
        assert training.key is not None
        store.publish(TRAIN.stage, training.key, write)


def train(store: Store, training: Training, team: Team, send: Callable[[Any], None]) -> None:
    keep_freed_memory()
    advice = "Lower train.device_tokens, which splits each update, or make the model smaller."
    try:
        with memory_advice(team.device, advice):
            _train(store, training, team, send)
    except SafetensorError as error:
        raise TrainingError(
            f"A checkpoint could not be written to {store.root}: {error}. Free some space or "
            "lower train.keep_checkpoints; the same command then resumes."
        ) from error
