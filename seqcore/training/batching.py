"""Which rows make each update.

The plan follows from the seed, the epoch and the rows' lengths. Every worker makes the same one
and takes its share of each update, so the number of workers changes no update's content.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from seqcore.errors import InputError
from seqcore.ragged import Ragged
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


def _draw_rows(members: Sequence[Shard], random: np.random.Generator) -> np.ndarray:
    chances = [shard.weight / math.ceil(shard.weight) for shard in members]
    chance = np.repeat(chances, [shard.rows for shard in members])
    return random.permutation(np.flatnonzero(random.random(len(chance)) < chance))


def plan_batches(
    shards: Sequence[Shard], config: TrainConfig, seed: int, start: Position
) -> Iterator[tuple[list[Ragged], Position]]:
    """Yield without end each update's rows, one Ragged per side, and the position after it."""
    loaded: list[int] = []
    limit, has_usable_rows = config.max_length + 1, False
    for epoch in count(start.epoch):
        for window, members in enumerate(_windows(shards, seed, epoch)):
            if (epoch, window) < (start.epoch, start.window):
                continue
            if members != loaded:
                once = {member: shards[member].load() for member in set(members)}
                parts = zip(*(once[member] for member in members), strict=True)
                sides, loaded = [Ragged.concatenate(side) for side in parts], members
            random = np.random.default_rng([seed, epoch, window + 1])
            sizes = row_sizes(sides)
            if config.too_long == "truncate":
                sizes = sizes.clip(max=limit)
            has_usable_rows |= bool((sizes <= limit).any())
            rows = _draw_rows([shards[member] for member in members], random)
            rows = rows[sizes[rows] <= limit]
            if config.sort_by_length:
                rows = rows[np.argsort(sizes[rows], kind="stable")]
            batches = cut_batches(rows, sizes, config.batch_tokens, config.sort_by_length)
            order = random.permutation(len(batches))
            first = start.batch if (epoch, window) == (start.epoch, start.window) else 0
            for index in range(first, len(batches)):
                batch = batches[order[index]]
                yield [side.take(batch) for side in sides], Position(epoch, window, index + 1)
        if not has_usable_rows and epoch > start.epoch:
            raise InputError(
                f"No row has at most train.max_length ({config.max_length}) tokens. Raise it, "
                'or set train.too_long = "truncate".'
            )
