"""train: a worker's side. It joins seqcore's loop to the store."""

import json
from collections import ChainMap
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from safetensors import SafetensorError
from safetensors.torch import save_file

from seqcore.base.errors import TrainingError
from seqcore.base.memory import keep_freed_memory, memory_advice
from seqcore.base.ragged import Ragged
from seqcore.inference.model_folder import WEIGHTS_FILE
from seqcore.inference.network import NetworkModel
from seqcore.inference.network_translator import NetworkTranslator
from seqcore.inference.warm_start import take_vectors, take_weights
from seqcore.inference.word_vectors import WordVectors
from seqcore.loading import network_class
from seqcore.metrics.sums import add_up, metrics_of
from seqcore.metrics.table import METRICS, text_sums
from seqcore.metrics.translation import EvaluateConfig, Scorer, Translations
from seqcore.text.filters.config import Reason
from seqcore.training.batching import Shard
from seqcore.training.calibration import calibrate
from seqcore.training.checkpoint import Checkpoint, Metrics
from seqcore.training.loop import Hooks, Trainer
from seqcore.training.objectives.network import NetworkObjective
from seqcore.training.worker_group import WorkerGroup
from seqmill.engine.tables import read_table, side_columns
from seqmill.stages.encode.stage import read_ids
from seqmill.stages.filter.stage import read_reasons
from seqmill.stages.train.checkpoints import Checkpoints
from seqmill.stages.train.paragraphs import with_splitting
from seqmill.stages.train.spec import HISTORY, STAGE_NAME, Training, TrainingShard, WorkersStarted
from seqmill.store import Store, UnitMetadata

# Validation's slices are the same for any number of workers, and so are its figures.
_ROWS_PER_SLICE = 256


def _translation_metrics(
    model: NetworkTranslator, scorer: Scorer, sides: list[list[str]], worker_group: WorkerGroup
) -> Metrics:
    sources, references = (side[worker_group.rank :: worker_group.size] for side in sides)
    scored = text_sums(
        Translations(model.translate(sources), [references], scorer, EvaluateConfig())
    )
    own = add_up([*model.likelihoods(sources, references), *scored])
    return metrics_of(add_up(worker_group.gather(own)))


def _summed_metrics(
    model: NetworkModel[Any], sides: list[list[str]], worker_group: WorkerGroup
) -> Metrics:
    starts = range(0, len(sides[0]), _ROWS_PER_SLICE)[worker_group.rank :: worker_group.size]
    mine = {at: model.measure([side[at : at + _ROWS_PER_SLICE] for side in sides]) for at in starts}
    sums = ChainMap(*worker_group.gather(mine))
    return metrics_of(add_up(sums[start] for start in sorted(sums)))


def _validator(
    model: NetworkModel[Any], training: Training, worker_group: WorkerGroup
) -> Callable[[], Metrics]:
    rows = pa.concat_tables(read_table(file.path) for file in training.valid)
    sides = [side.to_pylist() for side in side_columns(rows, "raw")]
    if isinstance(model, NetworkTranslator):
        if sample := training.sample:
            share = worker_group.gather(
                sample.share_of_paragraphs() if worker_group.is_rank_zero else 0.0
            )[0]
            model.settings = with_splitting(model.settings, share)
        language = model.settings.languages[1]
        scorer = Scorer.for_model(language, model.cleaning, training.bleu_tokenizer)
        scorer.require_usable()
        return partial(_translation_metrics, model, scorer, sides, worker_group)
    return partial(_summed_metrics, model, sides, worker_group)


def _task(
    model: NetworkModel[Any], training: Training, worker_group: WorkerGroup
) -> NetworkObjective[Any, Any]:
    def load(shard: TrainingShard) -> list[Ragged]:
        rows = shard.ids.metadata["rows"]
        fates = read_reasons(shard.mask) if shard.mask else np.full(rows, Reason.KEPT)
        return model.prepared(read_ids(shard.ids), fates)

    shards = [Shard(s.ids.metadata["rows"], partial(load, s), s.weight) for s in training.shards]
    return model.task(shards, training.config, worker_group, training.seed)


def _count_too_long(task: NetworkObjective[Any, Any], training: Training) -> int:
    if training.settings.is_running_text:  # It is cut where it suits, and nothing is lost.
        return 0
    limit, pairs = training.config.max_length, zip(task.shards, training.shards, strict=True)
    suspects = (shard for shard, stored in pairs if 2 * stored.ids.metadata["longest"] > limit)
    return sum(int(np.sum(task.sizes(shard.load()) > limit + 1)) for shard in suspects)


def _first_model(
    training: Training, worker_group: WorkerGroup
) -> tuple[NetworkModel[Any], UnitMetadata, bool]:
    """Also say whether a parent has left the output layer as it was."""
    torch.manual_seed(training.seed)
    kind = network_class(training.settings.task)
    model = kind(training.settings, training.vocabularies.processor(), worker_group.device)
    if training.first_weights:
        return model, {}, "output_bias" in take_weights(model, training.first_weights.path)
    if not training.first_vectors:
        return model, {}, False
    vectors = WordVectors.load(training.first_vectors.path, "cpu")
    return model, {"tokens_with_vectors": take_vectors(model, vectors)}, False


def _last_perplexity(history: list[tuple[int, Metrics]]) -> UnitMetadata:
    found = [each["train.perplexity"] for _, each in history if "train.perplexity" in each]
    return {"last_perplexity": found[-1]} if found else {}


def _train(
    store: Store, training: Training, worker_group: WorkerGroup, send: Callable[[Any], None]
) -> None:
    config = training.config
    checkpoints = Checkpoints(store, training.checkpoint_key, config)
    model, about_start, lacks_output = _first_model(training, worker_group)
    hooks = Hooks(
        validate=_validator(model, training, worker_group) if training.valid else None,
        log=lambda step, metrics: send((step, metrics)),
        save=checkpoints.save,
        load_weights=checkpoints.recall,
        lower_is_better=METRICS[config.best_by].lower_is_better,
    )
    task = _task(model, training, worker_group)
    trainer = Trainer(model.model, task, config, worker_group, training.seed, hooks)
    if latest := worker_group.gather(checkpoints.latest() if worker_group.is_rank_zero else None)[
        0
    ]:
        trainer.restore(Checkpoint.load(latest.path))
    precision = str(worker_group.dtype(config.precision)).removeprefix("torch.")
    hardware = f"{worker_group.size} {worker_group.device.type.upper()} worker(s) in {precision}"
    progress = trainer.progress
    too_long = _count_too_long(task, training) if worker_group.is_rank_zero else 0
    if worker_group.is_rank_zero:
        send(
            WorkersStarted(
                hardware=hardware,
                has_gpus=worker_group.device.type == "cuda",
                rows_too_long=too_long,
                lacks_output_layer=lacks_output,
                step=progress.step,
                history=progress.history,
            )
        )
    if training.first_weights and not progress.step:
        trainer.validate("valid.checkpoint")  # The curves start from what the parent scores.

    weights, about_end = trainer.run(), {}
    if config.calibrate and (validate := hooks.validate) and progress.best_metrics:
        about_end["output_scale"] = calibrate(
            model.model,
            weights,
            progress.best_metrics["perplexity"],
            lambda: validate()["perplexity"],
        )
        weights = trainer.weights()

    def write(folder: Path) -> UnitMetadata:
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
            **about_start,
            **about_end,
            **_last_perplexity(progress.history),
        }

    if worker_group.is_rank_zero:
        assert training.key is not None
        store.publish(STAGE_NAME, training.key, write)


def train(
    store: Store, training: Training, worker_group: WorkerGroup, send: Callable[[Any], None]
) -> None:
    keep_freed_memory()
    advice = "Lower train.device_tokens, which splits each update, or make the model smaller."
    try:
        with memory_advice(worker_group.device, advice):
            _train(store, training, worker_group, send)
    except SafetensorError as error:
        raise TrainingError(
            f"A checkpoint could not be written to {store.scratch_folder.parent}: {error}. "
            "Free some space or lower train.keep_checkpoints; the same command then resumes."
        ) from error
