"""A model from rows that fit in memory, by the steps that a cluster spreads over its tasks."""

from pathlib import Path

from seqcore.base.ragged import Ragged
from seqcore.counted.ngram.config import NgramConfig
from seqcore.counted.ngram.counting import count_levels
from seqcore.counted.ngram.smoothing import Totals, smooth, tally
from seqcore.counted.ngram.weights import write_weights
from seqcore.counted.ngram.windows import Windows, count_windows


def estimate(path: Path, rows: Ragged, size: int, config: NgramConfig) -> None:
    """Write the weights for a vocabulary of `size` entries."""
    levels = count_levels(Windows.merge(list(count_windows(rows, config.order))))
    totals = Totals.of([tally(levels)], size, config)
    smoothed = list(smooth(levels, totals, config))
    write_weights(path, lambda order: [smoothed[order - 1]], totals, config)
