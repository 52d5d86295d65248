"""What a run's curves say about its length: whether it stopped too early, or too late."""

import math
from typing import NamedTuple

import numpy as np

from seqcore.metrics.table import metric_named
from seqmill.base.json_values import JsonDict

Curve = dict[int, float]  # By step.

# Changes in a cost, which is in nats. 0.05 is about 5% of a perplexity.
_CLEAR_FALL = 0.05  # Over the last quarter of the steps.
_CLEAR_RISE = 0.1  # From the lowest point to the last.
_CLEAR_LOSS_OF_ACCURACY = 0.01
_CLEAR_GAIN_IN_BLEU, _HIGH_BLEU = 2, 90
# A model that has seen its rows this often, and finds new ones this much harder, has memorised.
_MANY_EPOCHS, _WIDE_GAP = 10, math.log(4)


class Evidence(NamedTuple):
    text: str
    step: int | None = None  # The step at which the model was best, if the curves show one.


def _mean_between(curve: Curve, start: float, end: float) -> tuple[float, float] | None:
    """Return the mean of the points in (start, end], or else the one before, and its variance."""
    points = [value for step, value in curve.items() if start < step <= end]
    if not (points := points or [value for step, value in curve.items() if step <= end][-1:]):
        return None
    # One point's noise is unknown, so it is taken to be as large as a clear rise.
    variance = np.var(points, ddof=1) / len(points) if len(points) > 1 else _CLEAR_RISE**2
    return float(np.mean(points)), float(variance)


class LearningCurves:
    """Costs are the log of the perplexity, or the loss in a task that has no perplexity."""

    def __init__(self, record: JsonDict) -> None:
        self._curves, self._training = record.get("curves", {}), record.get("training", {})
        has_perplexity = any(key.endswith(".perplexity") for key in self._curves)
        self._metric = metric_named("perplexity" if has_perplexity else "loss")
        self._valid, self._train = map(self._costs, ("valid.checkpoint", "train"))
        self._last: int = self._training.get("steps", 0)

    def _curve(self, key: str) -> Curve:
        """Step 0 is left out, since its scores are the parent's."""
        return {step: x for step, x in self._curves.get(key, ()) if step and x is not None}

    def _costs(self, group: str) -> Curve:
        curve = self._curve(f"{group}.{self._metric.name}")
        is_logarithmic = self._metric.name == "loss"
        return curve if is_logarithmic else {step: math.log(x) for step, x in curve.items()}

    def _value(self, cost: float) -> str:
        return self._metric.format(cost if self._metric.name == "loss" else math.exp(cost))

    def _valid_change(self, verb: str, start: int, end: int) -> str:
        before, after = (f"{self._value(self._valid[x])} at step {x:,}" for x in (start, end))
        return f"valid {self._metric.title} {verb} from {before} to {after}"

    def _valid_rise(self) -> Evidence | None:
        lowest, last = min(self._valid, key=self._valid.__getitem__), max(self._valid)
        if self._valid[last] - self._valid[lowest] < _CLEAR_RISE:
            return None
        then, now = (_mean_between(self._train, 0.75 * step, step) for step in (lowest, last))
        if not (then and now) or now[0] >= then[0]:
            return None  # Training got worse too, so it went astray and did not overfit.
        # A classifier's loss rises as it grows sure of itself, which costs nothing by itself.
        accuracy = self._curve("valid.checkpoint.accuracy") if self._metric.name == "loss" else {}
        if accuracy and max(accuracy.values()) - accuracy[max(accuracy)] < _CLEAR_LOSS_OF_ACCURACY:
            return None
        text = f"{self._valid_change('rose', lowest, last)}, while that of training fell"
        return Evidence(text, lowest)

    def _wide_gap(self) -> Evidence | None:
        epochs = max(self._curve("train.epoch").values(), default=0)
        train, valid = _mean_between(self._train, 0.9 * self._last, self._last), self._valid
        if epochs < _MANY_EPOCHS or not train or min(valid.values()) - train[0] < _WIDE_GAP:
            return None
        return Evidence(
            f"after {epochs:,.0f} epochs, its {self._metric.title} is {self._value(train[0])} on "
            f"the training rows and {self._value(valid[max(valid)])} on valid"
        )

    def overfitting(self) -> Evidence | None:
        if not self._valid:
            return None
        return self._valid_rise() or (None if self._valid_fall() else self._wide_gap())

    def _late_checkpoint(self) -> int | None:
        """Return the checkpoint in the second half that is nearest to the last quarter's start."""
        late = [step for step in self._valid if self._last / 2 <= step < self._last]
        return min(late, key=lambda step: abs(step - 0.75 * self._last), default=None)

    def _valid_fall(self) -> Evidence | None:
        if (start := self._late_checkpoint()) is None:
            return None
        end = max(self._valid)
        # A longer stretch must show more, and a short one no less, since noise does not shrink.
        quarters = max(4 * (end - start) / self._last, 1)
        is_clear = self._valid[start] - self._valid[end] >= _CLEAR_FALL * quarters
        if self._valid[end] > min(self._valid.values()):
            return None
        if is_clear:
            return Evidence(self._valid_change("fell", start, end))
        # A perplexity near 1 has little room to fall, while whole words may still be wrong.
        bleu = self._curve("valid.checkpoint.bleu")
        if bleu and bleu[start] + _CLEAR_GAIN_IN_BLEU * quarters <= bleu[end] < _HIGH_BLEU:
            before, after = (f"{bleu[step]:.1f} at step {step:,}" for step in (start, end))
            return Evidence(f"valid BLEU rose from {before} to {after}")
        return None

    def _training_fall(self) -> Evidence | None:
        last = self._last
        then = _mean_between(self._train, 0.5 * last, 0.75 * last)
        now = _mean_between(self._train, 0.75 * last, last)
        if not (then and now) or then[0] - now[0] < max(_CLEAR_FALL, math.sqrt(then[1] + now[1])):
            return None
        return Evidence(
            f"its training {self._metric.title} fell from {self._value(then[0])} to "
            f"{self._value(now[0])} in the last quarter of the steps"
        )

    def still_improving(self) -> Evidence | None:
        """Valid scores decide. Without a late checkpoint, a short run's training cost does."""
        if not self._train or self._training["stopped_by"] == "patience" or self.overfitting():
            return None
        if (start := self._late_checkpoint()) and self._last - start >= self._last / 10:
            return self._valid_fall()
        is_short = max(self._curve("train.epoch").values(), default=0) < _MANY_EPOCHS
        return self._valid_fall() or (self._training_fall() if is_short else None)
