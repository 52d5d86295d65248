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

from seqcore.errors import TrainingError
from seqcore.evaluation.measures import add_up, metrics_of
from seqcore.evaluation.scoring import Scorer
from seqcore.folder import WEIGHTS_FILE
from seqcore.kernels import native
from seqcore.memory import keep_freed_memory, memory_advice
from seqcore.ragged import Ragged
from seqcore.text.filters import Reason
from seqcore.trained.network import NetworkModel
from seqcore.trained.network_translator import NetworkTranslator
from seqcore.trained.opening import network_class
from seqcore.trained.starting import take_vectors, take_weights
from seqcore.trained.word_vectors import WordVectors
from seqcore.training.batching import Shard
from seqcore.training.calibration import calibrate
from seqcore.training.checkpoint import Checkpoint, Metrics
from seqcore.training.loop import Hooks, Trainer
from seqcore.training.network_task import NetworkTask
from seqcore.training.team import Team
from seqmill.checkpoints import Checkpoints
from seqmill.stages.encode import read_ids
from seqmill.stages.filter import read_reasons
from seqmill.stages.paragraphs import with_splitting
from seqmill.stages.train import HISTORY, TRAIN, Resumed, Training, TrainingShard
from seqmill.store import Facts, Store
from seqmill.tables import read_table, side_columns

# Validation's slices are the same for any number of workers, and so are its figures.
_ROWS_PER_SLICE = 256


def _translation_metrics(
    model: NetworkTranslator, scorer: Scorer, sides: list[list[str]], team: Team
) -> Metrics:
    sources, references = (side[team.rank :: team.size] for side in sides)
    scored = scorer.row_sums(("bleu", "chrf"), model.translate(sources), [references])
    own = add_up([*model.likelihoods(sources, references), *scored])
    return metrics_of(add_up(team.gather(own)))


def _summed_metrics(model: NetworkModel[Any], sides: list[list[str]], team: Team) -> Metrics:
    starts = range(0, len(sides[0]), _ROWS_PER_SLICE)[team.rank :: team.size]
    mine = {at: model.measure([side[at : at + _ROWS_PER_SLICE] for side in sides]) for at in starts}
    sums = ChainMap(*team.gather(mine))
    return metrics_of(add_up(sums[start] for start in sorted(sums)))


def _validator(model: NetworkModel[Any], training: Training, team: Team) -> Callable[[], Metrics]:
    rows = pa.concat_tables(read_table(file.path) for file in training.valid)
    sides = [side.to_pylist() for side in side_columns(rows, "raw")]
    if isinstance(model, NetworkTranslator):
        if sample := training.sample:
            share = team.gather(sample.share_of_paragraphs() if team.is_leader else 0.0)[0]
            model.settings = with_splitting(model.settings, share)
        language = model.settings.languages[1]
        scorer = Scorer.for_model(language, model.cleaning, training.bleu_tokenizer)
        scorer.require_usable()
        return partial(_translation_metrics, model, scorer, sides, team)
    return partial(_summed_metrics, model, sides, team)


def _task(model: NetworkModel[Any], training: Training, team: Team) -> NetworkTask[Any, Any]:
    def load(shard: TrainingShard) -> list[Ragged]:
        rows = shard.ids.facts["rows"]
        fates = read_reasons(shard.mask) if shard.mask else np.full(rows, Reason.KEPT)
        return model.prepared(read_ids(shard.ids), fates)

    shards = [Shard(s.ids.facts["rows"], partial(load, s), s.weight) for s in training.shards]
    return model.task(shards, training.config, team, training.seed)


def _count_too_long(task: NetworkTask[Any, Any], training: Training) -> int:
    if training.settings.is_running_text:  # It is cut where it suits, and nothing is lost.
        return 0
    limit, pairs = training.config.max_length, zip(task.shards, training.shards, strict=True)
    suspects = (shard for shard, stored in pairs if 2 * stored.ids.facts["longest"] > limit)
    return sum(int(np.sum(task.sizes(shard.load()) > limit + 1)) for shard in suspects)


def _first_model(training: Training, team: Team) -> tuple[NetworkModel[Any], Facts, bool]:
    """Also say whether a parent has left the output layer as it was."""
    torch.manual_seed(training.seed)
    kind = network_class(training.settings.task)
    model = kind(training.settings, training.vocabularies.lexicon(), team.device)
    if training.first_weights:
        return model, {}, "output_bias" in take_weights(model, training.first_weights.path)
    if not training.first_vectors:
        return model, {}, False
    vectors = WordVectors.load(training.first_vectors.path, "cpu")
    return model, {"tokens_with_vectors": take_vectors(model, vectors)}, False


def _last_perplexity(history: list[tuple[int, Metrics]]) -> Facts:
    found = [each["train.perplexity"] for _, each in history if "train.perplexity" in each]
    return {"last_perplexity": found[-1]} if found else {}


def _train(store: Store, training: Training, team: Team, send: Callable[[Any], None]) -> None:
    config = training.config
    checkpoints = Checkpoints(store, training.checkpoint_key, config)
    model, about_start, lacks_output = _first_model(training, team)
    hooks = Hooks(
        validate=_validator(model, training, team) if training.valid else None,
        log=lambda step, metrics: send((step, metrics)),
        save=checkpoints.save,
        recall=checkpoints.recall,
    )
    task = _task(model, training, team)
    trainer = Trainer(model.model, task, config, team, training.seed, hooks)
    if latest := team.gather(checkpoints.latest() if team.is_leader else None)[0]:
        trainer.restore(Checkpoint.load(latest.path))
    precision = str(team.dtype(config.precision)).removeprefix("torch.")
    hardware = f"{team.size} {team.device.type.upper()} worker(s) in {precision}"
    progress, lacks_kernels = trainer.progress, team.device.type == "cpu" and not native.library()
    too_long = _count_too_long(task, training) if team.is_leader else 0
    if team.is_leader:
        send(
            Resumed(
                hardware,
                team.device.type == "cuda",
                lacks_kernels,
                too_long,
                lacks_output,
                progress.step,
                progress.history,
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
            **about_start,
            **about_end,
            **_last_perplexity(progress.history),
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
            f"A checkpoint could not be written to {store.scratch_folder.parent}: {error}. "
            "Free some space or lower train.keep_checkpoints; the same command then resumes."
        ) from error
