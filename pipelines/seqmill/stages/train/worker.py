"""What each training worker runs: seqcore's training loop, connected to the store."""

import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import save_file

from seqcore.backends import backend_of
from seqcore.backends.warm_start import copy_word_vectors
from seqcore.base.errors import TrainingError
from seqcore.base.memory import explain_out_of_memory, keep_freed_memory
from seqcore.base.ragged import Ragged
from seqcore.inference.model_folder import WEIGHTS_FILE
from seqcore.inference.network import NetworkModel
from seqcore.inference.word_vectors import WordVectors
from seqcore.loading import for_model, load_model
from seqcore.metrics.table import metric_named
from seqcore.models.heads import CausalLm
from seqcore.models.interfaces import Network
from seqcore.tasks import TASKS
from seqcore.text.filters.reasons import Reason
from seqcore.training.batching import Shard
from seqcore.training.calibration import calibrate
from seqcore.training.loop import Trainer, TrainerCallbacks
from seqcore.training.objectives.network import NetworkObjective
from seqcore.training.worker_group import WorkerGroup
from seqmill.stages.encode.stage import read_ids
from seqmill.stages.filter.results import read_reasons
from seqmill.stages.train.checkpoints import Checkpoints
from seqmill.stages.train.spec import (
    HISTORY,
    STAGE_NAME,
    Metrics,
    StepReached,
    Training,
    TrainingShard,
    WorkerMessage,
    WorkersStarted,
)
from seqmill.stages.train.validation import validation_dtype, validator
from seqmill.store import Store, UnitMetadata

Send = Callable[[WorkerMessage], None]

_SECONDS_BETWEEN_STEP_MESSAGES = 1


class _InitialModel(NamedTuple):
    model: NetworkModel[Any]
    metadata: UnitMetadata
    lacks_output_layer: bool = False  # The parent model has none to start from.


def _initial_model(training: Training, group: WorkerGroup) -> _InitialModel:
    """Return a new network, with the weights of a parent or with word vectors if there are any."""
    torch.manual_seed(training.seed)
    settings, processor = training.settings, training.vocabularies.processor()
    model = TASKS[settings.task].new_model(settings, for_model(processor, settings), group.device)
    if training.first_weights:
        parent, dtype = training.first_weights.path, validation_dtype(model, training, group)
        return _InitialModel(model, {}, backend_of(settings).start_from(model, parent, dtype))
    if training.first_vectors:
        vectors = load_model(training.first_vectors.path, use_gpu=False)
        assert isinstance(vectors, WordVectors)
        return _InitialModel(model, {"tokens_with_vectors": copy_word_vectors(model, vectors)})
    return _InitialModel(model, {})


def _objective(
    model: NetworkModel[Any], training: Training, group: WorkerGroup
) -> NetworkObjective[Any, Any]:
    def load(shard: TrainingShard) -> list[Ragged]:
        rows = shard.ids.metadata["rows"]
        reasons = read_reasons(shard.mask) if shard.mask else np.full(rows, Reason.KEPT)
        sides = read_ids(shard.ids.path, model.settings.is_published)
        return model.prepare_shard(sides[::-1] if shard.is_reversed else sides, reasons)

    shards = [
        Shard(s.ids.metadata["rows"], partial(load, s), s.weight, s.direction)
        for s in training.shards
    ]
    task = TASKS[training.settings.task]
    return task.new_objective(model, shards, training.config, group, training.seed)


def _started(trainer: Trainer[Any], lacks_output_layer: bool) -> WorkersStarted:
    group, execution = trainer.worker_group, trainer.objective.execution
    precision = str(execution.dtype).removeprefix("torch.")
    hardware = f"{group.size} {group.device.type.upper()} worker(s) in {precision}"
    return WorkersStarted(
        hardware=hardware + ", sharded" * execution.is_sharded,
        gpus=group.size if group.device.type == "cuda" else 0,
        warnings=sorted({each for own in group.gather(execution.warnings) for each in own}),
        lacks_output_layer=lacks_output_layer,
        step=trainer.progress.step,
        history=trainer.progress.history,
    )


def _train(store: Store, training: Training, group: WorkerGroup, send: Send) -> None:
    config = training.config
    checkpoints = Checkpoints(store, training.checkpoint_key, config, group)
    model, metadata, lacks_output_layer = _initial_model(training, group)
    validate = validator(model, training, group) if training.valid else None
    next_message = 0.0

    def send_step(is_validating: bool = False) -> None:
        nonlocal next_message
        if group.is_rank_zero and (is_validating or time.monotonic() > next_message):
            next_message = time.monotonic() + _SECONDS_BETWEEN_STEP_MESSAGES
            step, epoch = trainer.progress.step, trainer.progress.position.epoch + 1
            send(StepReached(step, trainer.last_step, epoch, is_validating))

    def announce_and_validate(network: Network) -> Metrics:
        assert validate is not None
        send_step(is_validating=True)
        return validate(network)

    callbacks = TrainerCallbacks(
        validate=announce_and_validate if validate else None,
        stepped=send_step,
        log=lambda step, metrics: send((step, metrics)),
        save=checkpoints.save,
        load=checkpoints.load,
        lower_is_better=metric_named(config.best_by).lower_is_better,
    )
    if training.settings.network.lora:
        metadata["trained_parameters"] = sum(
            x.numel() for x in model.model.parameters() if x.requires_grad
        )
    objective = _objective(model, training, group)
    trainer = Trainer(model.model, objective, config, group, training.seed, callbacks)
    if latest := checkpoints.latest():
        trainer.restore(latest)
    progress, started = trainer.progress, _started(trainer, lacks_output_layer)
    if group.is_rank_zero:
        send(started)
    if training.first_weights and not progress.step:
        trainer.validate("valid.checkpoint")  # The curves start from the parent model's scores.

    weights = trainer.run()
    if config.calibrate and validate and progress.best_metrics:
        network, best = trainer.strategy.whole_network(), progress.best_metrics["perplexity"]
        assert isinstance(network, CausalLm)
        scale = calibrate(network, weights, best, lambda: validate(network)["perplexity"])
        metadata["output_scale"] = scale
        weights = {name: each.cpu() for name, each in network.state_dict().items()}
    for _, metrics in progress.history:
        if "train.perplexity" in metrics:
            metadata["last_perplexity"] = metrics["train.perplexity"]

    def write(folder: Path) -> UnitMetadata:
        save_file(weights, folder / WEIGHTS_FILE)
        (folder / HISTORY).write_text(json.dumps(progress.history))
        return {
            "steps": progress.step,
            "stopped_by": trainer.stopped_by,
            "best_step": progress.best_step or progress.step,
            "averaged_checkpoints": progress.best_is_mean_of,
            "parameters": sum(tensor.numel() for tensor in weights.values()),
            "hardware": started.hardware,
            "rows_too_long": training.rows_too_long,
            **metadata,
        }

    if group.is_rank_zero:
        assert training.key is not None
        store.publish(STAGE_NAME, training.key, write)
        checkpoints.prune(progress.step)


def train(store: Store, training: Training, group: WorkerGroup, send: Send) -> None:
    """Train from the latest checkpoint to the end. Rank 0 then stores the weights as a unit."""
    keep_freed_memory()
    advice = "Make the model smaller."
    try:
        with explain_out_of_memory(group.device, advice):
            _train(store, training, group, send)
    except SafetensorError as error:
        raise TrainingError(
            f"A checkpoint could not be written to {store.scratch_folder.parent}: {error}. "
            "Free some space or lower train.keep_checkpoints; the same command then resumes."
        ) from error
