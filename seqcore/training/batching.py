"""Plans which rows go into each update.

The plan depends only on the seed, the epoch and the rows' lengths. Every worker computes the same
plan and takes its share of each update, so the number of workers does not change any update.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from seqcore.base.errors import InputError
from seqcore.base.ragged import Ragged
from seqcore.training.config import TrainConfig

# Rows are shuffled within a window of shards. A worker holds only one window in memory.
WINDOW_ROWS = 1_000_000


@dataclass(frozen=True)
class Shard:
    rows: int
    load: Callable[[], Sequence[Ragged]]  # Returns the ids of each side.
    weight: float = 1.0  # How many times an epoch has each row, on average.


@dataclass(frozen=True)
class Position:
    """The next batch to train on."""

    epoch: int = 0
    window: int = 0
    batch: int = 0


def cut_batches(
    order: np.ndarray, sizes: np.ndarray, tokens: int, is_padded: bool
) -> list[np.ndarray]:
    """Cut the rows in `order` into batches of at most `tokens` tokens.

    With `is_padded`, the rows must be sorted by size. A row longer than `tokens` is a batch alone.
    """
    ordered = sizes[order]
    batches, start = [], 0
    while start < len(order):
        ahead = ordered[start : start + tokens]
        totals = ahead * np.arange(1, len(ahead) + 1) if is_padded else ahead.cumsum()
        size = max(int(np.searchsorted(totals, tokens, side="right")), 1)
        batches.append(order[start : start + size])
        start += size
    return batches


def sorted_batches(sizes: np.ndarray, tokens: int, is_padded: bool) -> list[np.ndarray]:
    """Return the indices of all rows, in batches of rows of similar size."""
    return cut_batches(np.argsort(sizes, kind="stable"), sizes, tokens, is_padded)


def row_sizes(sides: Sequence[Ragged]) -> np.ndarray:
    """Return the tokens that each row takes in a batch: its longest side plus <eos>."""
    return np.max([side.lengths for side in sides], axis=0) + 1


def _windows(shards: Sequence[Shard], seed: int, epoch: int) -> list[list[int]]:
    """Return each window's shard indices. A shard appears ceil(weight) times over the epoch."""
    entries = np.repeat(np.arange(len(shards)), [math.ceil(shard.weight) for shard in shards])
    order = np.random.default_rng([seed, epoch]).permutation(entries)
    total = sum(shards[entry].rows for entry in entries.tolist())
    parts = np.array_split(order, min(-(-total // WINDOW_ROWS), len(entries)) or 1)
    return [sorted(part.tolist()) for part in parts]


@dataclass(frozen=True)
class ShuffleWindow:
    """The concatenated rows of the shards that are shuffled together."""

    sides: list[Ragged]
    rows: list[int]  # Each shard's number of rows.
    keep_probabilities: list[float]  # For each shard, the probability that a row of it is used.
    random: np.random.Generator
    start: Position  # The first batch that is still to come.

    def after(self, batch: int) -> Position:
        return replace(self.start, batch=batch + 1)


def load_windows(shards: Sequence[Shard], seed: int, start: Position) -> Iterator[ShuffleWindow]:
    """Yield the windows of every epoch from `start` on, without end."""
    loaded: list[int] = []
    for epoch in count(start.epoch):
        for window, members in enumerate(_windows(shards, seed, epoch)):
            if (epoch, window) < (start.epoch, start.window):
                continue
            if members != loaded:
                sides_by_shard = {member: shards[member].load() for member in set(members)}
                parts = zip(*(sides_by_shard[member] for member in members), strict=True)
                sides, loaded = [Ragged.concatenate(side) for side in parts], members
                rows = [len(sides_by_shard[member][0]) for member in members]
            keep = [shards[each].weight / math.ceil(shards[each].weight) for each in members]
            random = np.random.default_rng([seed, epoch, window + 1])
            is_resumed = (epoch, window) == (start.epoch, start.window)
            first = start if is_resumed else Position(epoch, window)
            yield ShuffleWindow(sides, rows, keep, random, first)


def plan_batches(
    shards: Sequence[Shard],
    config: TrainConfig,
    seed: int,
    start: Position,
    sizes_of: Callable[[Sequence[Ragged]], np.ndarray] = row_sizes,
) -> Iterator[tuple[list[Ragged], Position]]:
    """Yield each update's rows, as one Ragged per side, and the position after it, without end."""
    limit, has_usable_rows = config.max_length + 1, False
    for window in load_windows(shards, seed, start):
        if not has_usable_rows and window.start.epoch > start.epoch + 1:
            raise InputError(
                f"No row has at most train.max_length ({config.max_length}) tokens. Raise it, "
                'or set train.too_long = "truncate".'
            )
        sizes, random = sizes_of(window.sides), window.random
        if config.too_long == "truncate":
            sizes = sizes.clip(max=limit)
        if config.fixed_length:
            sizes = sizes.clip(min=limit)
        has_usable_rows |= bool((sizes <= limit).any())
        is_drawn = random.random(len(sizes)) < np.repeat(window.keep_probabilities, window.rows)
        rows = random.permutation(np.flatnonzero(is_drawn))
        rows = rows[sizes[rows] <= limit]
        if config.sort_by_length:
            rows = rows[np.argsort(sizes[rows], kind="stable")]
        batches = cut_batches(rows, sizes, config.batch_tokens, config.sort_by_length)
        order = random.permutation(len(batches))
        for index in range(window.start.batch, len(batches)):
            yield [side.take(batches[order[index]]) for side in window.sides], window.after(index)
