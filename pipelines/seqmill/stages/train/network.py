"""The train stage of a network, on the driver: starts the workers and passes on their metrics."""

import json
import logging
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from seqcore.base.errors import ConfigError, InputError, MicroBatchError
from seqcore.decoding.config import DecodeConfig
from seqcore.inference.model_folder import ModelSettings
from seqcore.metrics.table import metric_named
from seqcore.metrics.translation import Scorer
from seqcore.training.config import USUAL_CODE_RATE, TrainConfig
from seqmill.base.progress import showing
from seqmill.cluster import Cluster
from seqmill.config.job import Job
from seqmill.engine.runner import Runner, Step
from seqmill.engine.stage import Results, Stage
from seqmill.sources.packs import Places
from seqmill.stages.clean.results import Cleaned
from seqmill.stages.encode.stage import Encoded
from seqmill.stages.filter.results import Filtered
from seqmill.stages.input_models import InputModels
from seqmill.stages.job_code import JobCode
from seqmill.stages.scored_sets import sets_of
from seqmill.stages.train.batch_sizes import with_halved_micro_batch
from seqmill.stages.train.mix import Mix
from seqmill.stages.train.paragraphs import RowSample
from seqmill.stages.train.progress import TrainingBar
from seqmill.stages.train.result import Trained
from seqmill.stages.train.spec import (
    HISTORY,
    STAGE_NAME,
    STEP_VERSION,
    Metrics,
    StepReached,
    Training,
    TrainingShard,
    ValidRows,
    WorkerMessage,
    WorkersStarted,
)
from seqmill.stages.vocab.vocabularies import Vocabularies
from seqmill.store import PENDING, Store, StoredFolder, StoredPath

if TYPE_CHECKING:
    from seqcore.training.worker_group import WorkerGroup

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class NetworkSettings:
    model: ModelSettings
    train: TrainConfig
    seed: int
    is_translator: bool
    bleu_tokenizer: str | None
    temperature: float

    @classmethod
    def of(cls, job: Job) -> "NetworkSettings":
        tokenizer: str | None = job.evaluate.tokenizer
        if tokenizer and not (directions := job.resolved_directions).are_several:
            tokenizer = Scorer.for_model(directions.languages[-1], job.clean, tokenizer).tokenizer
        is_translator = job.task_spec.translates
        return cls(
            job.model_settings,
            job.resolved_train,
            job.seed,
            is_translator,
            tokenizer,
            job.data.temperature,
        )


@dataclass(frozen=True)
class TrainingMonitor:
    """How the caller follows the training. A plan has none."""

    log_metrics: Callable[[int, Metrics], None]
    check: Callable[[], None]  # It is called after each message, and ends training by raising.


def _valid_rows(filtered: Filtered) -> Sequence[StoredPath] | Sequence[ValidRows]:
    sets = (each for each in sets_of(filtered) if each.whole == "valid")
    valid = [ValidRows(x.direction, [part.rows for part in x.parts], x.is_reversed) for x in sets]
    return valid if filtered.directions.are_several else [x for each in valid for x in each.files]


def _valid_places(filtered: Filtered) -> dict[str | None, Sequence[Places]]:
    return {x.rows.digest: [chunk.places for chunk in x.chunks] for x in filtered.parts("valid")}


def _describe(
    settings: NetworkSettings,
    cleaned: Cleaned,
    vocabularies: Vocabularies,
    encoded: Encoded,
    models: InputModels,
    code: JobCode,
) -> Training:
    model, config, kept = settings.model, settings.train, encoded.filtered.kept
    valid = _valid_rows(encoded.filtered)
    for key in ("patience", "calibrate"):
        if getattr(config, key) and not valid:
            raise ConfigError(f"train.{key}", "needs a valid set. Give data.valid or data.holdout.")
    mix = Mix.of(cleaned, encoded.filtered, settings.temperature)
    places = {direction: place for place, direction in enumerate(model.directions)}
    shards = [
        TrainingShard(
            each.ids,
            weights[direction],
            rows.mask if model.is_running_text else None,
            places.get(direction),
            each.is_reversed,
        )
        for own, weights, rows in zip(encoded.by_direction, mix.weights, kept, strict=True)
        for direction, each in own.items()
    ]
    sample = None
    if settings.is_translator:
        weighted = zip(encoded.shards, mix.weights, strict=True)
        sizes = [ids.metadata.get("rows", 1) * sum(own.values()) for ids, own in weighted]
        languages = [shard.pair[0] for shard in cleaned.training]
        sample = RowSample.of(kept, sizes, languages, vocabularies, config)
    return Training(
        # Checkpoints are compared by greedy search, so a new [decode] table needs no new training.
        settings=replace(model, decode=DecodeConfig(beam=1)),
        vocabularies=vocabularies,
        shards=[shard for shard in shards if shard.ids.metadata.get("rows", 1)],
        valid=valid,
        config=config,
        seed=settings.seed,
        first_weights=models.weights,
        first_vectors=models.vectors,
        sample=sample,
        bleu_tokenizer=settings.bleu_tokenizer,
        rows_too_long=encoded.rows_too_long,
        own_metric=code.metrics.get(config.best_by),
        valid_places=_valid_places(encoded.filtered) if config.best_by in code.metrics else None,
    )


def _as_begun(store: Store, training: Training) -> Training:
    """Return the training without codes if the store has it so from a release that taught none.

    An upgrade then discards no weights or checkpoints. Stating a rate above 0 trains anew.
    """
    config, settings = training.config, training.settings
    if config.code_rate or not (settings.learns_codes or config.code_rate == 0):
        return training
    earlier = replace(
        training,
        settings=replace(settings, learns_codes=False),
        config=replace(config, code_rate=None),
    )
    if not (key := earlier.key):
        return training
    is_begun = store.find(STAGE_NAME, key) or store.keys(f"checkpoints/{earlier.checkpoint_key}")
    return earlier if is_begun else training


def _data_inputs(results: Results) -> tuple[Cleaned, Vocabularies, Encoded, InputModels, JobCode]:
    data = results[Cleaned], results[Vocabularies], results[Encoded]
    return *data, results[InputModels], results[JobCode]


def training_of(job: Job, results: Results, store: Store) -> Training:
    """Return what the stage will train, for a caller that needs its keys before it runs."""
    return _as_begun(store, _describe(NetworkSettings.of(job), *_data_inputs(results)))


def _work(
    store: Store, training: Training, group: "WorkerGroup", send: Callable[[WorkerMessage], None]
) -> None:
    from seqmill.stages.train.worker import train  # Only the workers need torch.

    code = training.vocabularies.code or training.own_metric
    with code.running() if code else nullcontext():  # A user's function may read its own files.
        train(store, training, group, send)


TRAIN = Step(STAGE_NAME, STEP_VERSION, _work)  # Only for look-ups. The workers publish the unit.


def read_history(trained: StoredFolder) -> list[tuple[int, Metrics]]:
    history = json.loads(trained.file(HISTORY).path.read_bytes())
    return [(step, metrics) for step, metrics in history]


def _warn_if_parent_is_better(history: list[tuple[int, Metrics]], by: str) -> None:
    names = f"valid.checkpoint.{by}", f"valid.average.{by}"
    parent, *own = (metrics[name] for _, metrics in history for name in names if name in metrics)
    if parent < min(own) if metric_named(by).lower_is_better else parent > max(own):
        log.warning("No checkpoint is as good as the parent model by valid %s (%.2f).", by, parent)


def _run_workers(
    store: Store, cluster: Cluster, training: Training, monitor: TrainingMonitor
) -> None:
    """Train on Ray's workers, and start them again if the nodes change or are busy."""
    from seqmill.cluster.training import CrowdedError, NodesChangedError, run_on_workers

    config, bar = training.config, TrainingBar(training.config)
    if training.rows_too_long:
        action = "left out" if config.too_long == "drop" else "cut"
        log.warning(
            "%d row(s) over train.max_length tokens are %s.", training.rows_too_long, action
        )

    def receive(message: WorkerMessage) -> None:
        if isinstance(message, WorkersStarted):
            if placement.each.gpus and not message.gpus:
                log.warning(
                    "Ray gave the workers GPUs that torch cannot use. See `seqmill doctor`."
                )
            bar.start(message)
            for step, metrics in message.history:
                monitor.log_metrics(step, metrics)
        elif isinstance(message, StepReached):
            bar.reach(message)
        else:
            monitor.log_metrics(*message)
            bar.show_metrics(*message)
        monitor.check()

    with showing(bar), store.scratch() as scratch:
        is_crowded = False
        while True:
            placement = cluster.place(config, is_crowded)
            work = partial(_work, store, replace(training, config=config))
            try:
                return run_on_workers(work, placement, config.device == "cuda", scratch, receive)
            except CrowdedError:
                is_crowded = True
                log.info("Other work holds some CPUs or GPUs, so training takes only what is free.")
            except MicroBatchError as error:
                # A failed pass leaves the other workers inside a collective, so all start again.
                config = with_halved_micro_batch(config, error)
                log.warning(
                    "Training ran out of memory, and goes on with train.device_tokens = %d.",
                    config.device_tokens,
                )
            except NodesChangedError:
                log.warning("The nodes have changed. Training will go on from its last checkpoint.")


def _find_or_train(
    runner: Runner, training: Training, monitor: TrainingMonitor | None
) -> StoredFolder:
    store, key = runner.store, training.key
    trained = runner.look_up(TRAIN, key)
    if not (key and runner.cluster and monitor):  # This is a plan.
        return trained
    if trained is PENDING:
        _run_workers(store, runner.cluster, training, monitor)
        if (published := store.find(TRAIN.stage, key)) is None:
            raise InputError(store.not_shared_message())
        trained = published
    history = read_history(trained)
    for step, metrics in history:
        monitor.log_metrics(step, metrics)
    if scale := trained.metadata.get("output_scale"):
        log.info("train.calibrate scaled the output by %.2f.", scale)
    if (reason := trained.metadata["stopped_by"]) != "steps":
        log.info("train.%s ended training at step %d.", reason, trained.metadata["steps"])
    return trained


def run(
    runner: Runner,
    settings: NetworkSettings,
    cleaned: Cleaned,
    vocabularies: Vocabularies,
    encoded: Encoded,
    models: InputModels,
    code: JobCode,
    monitor: TrainingMonitor | None,
) -> Trained:
    described = _describe(settings, cleaned, vocabularies, encoded, models, code)
    training = _as_begun(runner.store, described)
    model = replace(settings.model, learns_codes=training.settings.learns_codes)
    if model != settings.model:
        log.warning(
            "An earlier release began this training, so the model does not learn inline codes. "
            "To train it anew, set train.code_rate = %g.",
            USUAL_CODE_RATE,
        )
    unit = _find_or_train(runner, training, monitor)
    # A parent for another task has a new head, whose score is chance.
    if monitor and training.valid and models.parent_task == settings.model.task:
        _warn_if_parent_is_better(read_history(unit), training.config.best_by)
    model = replace(model, glossary=models.glossary)
    return Trained(unit, model, vocabularies, encoded.filtered, training.sample)


STAGE = Stage(
    follows=("encode",),
    settings=NetworkSettings.of,
    inputs=lambda results: (*_data_inputs(results), results.get(TrainingMonitor)),
    run=run,
    keys=("model.", "train.", "seed", "languages", "directions", "data.temperature"),
    source_keys=("weight",),
)
