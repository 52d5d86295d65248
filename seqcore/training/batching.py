"""Which rows make each update.

The plan follows from the seed, the epoch and the rows' lengths. Every worker makes the same one
and takes its share of each update, so the number of workers changes no update's content.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from seqcore.errors import InputError
from seqcore.ragged import Ragged

# Rows are shuffled within a window of shards, which is all of the corpus that a worker holds.
WINDOW_ROWS = 1_000_000


@dataclass(frozen=True)
class Shard:
    rows: int
    load: Callable[[], Sequence[Ragged]]  # One entry per side.


@dataclass(frozen=True)
class Position:
    """The next batch to train on."""

    epoch: int = 0
    window: int = 0
    batch: int = 0


def cut_batches(order: np.ndarray, lengths: np.ndarray, tokens: int) -> list[np.ndarray]:
    """Cut `order`, whose lengths never fall, into runs that take at most `tokens` once padded.

    A row that is longer than `tokens` makes a batch of its own.
    """
    ordered = lengths[order]
    batches, start = [], 0
    while start < len(order):
        candidates = ordered[start : start + tokens // ordered[start]]
        padded_sizes = candidates * np.arange(1, len(candidates) + 1)
        size = max(int(np.searchsorted(padded_sizes, tokens, side="right")), 1)
        batches.append(order[start : start + size])
        start += size
    return batches


def padded_lengths(sides: Sequence[Ragged]) -> np.ndarray:
    """Return the room that each row takes in a batch: its longest side and one <eos>."""
    return np.max([side.lengths for side in sides], axis=0) + 1


def _windows(shards: Sequence[Shard], seed: int, epoch: int) -> list[list[int]]:
    order = np.random.default_rng([seed, epoch]).permutation(len(shards))
    total = sum(shard.rows for shard in shards)
    parts = np.array_split(order, min(-(-total // WINDOW_ROWS), len(shards)) or 1)
    return [sorted(part.tolist()) for part in parts]


def plan_batches(
    shards: Sequence[Shard], *, tokens: int, max_length: int, seed: int, start: Position
) -> Iterator[tuple[list[Ragged], Position]]:
    """Yield without end each update's rows, one Ragged per side, and the position after it."""
    loaded: list[int] = []
    for epoch in count(start.epoch):
        usable_rows = 0
        for window, members in enumerate(_windows(shards, seed, epoch)):
            if (epoch, window) < (start.epoch, start.window):
                continue
            if members != loaded:
                parts = zip(*(shards[member].load() for member in members), strict=True)
                sides, loaded = [Ragged.concatenate(side) for side in parts], members
            random = np.random.default_rng([seed, epoch, window + 1])
            lengths = padded_lengths(sides)
            rows = random.permutation(np.flatnonzero(lengths <= max_length + 1))
            usable_rows += len(rows)
            batches = cut_batches(rows[np.argsort(lengths[rows], kind="stable")], lengths, tokens)
            order = random.permutation(len(batches))
            first = start.batch if (epoch, window) == (start.epoch, start.window) else 0
            for index in range(first, len(batches)):
                batch = batches[order[index]]
                yield [side.take(batch) for side in sides], Position(epoch, window, index + 1)
        if not usable_rows and epoch > start.epoch:
            raise InputError(
                f"No row has at most train.max_length ({max_length}) tokens. Raise it."
            )
