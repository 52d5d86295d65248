"""train: the driver's side. It starts the workers and passes their metrics on."""

import json
import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from seqcore.base.errors import ConfigError, InputError
from seqcore.decoding.config import DecodeConfig
from seqcore.inference.model_folder import ModelSettings
from seqcore.metrics import LOWER_IS_BETTER
from seqcore.metrics.translation import Scorer
from seqcore.training.config import TrainConfig
from seqmill.base.progress import Bar, progress_bar
from seqmill.config.job import Job
from seqmill.engine.runner import Runner, Step
from seqmill.stages.filter.stage import Filtered
from seqmill.stages.input_models import InputModels
from seqmill.stages.train.paragraphs import RowSample
from seqmill.stages.vocab.stage import Vocabularies
from seqmill.store import PENDING, Output, Store, Stored, digest_of, key_of

if TYPE_CHECKING:
    from seqcore.training.worker_group import WorkerGroup

log = logging.getLogger(__name__)

HISTORY = "history.json"
_SHOWN = {
    "perplexity": "perplexity {:.2f}",
    "bleu": "greedy BLEU {:.1f}",
    "accuracy": "accuracy {:.2%}",
    "loss": "loss {:.3f}",
}

Metrics = dict[str, float]
LogMetrics = Callable[[int, Metrics], None]
Check = Callable[[], None]


@dataclass(frozen=True)
class TrainingShard:
    ids: Output
    weight: float
    mask: Stored | None  # For running text, in which it matters where the other lines stood.


@dataclass(frozen=True)
class Training:
    """Everything that decides the weights."""

    settings: ModelSettings
    vocabularies: Vocabularies
    shards: Sequence[TrainingShard]
    valid: Sequence[Stored]
    config: TrainConfig
    seed: int
    first_weights: Stored | None  # A model's folder, with the digest of its weights.
    first_vectors: Stored | None  # A model's folder.
    # For a translator, this says whether validation cuts lines into sentences. It follows from the
    # rows above, so it is no part of the keys.
    sample: RowSample | None = None
    bleu_tokenizer: str | None = None  # For validation, where it is not the language's usual one.

    @property
    def _course(self) -> list[Any]:
        return [TRAIN.version, replace(self, config=self.config.course(), sample=None)]

    @property
    def checkpoint_key(self) -> str:
        """Shared by runs that differ only in when they stop or where they run."""
        return digest_of(self._course)

    @property
    def key(self) -> str | None:
        config = self.config
        return key_of([self._course, config.steps, config.patience, config.calibrate])


@dataclass(frozen=True)
class Resumed:
    """A worker's first message: what it trains on, and the metrics of the steps it skips."""

    hardware: str
    has_gpus: bool
    lacks_kernels: bool
    rows_too_long: int
    lacks_output_layer: bool  # The parent has none to give.
    step: int
    history: list[tuple[int, Metrics]]


def _work(
    store: Store, training: Training, worker_group: "WorkerGroup", send: Callable[[Any], None]
) -> None:
    from seqmill.stages.train.worker import train  # Only the workers need torch.

    code = training.vocabularies.code
    with code.running() if code else nullcontext():  # In the folder that the tokenizer reads from.
        train(store, training, worker_group, send)


TRAIN = Step("train", 1, _work)


def describe(
    job: Job,
    filtered: Filtered,
    vocabularies: Vocabularies,
    shards: Iterable[tuple[Output, float]],
    parent: InputModels | None,
) -> Training:
    for key in ("patience", "calibrate"):
        if getattr(job.train, key) and not filtered.parts("valid"):
            raise ConfigError(f"train.{key}", "needs a valid set. Give data.valid or data.holdout.")
    shards = list(shards)
    sample = RowSample.of(job, filtered, vocabularies, shards) if job.task == "translate" else None
    masks = (kept.mask if job.model_settings.is_running_text else None for kept in filtered.kept)
    parts = [TrainingShard(*shard, mask) for shard, mask in zip(shards, masks, strict=True)]
    tokenizer: str | None = job.evaluate.tokenizer
    if tokenizer:
        tokenizer = Scorer.for_model(job.languages[-1], job.clean, tokenizer).tokenizer
    return Training(
        # Checkpoints are compared by greedy search, so a new [decode] table trains nothing again.
        settings=replace(job.model_settings, decode=DecodeConfig(beam=1)),
        vocabularies=vocabularies,
        shards=[each for each in parts if each.ids.metadata.get("rows", 1)],
        valid=[part.rows for part in filtered.parts("valid")],
        config=job.resolved_train,
        seed=job.seed,
        first_weights=parent.weights if parent else None,
        first_vectors=parent.vectors if parent else None,
        sample=sample,
        bleu_tokenizer=tokenizer,
    )


def _receive(config: TrainConfig, bar: Bar, log_metrics: LogMetrics, message: Any) -> None:
    if isinstance(message, Resumed):
        start = f", from the checkpoint of step {message.step}" if message.step else ""
        log.info("Training on %s%s.", message.hardware, start)
        if message.lacks_kernels:
            log.warning("The fast CPU kernels are not in use. They need g++ with OpenMP.")
        if message.lacks_output_layer:
            log.warning(
                "The parent model has no layer that predicts tokens, so that starts afresh."
            )
        if too_long := message.rows_too_long:
            fate = "left out" if config.too_long == "drop" else "cut"
            log.warning("%d row(s) over train.max_length tokens are %s.", too_long, fate)
        for step, metrics in message.history:
            log_metrics(step, metrics)
        bar.show(message.step)
        return
    step, metrics = message
    log_metrics(step, metrics)
    if skipped := metrics.get("train.skipped_steps"):
        log.warning("%d update(s) up to step %d were not finite, and are skipped.", skipped, step)
    if "train.loss" in metrics:
        speed = metrics["train.tokens_per_second"]
        bar.show(step, f"loss {metrics['train.loss']:.2f}, {speed:,.0f} tokens/s")
    for group, what in (("checkpoint", f"Step {step}"), ("average", "The averaged checkpoints")):
        named = {f"valid.{group}.{name}": form for name, form in _SHOWN.items()}
        if scores := [form.format(metrics[key]) for key, form in named.items() if key in metrics]:
            log.info("%s: valid %s.", what, ", ".join(scores))


def read_history(trained: Output) -> list[tuple[int, Metrics]]:
    history = json.loads(trained.file(HISTORY).path.read_bytes())
    return [(step, metrics) for step, metrics in history]


def _warn_if_parent_is_better(history: list[tuple[int, Metrics]], by: str) -> None:
    names = f"valid.checkpoint.{by}", f"valid.average.{by}"
    parent, *own = (metrics[name] for _, metrics in history for name in names if name in metrics)
    if parent < min(own) if by in LOWER_IS_BETTER else parent > max(own):
        log.warning("No checkpoint is as good as the parent model by valid %s (%.2f).", by, parent)


def _train(runner: Runner, training: Training, log_metrics: LogMetrics, check: Check) -> None:
    from seqmill.cluster.training import CrowdedError, NodeLostError, run_on_workers

    assert runner.cluster is not None
    config, work = training.config, partial(_work, runner.store, training)

    def receive(message: Any) -> None:
        if isinstance(message, Resumed) and placement.each.gpus and not message.has_gpus:
            log.warning("Ray gave the workers GPUs that torch cannot use. See `seqmill doctor`.")
        _receive(config, bar, log_metrics, message)
        check()

    with progress_bar("train", config.steps) as bar, runner.store.scratch() as scratch:
        is_crowded = False
        while True:
            placement = runner.cluster.place(config, is_crowded)
            try:
                return run_on_workers(work, placement, config.device == "cuda", scratch, receive)
            except CrowdedError:
                is_crowded = True
                log.info("The cluster is busy, so training takes only the CPUs that are free.")
            except NodeLostError:
                log.warning("The nodes have changed. Training will go on from its last checkpoint.")


def run(runner: Runner, training: Training, log_metrics: LogMetrics, check: Check) -> Output:
    """`check` is called as training goes on, and ends it by raising."""
    store, key = runner.store, training.key
    trained = runner.look_up(TRAIN, key)
    if not key or not runner.cluster:
        return trained
    if trained is PENDING:
        _train(runner, training, log_metrics, check)
        if (found := store.find(TRAIN.stage, key)) is None:
            raise InputError(store.why_unseen())
        trained = found
    history = read_history(trained)
    for step, metrics in history:
        log_metrics(step, metrics)
    if training.first_weights and training.valid:
        _warn_if_parent_is_better(history, training.config.best_by)
    if scale := trained.metadata.get("output_scale"):
        log.info("train.calibrate scaled the output by %.2f.", scale)
    if (reason := trained.metadata["stopped_by"]) != "steps":
        log.info("train.%s ended training at step %d.", reason, trained.metadata["steps"])
    return trained
