"""Collects the steps' losses, and reads them from the device only when metrics are logged."""

import math
import time
from collections import Counter
from typing import Any

import torch
from torch import Tensor

from seqcore.training.checkpoint import Metrics
from seqcore.training.objective import Update


class StepMetrics:
    def __init__(self) -> None:
        self.skipped_in_a_row = 0
        self._steps: list[tuple[dict[str, int], int, Tensor]] = []
        self.restart_clock()

    def restart_clock(self) -> None:
        self._since = time.perf_counter()

    def add(self, update: Update[Any], sums_and_norm: Tensor) -> None:
        """Record a step. `sums_and_norm` has each loss term's sum, and then the gradient's norm."""
        self._steps.append((dict(update.counts), update.tokens, sums_and_norm))

    def flush(self) -> Metrics:
        """Return the metrics of the steps since the last call."""
        step_values = torch.stack([sums_and_norm for *_, sums_and_norm in self._steps]).tolist()
        seconds = time.perf_counter() - self._since
        sums: dict[str, float] = {}
        counts: Counter[str] = Counter()
        skipped = 0
        for (step_counts, _, _), (*terms, norm) in zip(self._steps, step_values, strict=True):
            if not math.isfinite(norm):
                skipped += 1
                self.skipped_in_a_row += 1
                continue
            self.skipped_in_a_row = 0
            counts.update({**step_counts, "gradient_norm": 1})
            for name, value in zip([*step_counts, "gradient_norm"], [*terms, norm], strict=True):
                sums[name] = sums.get(name, 0.0) + value
        metrics = {name: total / counts[name] for name, total in sums.items() if counts[name]}
        if "nll" in metrics:  # The cap keeps the result within a float's range.
            metrics["perplexity"] = math.exp(min(metrics.pop("nll"), 700))
        if skipped:
            metrics["skipped_steps"] = skipped
        metrics["tokens_per_second"] = sum(tokens for _, tokens, _ in self._steps) / seconds
        self._steps.clear()
        self.restart_clock()
        return metrics
