"""What the user sees while a network trains: a bar, and a line for each validation."""

import logging

from seqcore.metrics.table import METRICS, metric_named
from seqcore.training.config import TrainConfig
from seqmill.base.progress import ProgressBar
from seqmill.stages.train.batch_sizes import small_batch_advice
from seqmill.stages.train.spec import STAGE_NAME, Metrics, StepReached, WorkersStarted

log = logging.getLogger(__name__)


class TrainingBar(ProgressBar):
    def __init__(self, config: TrainConfig) -> None:
        super().__init__(STAGE_NAME, config.steps, "steps")
        self._config, self._is_timed = config, False
        self._notes = {"doing": "starting", "epoch": "", "loss": "", "valid": ""}
        self._write_note()

    def _write_note(self, **changed: str) -> None:
        self._notes |= changed
        self.note = ", ".join(filter(None, self._notes.values()))

    def start(self, started: WorkersStarted) -> None:
        resumed = f", from the checkpoint of step {started.step}" if started.step else ""
        log.info("Training on %s%s.", started.hardware, resumed)
        if started.lacks_output_layer:
            log.warning(
                "The parent model has no layer that predicts tokens, so that starts afresh."
            )
        advice = small_batch_advice(self._config, started.gpus)
        for warning in filter(None, [*started.warnings, advice]):
            log.warning("%s", warning)
        self._is_timed = False
        self.time_from(started.step)
        for _, metrics in started.history:
            self._note_metrics(metrics)

    def reach(self, reached: StepReached) -> None:
        self.done, self.total = reached.step, reached.last_step
        # The first step may include compilation, and the parent's validation comes before it.
        if not self._is_timed:
            self.time_from(reached.step)
            self._is_timed = not reached.is_validating
        self._write_note(
            doing="validating" if reached.is_validating else "", epoch=f"epoch {reached.epoch}"
        )

    def _scores(self, metrics: Metrics, group: str) -> dict[str, str]:
        return {
            metric.name: metric.progress_format.format(metrics[key])
            for metric in map(metric_named, dict.fromkeys([*METRICS, self._config.best_by]))
            if metric.progress_format and (key := f"valid.{group}.{metric.name}") in metrics
        }

    def _note_metrics(self, metrics: Metrics) -> None:
        if "train.loss" in metrics:
            loss, speed = metrics["train.loss"], metrics["train.tokens_per_second"]
            self._write_note(loss=f"loss {loss:.2f}, {speed:,.0f} tokens/s")
        if scores := self._scores(metrics, "checkpoint"):
            score = scores.get(self._config.best_by) or next(iter(scores.values()))
            self._write_note(valid=f"last valid {score}", doing="")

    def show_metrics(self, step: int, metrics: Metrics) -> None:
        if skipped := metrics.get("train.skipped_steps"):
            message = "%d update(s) up to step %d were not finite, and are skipped."
            log.warning(message, skipped, step)
        self._note_metrics(metrics)
        titles = {"checkpoint": f"Step {step}", "average": "The averaged checkpoints"}
        for group, title in titles.items():
            if scores := self._scores(metrics, group):
                log.info("%s: valid %s.", title, ", ".join(scores.values()))
