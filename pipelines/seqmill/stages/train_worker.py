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
from seqcore.scoring import score_translations
from seqcore.training.batching import Shard, padded_lengths
from seqcore.training.checkpoint import Checkpoint, Metrics
from seqcore.training.loop import Hooks, Trainer
from seqcore.training.loss import perplexity
from seqcore.training.team import Team, keep_freed_memory
from seqcore.training.translation import TranslationTask
from seqcore.translator import Translator
from seqmill.stages.encode import read_ids
from seqmill.stages.train import HISTORY, TRAIN, Resumed, Training
from seqmill.store import Facts, Store
from seqmill.tables import read_table, side_columns


class _Checkpoints:
    def __init__(self, store: Store, training: Training) -> None:
        self._store, self._config = store, training.config
        self._group = f"checkpoints/{training.checkpoint_key}"

    def _up_to(self, step: int) -> list[str]:
        return [key for key in self._store.keys(self._group) if int(key) <= step]

    def latest(self) -> Path | None:
        found = (self._store.find(self._group, key) for key in self._up_to(self._config.steps))
        whole = [output.path for output in found if output and output.is_unaltered()]
        return whole[-1] if whole else None

    def save(self, checkpoint: Checkpoint) -> None:
        step = checkpoint.progress.step
        key = f"{step:010}"
        if key in self._store.keys(self._group):
            self._store.remove(self._group, key)
        self._store.publish(self._group, key, checkpoint.save)
        for old in self._up_to(step)[: -self._config.keep_checkpoints]:
            self._store.remove(self._group, old)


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
    suspects = (shard for shard in training.shards if shard.facts["longest"] > limit)
    return sum(int(np.sum(padded_lengths(read_ids(shard)) > limit + 1)) for shard in suspects)


def _train(store: Store, training: Training, team: Team, send: Callable[[Any], None]) -> None:
    config, checkpoints = training.config, _Checkpoints(store, training)
    torch.manual_seed(training.seed)
    translator = Translator(training.settings, training.vocabularies.load(), team.device)
    shards = [Shard(shard.facts["rows"], partial(read_ids, shard)) for shard in training.shards]
    hooks = Hooks(
        validate=_validator(translator, training, team) if training.valid else None,
        log=lambda step, metrics: send((step, metrics)),
        save=checkpoints.save,
    )
    task = TranslationTask(translator.model, shards, config, team, training.seed)
    trainer = Trainer(translator.model, task, config, team, training.seed, hooks)
    if latest := team.gather(checkpoints.latest() if team.is_leader else None)[0]:
        trainer.restore(Checkpoint.load(latest))
    precision = str(team.dtype(config.precision)).removeprefix("torch.")
    hardware = f"{team.size} {team.device.type.upper()} worker(s) in {precision}"
    if team.is_leader:
        send(Resumed(hardware, trainer.progress.step, trainer.progress.history))

    weights = trainer.run()

    def write(folder: Path) -> Facts:
        save_file(weights, folder / WEIGHTS_FILE)
        (folder / HISTORY).write_text(json.dumps(trainer.progress.history))
        return {
            "best_step": trainer.progress.best_step or config.steps,
            "parameters": sum(tensor.numel() for tensor in weights.values()),
            "hardware": hardware,
            "rows_too_long": _count_too_long(training),
        }

    if team.is_leader:
        assert training.key is not None
        store.publish(TRAIN.stage, training.key, write)


def train(store: Store, training: Training, team: Team, send: Callable[[Any], None]) -> None:
    keep_freed_memory()
    try:
        _train(store, training, team, send)
    except SafetensorError as error:
        raise TrainingError(
            f"A checkpoint could not be written to {store.root}: {error}. Free some space or "
            "lower train.keep_checkpoints; the same command then resumes."
        ) from error
    except RuntimeError as error:
        if isinstance(error, torch.OutOfMemoryError) or "can't allocate memory" in str(error):
            raise TrainingError(
                f"The {team.device.type.upper()} ran out of memory. Lower train.device_tokens, "
                "which leaves the result as it is, or make the model smaller."
            ) from error
        raise
