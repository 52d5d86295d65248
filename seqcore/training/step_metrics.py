"""Collects the steps' losses, and reads them from the device only when metrics are logged."""

import math
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from seqcore.models.devices import peak_memory
from seqcore.training.checkpoint import Metrics
from seqcore.training.objective import Update
from seqcore.training.worker_group import WorkerGroup

T = TypeVar("T")


class _Step(NamedTuple):
    counts: dict[str, int]
    tokens: int
    flops: float
    sums_and_norm: Tensor


class StepMetrics:
    """Its clock never stops, so the throughput includes validation and saving."""

    def __init__(self, group: WorkerGroup) -> None:
        self.skipped_in_a_row = 0
        self._group, self._steps = group, list[_Step]()
        self._since, self._seconds_waited = time.perf_counter(), 0.0

    def wait_for(self, updates: Iterator[T]) -> T:
        started, update = time.perf_counter(), next(updates)
        self._seconds_waited += time.perf_counter() - started
        return update

    def add(self, update: Update[Any], sums_and_norm: Tensor) -> None:
        """Record a step. `sums_and_norm` has each loss term's sum, and then the gradient's norm."""
        self._steps.append(_Step(dict(update.counts), update.tokens, update.flops, sums_and_norm))

    def flush(self) -> Metrics:
        """Return the metrics of the steps since the last call. Every worker must call this."""
        metrics = self._losses() | self._speed()
        self._steps.clear()
        return metrics

    def _losses(self) -> Metrics:
        step_values = torch.stack([step.sums_and_norm for step in self._steps]).tolist()
        sums: dict[str, float] = {}
        counts: Counter[str] = Counter()
        skipped = 0
        for step, (*terms, norm) in zip(self._steps, step_values, strict=True):
            if not math.isfinite(norm):
                skipped += 1
                self.skipped_in_a_row += 1
                continue
            self.skipped_in_a_row = 0
            counts.update({**step.counts, "gradient_norm": 1})
            for name, value in zip([*step.counts, "gradient_norm"], [*terms, norm], strict=True):
                sums[name] = sums.get(name, 0.0) + value
        metrics = {name: total / counts[name] for name, total in sums.items() if counts[name]}
        if "nll" in metrics:  # The cap keeps the result within a float's range.
            metrics["perplexity"] = math.exp(min(metrics.pop("nll"), 700))
        if skipped:
            metrics["skipped_steps"] = skipped
        return metrics

    def _speed(self) -> Metrics:
        group, now = self._group, time.perf_counter()
        seconds = now - self._since
        own = self._seconds_waited / seconds, peak_memory(group.device) / 1e9
        self._since, self._seconds_waited = now, 0.0
        waits, memories = zip(*group.gather(own), strict=True)
        metrics = {
            "tokens_per_second": sum(step.tokens for step in self._steps) / seconds,
            "data_wait": max(waits),
            "peak_memory_gb": max(memories),
        }
        if flops := sum(step.flops for step in self._steps) / seconds:
            metrics["tflops"] = flops / 1e12
            if all(peaks := [each.peak_flops or 0 for each in group.hardware]):
                metrics["utilisation"] = flops / sum(peaks)
        return metrics
