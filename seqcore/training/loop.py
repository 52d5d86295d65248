"""The training loop. Storage, tracking and validation are passed in as callbacks."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import repeat
from typing import Generic

import numpy as np
import torch
from torch import nn

from seqcore.base.errors import TrainingError
from seqcore.base.prefetch import run_prefetched
from seqcore.training.checkpoint import Checkpoint, Metrics, Progress, Tensors
from seqcore.training.config import TrainConfig
from seqcore.training.objective import B, Objective
from seqcore.training.schedule import learning_rate
from seqcore.training.step_metrics import StepMetrics
from seqcore.training.updater import WeightUpdater
from seqcore.training.worker_group import WorkerGroup

# This many skipped steps let fp16's loss scale halve all the way down from its initial value.
_MAX_SKIPPED_IN_A_ROW = 20


@dataclass(frozen=True)
class TrainerCallbacks:
    """The trainer's links to the outside. Only rank 0 calls `log` and `save`.

    Every worker calls `validate` and `load_weights`, and all must get the same result.
    `load_weights` returns the weights that were saved at a step in `Progress.to_average`.
    """

    validate: Callable[[], Metrics] | None = None
    log: Callable[[int, Metrics], None] = lambda step, metrics: None
    save: Callable[[Checkpoint], None] = lambda checkpoint: None
    load_weights: Callable[[int], Tensors] | None = None
    lower_is_better: bool = False  # For the metric of `validate` that `best_by` names.


class Trainer(Generic[B]):
    """Trains a model. Every worker must start from the same weights and a resolved config."""

    def __init__(
        self,
        model: nn.Module,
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
        self._updater = WeightUpdater(model, config, worker_group)

    def restore(self, checkpoint: Checkpoint) -> None:
        self.progress = checkpoint.progress
        # Loaded tensors are views of a checkpoint file that will be deleted, so copy them.
        self._best_weights = {name: each.clone() for name, each in checkpoint.best_weights.items()}
        self.model.load_state_dict(checkpoint.weights)
        self._updater.restore(checkpoint.optimizer)
        self.objective.load_state(checkpoint.objective_state)

    def run(self) -> Tensors:
        """Train. Return the weights that validated best, or the last ones if nothing validates."""
        config, progress, step_metrics = self.config, self.progress, StepMetrics()
        updates = self.objective.updates(progress.position)
        if self.worker_group.device.type != "cpu":
            # Another thread prepares the next update while the GPU trains on this one.
            updates = run_prefetched(repeat(updates.__next__), threads=1)
        started = time.monotonic() - progress.seconds
        self.model.train()
        while not self._reason_to_stop():
            progress.patience_used = max(progress.patience_used, self._checkpoints_since_best())
            update, step = next(updates), progress.step + 1
            rate = learning_rate(config, step, progress.affordable_steps)
            self._seed_step(step)
            step_metrics.add(update, self._updater.apply(self.objective, update, rate))
            progress.step, progress.position = step, update.after
            is_scheduled = step % config.checkpoint_every == 0
            if is_scheduled or step == self.last_step or step % config.log_every == 0:
                epoch = update.after.epoch + 1
                self._log("train", {**step_metrics.flush(), "learning_rate": rate, "epoch": epoch})
                self._fit_to_time_budget(time.monotonic() - started)
                self._require_finite(step_metrics.skipped_in_a_row)
            # Weights whose last step was not finite must not replace the last good checkpoint.
            if (is_scheduled or step == self.last_step) and not step_metrics.skipped_in_a_row:
                if is_scheduled:
                    self._keep_if_best("valid.checkpoint")
                    progress.to_average = [*progress.to_average, step][-config.average :]
                self._save()
                step_metrics.restart_clock()
        self.stopped_by = self._reason_to_stop()
        # This comes after the last save, so that resuming for more steps equals an unbroken run.
        if progress.step not in progress.to_average:
            self._keep_if_best("valid.checkpoint")
        self._try_average()
        return self._best_weights or self.weights()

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
        self.model.eval()
        metrics = self.callbacks.validate()
        self.model.train()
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

    def weights(self) -> Tensors:
        return {name: value.to("cpu", copy=True) for name, value in self.model.state_dict().items()}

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
            progress.best_is_mean_of, self._best_weights = checkpoints, self.weights()

    def _try_average(self) -> None:
        steps = sorted({*self.progress.to_average, self.progress.step})[-self.config.average :]
        if len(steps) == 1 or self.callbacks.load_weights is None:
            return
        total = self.weights()
        for step in steps[:-1]:
            for name, value in self.callbacks.load_weights(step).items():
                total[name] += value
        self.model.load_state_dict({name: value / len(steps) for name, value in total.items()})
        self._keep_if_best("valid.average", len(steps))

    def _save(self) -> None:
        state = self.objective.state()  # Every worker takes part in gathering it.
        if self.worker_group.is_rank_zero:
            weights, optimizer = self.weights(), self._updater.state()
            checkpoint = Checkpoint(self.progress, weights, optimizer, self._best_weights, state)
            self.callbacks.save(checkpoint)
