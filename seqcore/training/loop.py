"""The training loop. Storage, tracking and the cluster plug in from outside."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic

import numpy as np
import torch
from torch import nn

from seqcore.base.errors import TrainingError
from seqcore.metrics import LOWER_IS_BETTER
from seqcore.training.checkpoint import Checkpoint, Metrics, Progress, Tensors
from seqcore.training.config import TrainConfig
from seqcore.training.meter import Meter
from seqcore.training.objective import B, Objective, prefetched
from seqcore.training.updater import Updater
from seqcore.training.worker_group import WorkerGroup

# Enough for fp16's loss scale to halve its way down from its start.
_MOST_SKIPPED_IN_A_ROW = 20


@dataclass(frozen=True)
class Hooks:
    """Every worker calls `validate` and `recall`, and must get the same. The leader calls the rest.

    `recall` returns the weights that were saved at one of `Progress.to_average`'s steps.
    """

    validate: Callable[[], Metrics] | None = None
    log: Callable[[int, Metrics], None] = lambda step, metrics: None
    save: Callable[[Checkpoint], None] = lambda checkpoint: None
    recall: Callable[[int], Tensors] | None = None


class Trainer(Generic[B]):
    """Trains a model that every worker has built with the same weights, by a resolved config."""

    def __init__(
        self,
        model: nn.Module,
        task: Objective[B],
        config: TrainConfig,
        worker_group: WorkerGroup,
        seed: int,
        hooks: Hooks,
    ) -> None:
        self.model, self.task, self.config = model, task, config
        self.worker_group, self.seed, self.hooks = worker_group, seed, hooks
        self.progress = Progress()
        self.stopped_by: str | None = None  # The setting that ended `run`.
        self._best_weights: Tensors = {}
        self._updater = Updater(model, config, worker_group)

    def restore(self, checkpoint: Checkpoint) -> None:
        self.progress = checkpoint.progress
        # Copies, since loaded tensors are views of a file that will be pruned.
        self._best_weights = {name: each.clone() for name, each in checkpoint.best_weights.items()}
        self.model.load_state_dict(checkpoint.weights)
        self._updater.restore(checkpoint.optimizer)
        self.task.restore(checkpoint.carried)

    def run(self) -> Tensors:
        """Return the weights that validated best, or with no validation the last ones."""
        config, progress, meter = self.config, self.progress, Meter()
        updates = self.task.updates(progress.position)
        if self.worker_group.device.type != "cpu":
            updates = prefetched(updates)
        started = time.monotonic() - progress.seconds
        self.model.train()
        while not self._reason_to_stop():
            progress.patience_used = max(progress.patience_used, self._checkpoints_since_best())
            update, step = next(updates), progress.step + 1
            rate = config.rate(step, progress.affordable_steps)
            self._seed_step(step)
            meter.add(update, self._updater.apply(self.task, update, rate))
            progress.step, progress.position = step, update.after
            is_scheduled = step % config.checkpoint_every == 0
            if is_scheduled or step == self.last_step or step % config.log_every == 0:
                epoch = update.after.epoch + 1
                self._log("train", {**meter.drain(), "learning_rate": rate, "epoch": epoch})
                self._fit_to_budget(time.monotonic() - started)
                self._require_finite(meter.skipped_in_a_row)
            # Weights that cannot make a step must not replace the last good checkpoint.
            if (is_scheduled or step == self.last_step) and not meter.skipped_in_a_row:
                if is_scheduled:
                    self._consider("valid.checkpoint")
                    progress.to_average = [*progress.to_average, step][-config.average :]
                self._save()
                meter.restart_clock()
        self.stopped_by = self._reason_to_stop()
        # After the last save, so that a longer run that resumes from it equals an unbroken one.
        if progress.step not in progress.to_average:
            self._consider("valid.checkpoint")
        self._average()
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
        """Log the present weights' scores."""
        if self.hooks.validate is None:
            return None
        self.model.eval()
        metrics = self.hooks.validate()
        self.model.train()
        self._log(group, metrics)
        return metrics

    def _seed_step(self, step: int) -> None:
        seed = int(
            np.random.SeedSequence([self.seed, step, self.worker_group.rank]).generate_state(1)[0]
        )
        torch.default_generator.manual_seed(seed)
        if self.worker_group.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def _fit_to_budget(self, seconds: float) -> None:
        """Work out the step at which time will be up, at the pace so far by the leader's clock."""
        if not self.config.minutes:
            return
        progress = self.progress
        progress.seconds = self.worker_group.gather(seconds)[0]
        left = 60 * self.config.minutes - progress.seconds
        if left <= 0:
            progress.affordable_steps = progress.step
        elif progress.start_up_steps:
            steps = progress.step - progress.start_up_steps
            pace = (progress.seconds - progress.start_up_seconds) / steps
            progress.affordable_steps = progress.step + math.floor(left / pace)
        else:  # The first steps compile code, and say nothing of the pace.
            progress.start_up_steps, progress.start_up_seconds = progress.step, progress.seconds

    def _require_finite(self, skipped: int) -> None:
        is_last = self.progress.step == self.last_step
        if skipped >= (min(2, self.last_step) if is_last else _MOST_SKIPPED_IN_A_ROW):
            raise TrainingError(
                f"The loss has not been finite since step {self.progress.step - skipped + 1}. "
                f"Lower train.learning_rate (now {self.config.learning_rate:g}), raise "
                'train.warmup, or set train.precision = "fp32".'
            )

    def _log(self, group: str, metrics: Metrics) -> None:
        named = {f"{group}.{name}": value for name, value in metrics.items()}
        self.progress.history.append((self.progress.step, named))
        if self.worker_group.is_rank_zero:
            self.hooks.log(self.progress.step, named)

    def weights(self) -> Tensors:
        return {name: value.to("cpu", copy=True) for name, value in self.model.state_dict().items()}

    def _merit(self, metrics: Metrics) -> tuple[float, float]:
        """Higher is better, and perplexity or the loss settles a tie."""
        by, loss = self.config.best_by, metrics.get("perplexity", metrics.get("loss", 0))
        return metrics[by] * (-1 if by in LOWER_IS_BETTER else 1), -loss

    def _consider(self, group: str, checkpoints: int = 1) -> None:
        """Keep the present weights, a mean of that many checkpoints, if they validate best."""
        metrics, progress = self.validate(group), self.progress
        if not metrics:  # A valid set can have nothing to measure, such as no known word.
            progress.best_is_mean_of = checkpoints
        elif progress.best_step is None or self._merit(metrics) > self._merit(
            progress.best_metrics
        ):
            progress.best_step, progress.best_metrics = progress.step, metrics
            progress.best_is_mean_of, self._best_weights = checkpoints, self.weights()

    def _average(self) -> None:
        steps = sorted({*self.progress.to_average, self.progress.step})[-self.config.average :]
        if len(steps) == 1 or self.hooks.recall is None:
            return
        total = self.weights()
        for step in steps[:-1]:
            for name, value in self.hooks.recall(step).items():
                total[name] += value
        self.model.load_state_dict({name: value / len(steps) for name, value in total.items()})
        self._consider("valid.average", len(steps))

    def _save(self) -> None:
        carried = self.task.carried()
        if self.worker_group.is_rank_zero:
            optimizer = self._updater.state()
            self.hooks.save(
                Checkpoint(self.progress, self.weights(), optimizer, self._best_weights, carried)
            )
