"""The training loop. Storage, tracking and validation are passed in as callbacks."""

import copy
import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from typing import Generic

import numpy as np
import torch
from torch import Tensor

from seqcore.base.background import in_background
from seqcore.base.errors import MicroBatchError, TrainingError
from seqcore.base.memory import is_out_of_memory
from seqcore.base.prefetch import run_prefetched
from seqcore.models.interfaces import Network
from seqcore.training.checkpoint import (
    Checkpoint,
    CheckpointPart,
    Metrics,
    Progress,
    TensorFile,
    Tensors,
)
from seqcore.training.config import TrainConfig
from seqcore.training.objective import B, Objective, Update
from seqcore.training.schedule import learning_rate
from seqcore.training.step_metrics import StepMetrics
from seqcore.training.strategy import FullyShard, Replicate
from seqcore.training.updater import WeightUpdater
from seqcore.training.worker_group import WorkerGroup

# This many skipped steps let fp16's loss scale halve all the way down from its initial value.
_MAX_SKIPPED_IN_A_ROW = 20


@dataclass(frozen=True)
class TrainerCallbacks:
    """The trainer's links to the outside. Only rank 0 calls `log`, and every worker the rest.

    `validate` gets a network with all of the weights, and must give every worker the same result.
    `stepped` is called after each step, and must not wait for the device.
    `save` runs in a thread of its own. `load` opens the checkpoint of a step in `to_average`.
    """

    validate: Callable[[Network], Metrics] | None = None
    log: Callable[[int, Metrics], None] = lambda step, metrics: None
    stepped: Callable[[], None] = lambda: None
    save: Callable[[CheckpointPart], None] = lambda part: None
    load: Callable[[int], Checkpoint] | None = None
    lower_is_better: bool = False  # For the metric of `validate` that `best_by` names.


def _on_host(tensors: Tensors) -> Tensors:
    return {name: value.to("cpu", copy=True) for name, value in tensors.items()}


class Trainer(Generic[B]):
    """Trains a model. Every worker must start from the same weights and a resolved config."""

    def __init__(
        self,
        model: Network,
        objective: Objective[B],
        config: TrainConfig,
        worker_group: WorkerGroup,
        seed: int,
        callbacks: TrainerCallbacks,
    ) -> None:
        self.model, self.objective, self.config = model, objective, config
        self.worker_group, self.seed, self.callbacks = worker_group, seed, callbacks
        self.progress = Progress()
        self.stopped_by: str | None = None  # The setting that ended `run`.
        self._best_weights: Tensors = {}
        self._saving: Future[None] | None = None
        execution = objective.execution
        execution.fast_paths.apply(model)
        worker_group.wait_for_all()
        self.strategy = (FullyShard if execution.is_sharded else Replicate)(model, worker_group)
        self._updater = WeightUpdater(self.strategy, config, execution.dtype)

    def restore(self, checkpoint: Checkpoint) -> None:
        self.progress, held = checkpoint.progress, self.strategy.held
        self._best_weights = checkpoint.read("best_weights", held)
        self.strategy.load(checkpoint.read("weights", held))
        self._updater.restore(checkpoint.read("optimizer", held))
        for name, value in checkpoint.read("carried", self.worker_group.part).items():
            self.objective.state()[name].copy_(value)
        self.worker_group.wait_for_all()

    def run(self) -> Tensors:
        """Train. Return the weights that validated best, or the last ones if nothing validates."""
        with ExitStack() as stack:
            stack.callback(self._finish_saving)  # A run that fails keeps its last checkpoint.
            updates = stack.enter_context(closing(self.objective.updates(self.progress.position)))
            if self.worker_group.device.type != "cpu":
                # Another thread prepares the next update while the GPU trains on this one.
                ahead = run_prefetched(repeat(updates.__next__), threads=1)
                updates = stack.enter_context(closing(ahead))
            self._train(updates)
        self.worker_group.wait_for_all()
        self.stopped_by = self._reason_to_stop()
        # This comes after the last save, so that resuming for more steps equals an unbroken run.
        if self.progress.step not in self.progress.to_average:
            self._keep_if_best("valid.checkpoint")
        self._try_average()
        if self._best_weights:
            self.strategy.load(self._best_weights)
        return _on_host(self.strategy.whole_network().weights_to_store())

    def _train(self, updates: Iterator[Update[B]]) -> None:
        config, progress, step_metrics = self.config, self.progress, StepMetrics(self.worker_group)
        started = time.monotonic() - progress.seconds
        self.model.train()
        while not self._reason_to_stop():
            progress.patience_used = max(progress.patience_used, self._checkpoints_since_best())
            update, step = step_metrics.wait_for(updates), progress.step + 1
            rate = learning_rate(config, step, progress.affordable_steps)
            self._seed_step(step)
            step_metrics.add(update, self._apply(update, rate))
            progress.step, progress.position = step, update.after
            self.callbacks.stepped()
            is_scheduled = step % config.checkpoint_every == 0
            if is_scheduled or step == self.last_step or step % config.log_every == 0:
                epoch = update.after.epoch + 1
                self._log("train", {**step_metrics.flush(), "learning_rate": rate, "epoch": epoch})
                self._fit_to_time_budget(time.monotonic() - started)
                self._require_finite(step_metrics.skipped_in_a_row)
                if self._saving and self._saving.done():
                    self._finish_saving()
            # Weights whose last step was not finite must not replace the last good checkpoint.
            if (is_scheduled or step == self.last_step) and not step_metrics.skipped_in_a_row:
                self.strategy.require_agreement(step)
                if is_scheduled:
                    self._keep_if_best("valid.checkpoint")
                    progress.to_average = [*progress.to_average, step][-config.average :]
                self._start_saving()

    def _apply(self, update: Update[B], rate: float) -> Tensor:
        try:
            return self._updater.apply(self.objective, update, rate)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            share = -(-self.config.batch_tokens // self.worker_group.size)
            raise MicroBatchError(min(self.objective.execution.tokens_at_once, share)) from error

    @property
    def last_step(self) -> int:
        return min(self.config.steps, self.progress.affordable_steps or self.config.steps)

    def _checkpoints_since_best(self) -> int:
        step, best = self.progress.step, self.progress.best_step
        return 0 if best is None else (step - best) // self.config.checkpoint_every

    def _reason_to_stop(self) -> str | None:
        if self.progress.step >= self.last_step:
            return "steps" if self.last_step == self.config.steps else "minutes"
        patience = self.config.patience
        return "patience" if patience and self._checkpoints_since_best() >= patience else None

    def validate(self, group: str) -> Metrics | None:
        """Score the current weights, and log the metrics under `group`."""
        if self.callbacks.validate is None:
            return None
        network = self.strategy.whole_network()
        metrics = self.callbacks.validate(network.eval())
        network.train()
        self._log(group, metrics)
        return metrics

    def _seed_step(self, step: int) -> None:
        entropy = [self.seed, step, self.worker_group.rank]
        seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if self.worker_group.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def _fit_to_time_budget(self, seconds: float) -> None:
        """Estimate the step at which `train.minutes` will run out, by rank 0's clock."""
        if not self.config.minutes:
            return
        progress = self.progress
        progress.seconds = self.worker_group.gather(seconds)[0]
        seconds_left = 60 * self.config.minutes - progress.seconds
        if seconds_left <= 0:
            progress.affordable_steps = progress.step
        elif progress.start_up_steps:
            steps = progress.step - progress.start_up_steps
            seconds_per_step = (progress.seconds - progress.start_up_seconds) / steps
            progress.affordable_steps = progress.step + math.floor(seconds_left / seconds_per_step)
        else:  # The first steps include compilation, so they do not count towards the pace.
            progress.start_up_steps, progress.start_up_seconds = progress.step, progress.seconds

    def _require_finite(self, skipped: int) -> None:
        is_last = self.progress.step == self.last_step
        if skipped >= (min(2, self.last_step) if is_last else _MAX_SKIPPED_IN_A_ROW):
            raise TrainingError(
                f"The loss has not been finite since step {self.progress.step - skipped + 1}. "
                f"Lower train.learning_rate (now {self.config.learning_rate:g}), raise "
                'train.warmup, or set train.precision = "fp32".'
            )

    def _log(self, group: str, metrics: Metrics) -> None:
        named = {f"{group}.{name}": value for name, value in metrics.items()}
        self.progress.history.append((self.progress.step, named))
        if self.worker_group.is_rank_zero:
            self.callbacks.log(self.progress.step, named)

    def _ranking_key(self, metrics: Metrics) -> tuple[float, float]:
        """Return a key for which higher is better. Perplexity, or else the loss, breaks ties."""
        by, loss = self.config.best_by, metrics.get("perplexity", metrics.get("loss", 0))
        return metrics[by] * (-1 if self.callbacks.lower_is_better else 1), -loss

    def _keep_if_best(self, group: str, checkpoints: int = 1) -> None:
        """Keep the current weights, an average of `checkpoints`, if they validate best so far."""
        metrics, progress = self.validate(group), self.progress
        if not metrics:  # A validation set can have nothing to score, such as no known word.
            progress.best_is_mean_of = checkpoints
            return
        best = progress.best_metrics
        if progress.best_step is None or self._ranking_key(metrics) > self._ranking_key(best):
            progress.best_step, progress.best_metrics = progress.step, metrics
            progress.best_is_mean_of = checkpoints
            self._best_weights = _on_host(self.strategy.weights())

    def _try_average(self) -> None:
        steps = sorted({*self.progress.to_average, self.progress.step})[-self.config.average :]
        if len(steps) == 1 or self.callbacks.load is None:
            return
        total = _on_host(self.strategy.weights())
        for step in steps[:-1]:
            earlier = self.callbacks.load(step).read("weights", self.strategy.held)
            for name, value in total.items():
                value += earlier[name]
        self.strategy.load({name: value / len(steps) for name, value in total.items()})
        self.worker_group.wait_for_all()
        self._keep_if_best("valid.average", len(steps))

    def _finish_saving(self) -> None:
        saving, self._saving = self._saving, None
        if saving:
            saving.result()

    def _start_saving(self) -> None:
        """Copy this worker's part of the checkpoint, and save it while training goes on."""
        self._finish_saving()
        self.worker_group.wait_for_all()  # The last checkpoint is now whole, so older ones may go.
        own = self.strategy.part_to_save
        tensors: dict[TensorFile, Tensors] = {
            "weights": own(self.strategy.weights()),
            "optimizer": own(self._updater.state()),
            "best_weights": own(self._best_weights),
            "carried": _on_host(self.objective.state()),
        }
        part = CheckpointPart(copy.deepcopy(self.progress), tensors, self.worker_group.part)
        self._saving = in_background(partial(self.callbacks.save, part))
