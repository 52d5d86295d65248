"""Which rows make each update.

The plan follows from the seed, the epoch and the rows' lengths. Every worker makes the same one
and takes its share of each update, so the number of workers changes no update's content.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from seqcore.base.errors import InputError
from seqcore.base.ragged import Ragged
from seqcore.training.config import TrainConfig

# Rows are shuffled within a window of shards, which is all of the corpus that a worker holds.
WINDOW_ROWS = 1_000_000


@dataclass(frozen=True)
class Shard:
    rows: int
    load: Callable[[], Sequence[Ragged]]  # One entry per side.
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
    """Cut `order` into runs of at most `tokens`. If they are padded, its sizes must never fall.

    A row that is longer than `tokens` makes a batch of its own.
    """
    ordered = sizes[order]
    batches, start = [], 0
    while start < len(order):
        candidates = ordered[start : start + tokens]
        room = candidates * np.arange(1, len(candidates) + 1) if is_padded else candidates.cumsum()
        size = max(int(np.searchsorted(room, tokens, side="right")), 1)
        batches.append(order[start : start + size])
        start += size
    return batches


def sorted_batches(sizes: np.ndarray, tokens: int, is_padded: bool) -> list[np.ndarray]:
    """Return every row once, in batches of rows of like size."""
    return cut_batches(np.argsort(sizes, kind="stable"), sizes, tokens, is_padded)


def row_sizes(sides: Sequence[Ragged]) -> np.ndarray:
    """Return the room that each row takes in a batch: its longest side and one <eos>."""
    return np.max([side.lengths for side in sides], axis=0) + 1


def _windows(shards: Sequence[Shard], seed: int, epoch: int) -> list[list[int]]:
    """A shard enters once for each started unit of its weight, which spreads it over the epoch."""
    entries = np.repeat(np.arange(len(shards)), [math.ceil(shard.weight) for shard in shards])
    order = np.random.default_rng([seed, epoch]).permutation(entries)
    total = sum(shards[entry].rows for entry in entries.tolist())
    parts = np.array_split(order, min(-(-total // WINDOW_ROWS), len(entries)) or 1)
    return [sorted(part.tolist()) for part in parts]


@dataclass(frozen=True)
class ShuffleWindow:
    """The rows of some shards, in the shards' order."""

    sides: list[Ragged]
    rows: list[int]  # For each shard.
    chances: list[float]  # For each shard, that a row of it is used.
    random: np.random.Generator
    start: Position  # The first batch that is still to come.

    def after(self, batch: int) -> Position:
        return replace(self.start, batch=batch + 1)


def load_windows(shards: Sequence[Shard], seed: int, start: Position) -> Iterator[ShuffleWindow]:
    """Yield one epoch's windows after another, without end."""
    loaded: list[int] = []
    for epoch in count(start.epoch):
        for window, members in enumerate(_windows(shards, seed, epoch)):
            if (epoch, window) < (start.epoch, start.window):
                continue
            if members != loaded:
                once = {member: shards[member].load() for member in set(members)}
                parts = zip(*(once[member] for member in members), strict=True)
                sides, loaded = [Ragged.concatenate(side) for side in parts], members
                rows = [len(once[member][0]) for member in members]
            chances = [shards[each].weight / math.ceil(shards[each].weight) for each in members]
            random = np.random.default_rng([seed, epoch, window + 1])
            is_resumed = (epoch, window) == (start.epoch, start.window)
            yield ShuffleWindow(
                sides, rows, chances, random, start if is_resumed else Position(epoch, window)
            )


def plan_batches(
    shards: Sequence[Shard],
    config: TrainConfig,
    seed: int,
    start: Position,
    measure: Callable[[Sequence[Ragged]], np.ndarray] = row_sizes,
) -> Iterator[tuple[list[Ragged], Position]]:
    """Yield without end each update's rows, one Ragged per side, and the position after it."""
    limit, has_usable_rows = config.max_length + 1, False
    for window in load_windows(shards, seed, start):
        if not has_usable_rows and window.start.epoch > start.epoch + 1:
            raise InputError(
                f"No row has at most train.max_length ({config.max_length}) tokens. Raise it, "
                'or set train.too_long = "truncate".'
            )
        sizes, random = measure(window.sides), window.random
        if config.too_long == "truncate":
            sizes = sizes.clip(max=limit)
        if config.fixed_length:
            sizes = sizes.clip(min=limit)
        has_usable_rows |= bool((sizes <= limit).any())
        is_drawn = random.random(len(sizes)) < np.repeat(window.chances, window.rows)
        rows = random.permutation(np.flatnonzero(is_drawn))
        rows = rows[sizes[rows] <= limit]
        if config.sort_by_length:
            rows = rows[np.argsort(sizes[rows], kind="stable")]
        batches = cut_batches(rows, sizes, config.batch_tokens, config.sort_by_length)
        order = random.permutation(len(batches))
        for index in range(window.start.batch, len(batches)):
            yield [side.take(batches[order[index]]) for side in window.sides], window.after(index)
