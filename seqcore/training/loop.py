"""The training loop. Storage, tracking and the cluster plug in from outside."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic

import numpy as np
import torch
from torch import nn

from seqcore.errors import TrainingError
from seqcore.training.checkpoint import Checkpoint, Metrics, Progress, Tensors
from seqcore.training.config import TrainConfig
from seqcore.training.meter import Meter
from seqcore.training.task import B, Task
from seqcore.training.team import Team
from seqcore.training.updater import Updater

# Enough for fp16's loss scale to halve its way down from its start.
_MOST_SKIPPED_IN_A_ROW = 20


@dataclass(frozen=True)
class Hooks:
    """Every worker calls `validate` and must get the same result. The leader calls the others."""

    validate: Callable[[], Metrics] | None = None
    log: Callable[[int, Metrics], None] = lambda step, metrics: None
    save: Callable[[Checkpoint], None] = lambda checkpoint: None


class Trainer(Generic[B]):
    """Trains a model that every worker has built with the same weights, by a resolved config."""

    def __init__(
        self,
        model: nn.Module,
        task: Task[B],
        config: TrainConfig,
        team: Team,
        seed: int,
        hooks: Hooks,
    ) -> None:
        self.model, self.task, self.config = model, task, config
        self.team, self.seed, self.hooks = team, seed, hooks
        self.progress = Progress()
        self._best_weights: Tensors = {}
        self._updater = Updater(model, config, team)

    def restore(self, checkpoint: Checkpoint) -> None:
        self.progress, self._best_weights = checkpoint.progress, checkpoint.best_weights
        self.model.load_state_dict(checkpoint.weights)
        self._updater.restore(checkpoint.optimizer)

    def run(self) -> Tensors:
        """Return the weights that validated best, or with no validation the last ones."""
        config, progress, meter = self.config, self.progress, Meter()
        updates = self.task.updates(progress.position)
        self.model.train()
        while progress.step < config.steps:
            update, step = next(updates), progress.step + 1
            self._seed_step(step)
            meter.add(update, self._updater.apply(self.task, update, config.rate(step)))
            progress.step, progress.position = step, update.after
            is_scheduled, is_last = step % config.checkpoint_every == 0, step == config.steps
            if is_scheduled or is_last or step % config.log_every == 0:
                rate, epoch = config.rate(step), update.after.epoch + 1
                self._log("train", {**meter.drain(), "learning_rate": rate, "epoch": epoch})
                self._require_finite(meter.skipped_in_a_row, is_last)
            # Weights that cannot make a step must not replace the last good checkpoint.
            if (is_scheduled or is_last) and not meter.skipped_in_a_row:
                if is_scheduled:
                    self._validate()
                self._save()
                meter.restart_clock()
        # After the last save, so that a longer run that resumes from it equals an unbroken one.
        if config.steps % config.checkpoint_every:
            self._validate()
        return self._best_weights or self._weights()

    def _seed_step(self, step: int) -> None:
        seed = int(np.random.SeedSequence([self.seed, step, self.team.rank]).generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if self.team.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def _require_finite(self, skipped: int, is_last: bool) -> None:
        if skipped >= (min(2, self.config.steps) if is_last else _MOST_SKIPPED_IN_A_ROW):
            raise TrainingError(
                f"The loss has not been finite since step {self.progress.step - skipped + 1}. "
                f"Lower train.learning_rate (now {self.config.learning_rate:g}), raise "
                'train.warmup, or set train.precision = "fp32".'
            )

    def _log(self, group: str, metrics: Metrics) -> None:
        named = {f"{group}.{name}": value for name, value in metrics.items()}
        self.progress.history.append((self.progress.step, named))
        if self.team.is_leader:
            self.hooks.log(self.progress.step, named)

    def _weights(self) -> Tensors:
        return {name: value.to("cpu", copy=True) for name, value in self.model.state_dict().items()}

    def _merit(self, metrics: Metrics) -> tuple[float, float]:
        """Higher is better, and perplexity settles a tie."""
        by = self.config.best_by
        return (0.0 if by == "perplexity" else metrics[by], -metrics["perplexity"])

    def _validate(self) -> None:
        if self.hooks.validate is None:
            return
        self.model.eval()
        metrics, progress = self.hooks.validate(), self.progress
        self.model.train()
        self._log("valid.checkpoint", metrics)
        if progress.best_step is None or self._merit(metrics) > self._merit(progress.best_metrics):
            progress.best_step, progress.best_metrics = progress.step, metrics
            self._best_weights = self._weights()

    def _save(self) -> None:
        if self.team.is_leader:
            optimizer = self._updater.state()
            self.hooks.save(
                Checkpoint(self.progress, self._weights(), optimizer, self._best_weights)
            )
