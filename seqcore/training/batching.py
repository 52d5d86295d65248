"""Plans which rows go into each update.

The plan depends only on the seed, the epoch and the rows' lengths. Every worker computes the same
plan and takes its share of each update, so the number of workers does not change any update.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, repeat
from typing import TypeVar

import numpy as np

from seqcore.base.errors import InputError
from seqcore.base.prefetch import run_prefetched
from seqcore.base.ragged import Ragged
from seqcore.training.config import TrainConfig
from seqcore.training.mixing import ShardDraws, interleaved, mixed_windows

# Rows are shuffled within a window of shards. A worker holds that window and the next in memory.
WINDOW_ROWS = 1_000_000
# Raise this with any change to how shards form windows, or how parts form an update.
MIXING_VERSION = 2

T = TypeVar("T")
Load = Callable[[], Sequence[Ragged]]  # Returns the ids of each side of a shard.
# Runs a window's loads. It also gets a number that differs from window to window.
LoadAll = Callable[[Sequence[Load], int], list[Sequence[Ragged]]]


@dataclass(frozen=True)
class Shard:
    rows: int
    load: Load
    weight: float = 1.0  # How many times an epoch has each row, on average.
    direction: int | None = None  # Its index, if a translator is trained in several.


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


def window_count(rows: Sequence[int], weights: Sequence[float]) -> int:
    """Return the windows in an epoch, for shards of these sizes and weights."""
    copies = np.ceil(weights).astype(int)
    return min(-(-int(np.dot(rows, copies)) // WINDOW_ROWS), int(copies.sum())) or 1


def _windows(shards: Sequence[Shard], seed: int, epoch: int) -> list[list[int]]:
    """Return each window's shard indices. A shard appears ceil(weight) times over the epoch.

    Shards are listed source by source. Each run of them is dealt out over all windows, so that
    every window has about the corpus's mix of sources.
    """
    entries = np.repeat(np.arange(len(shards)), [math.ceil(shard.weight) for shard in shards])
    windows = window_count([x.rows for x in shards], [x.weight for x in shards])
    runs = np.pad(entries, (0, -len(entries) % windows), constant_values=-1).reshape(-1, windows)
    dealt = np.random.default_rng([seed, epoch]).permuted(runs, axis=1)
    return [column[column >= 0].tolist() for column in dealt.T]


@dataclass(frozen=True)
class ShuffleWindow:
    """The concatenated rows of the shards that are shuffled together."""

    sides: list[Ragged]
    rows: list[int]  # Each shard's number of rows.
    keep_probabilities: list[float]  # For each shard, the probability that a row of it is used.
    random: np.random.Generator
    start: Position  # The first batch that is still to come.
    is_mixed: bool = False  # A last side then has one value in each row: its direction.

    def after(self, batch: int) -> Position:
        return replace(self.start, batch=batch + 1)


def load_alone(loads: Sequence[Load], _: int) -> list[Sequence[Ragged]]:
    return [load() for load in loads]


def _window_start(
    seed: int, start: Position, epoch: int, window: int
) -> tuple[np.random.Generator, Position]:
    """Return a window's random generator, and the position at which the run enters it."""
    is_resumed = (epoch, window) == (start.epoch, start.window)
    first = start if is_resumed else Position(epoch, window)
    return np.random.default_rng([seed, epoch, window + 1]), first


def _load_windows(
    shards: Sequence[Shard], seed: int, start: Position, load_all: LoadAll
) -> Iterator[ShuffleWindow]:
    loaded: list[int] = []
    for epoch in count(start.epoch):
        for window, members in enumerate(_windows(shards, seed, epoch)):
            if (epoch, window) < (start.epoch, start.window):
                continue
            if members != loaded:
                distinct = sorted(set(members))
                loads = [shards[member].load for member in distinct]
                by_shard = dict(zip(distinct, load_all(loads, window * len(loads)), strict=True))
                parts = zip(*(by_shard[member] for member in members), strict=True)
                sides, loaded = [Ragged.concatenate(side) for side in parts], members
                rows = [len(by_shard[member][0]) for member in members]
                del by_shard, parts  # They would double the window's memory while it trains.
            keep = [shards[each].weight / math.ceil(shards[each].weight) for each in members]
            yield ShuffleWindow(sides, rows, keep, *_window_start(seed, start, epoch, window))


def _load_mixed_windows(
    shards: Sequence[Shard], seed: int, start: Position, load_all: LoadAll
) -> Iterator[ShuffleWindow]:
    sizes, weights = [each.rows for each in shards], [each.weight for each in shards]
    directions = [each.direction or 0 for each in shards]

    def load(draws: ShardDraws) -> list[Ragged]:
        rows = draws.rows(sizes[draws.shard])
        direction = np.full(len(rows), directions[draws.shard], np.int32)
        texts = (side.take(rows) for side in whole(draws.shard))
        return [*texts, Ragged(direction, np.arange(len(rows) + 1))]

    # A small corpus has many short epochs, so it stays in memory.
    is_small = sum(sizes) <= WINDOW_ROWS
    kept = load_all([each.load for each in shards], 0) if is_small else []
    whole = kept.__getitem__ if is_small else lambda shard: shards[shard].load()
    for epoch in count(start.epoch):
        random = np.random.default_rng([seed, epoch])
        windows = mixed_windows(sizes, weights, directions, WINDOW_ROWS, random)
        for window, members in enumerate(windows):
            if (epoch, window) < (start.epoch, start.window) or not members:
                continue
            # Dealing the loads from worker 0 each time tends to give a worker the shards that it
            # has already downloaded.
            parts = (load_alone if is_small else load_all)([partial(load, x) for x in members], 0)
            sides = [Ragged.concatenate(side) for side in zip(*parts, strict=True)]
            del parts
            random, first = _window_start(seed, start, epoch, window)
            yield ShuffleWindow(sides, [len(sides[0])], [1.0], random, first, is_mixed=True)


def prepared_windows(
    shards: Sequence[Shard],
    seed: int,
    start: Position,
    load_all: LoadAll,
    prepare: Callable[[ShuffleWindow], T],
) -> Iterator[tuple[ShuffleWindow, T]]:
    """Yield every epoch's windows from `start` on. A thread loads and prepares the next one."""
    load = _load_windows if shards[0].direction is None else _load_mixed_windows
    windows = ((each, prepare(each)) for each in load(shards, seed, start, load_all))
    return run_prefetched(repeat(windows.__next__), threads=1)


def _cut_updates(
    window: ShuffleWindow, sizes: np.ndarray, config: TrainConfig, sorts_each_side: bool
) -> list[np.ndarray] | None:
    """Return the rows of each of a window's updates, or None if every row is too long."""
    limit, random, parts = config.max_length + 1, window.random, config.parts_per_update
    if config.too_long == "truncate":
        sizes = sizes.clip(max=limit)
    if config.fixed_length:
        sizes = sizes.clip(min=limit)
    if not (sizes <= limit).any():
        return None
    is_drawn = random.random(len(sizes)) < np.repeat(window.keep_probabilities, window.rows)
    rows = random.permutation(np.flatnonzero(is_drawn))
    rows = rows[sizes[rows] <= limit]
    if config.sort_by_length:
        ties = [side.lengths[rows] for side in window.sides[::-1]] if sorts_each_side else []
        rows = rows[np.lexsort([*ties, sizes[rows]])]
    if window.is_mixed:
        # Languages differ in length, so a batch takes each direction's rows of one rank instead.
        rows = interleaved(rows, window.sides[-1].values[rows], random)
    is_padded = config.sort_by_length and not window.is_mixed
    batches = cut_batches(rows, sizes, config.batch_tokens // parts, is_padded)
    order = random.permutation(len(batches))
    if parts == 1 or not batches:
        return [batches[index] for index in order]
    # A row that is longer than a part makes a larger part, so parts are joined by their sizes.
    part_sizes = np.array([len(x) * sizes[x[-1]] if is_padded else sizes[x].sum() for x in batches])
    updates = cut_batches(order, part_sizes, config.batch_tokens, is_padded=False)
    return [np.concatenate([batches[index] for index in update]) for update in updates]


def plan_batches(
    shards: Sequence[Shard],
    config: TrainConfig,
    seed: int,
    start: Position,
    sizes_of: Callable[[Sequence[Ragged]], np.ndarray] = row_sizes,
    load_all: LoadAll = load_alone,
    sorts_each_side: bool = False,
) -> Iterator[tuple[list[Ragged], Position]]:
    """Yield each update's rows, as one Ragged per side, and the position after it, without end.

    With `sorts_each_side`, rows of one size are sorted by their sides' lengths, to save padding.
    """

    def cut(window: ShuffleWindow) -> list[np.ndarray] | None:
        return _cut_updates(window, sizes_of(window.sides), config, sorts_each_side)

    has_usable_rows = False
    for window, updates in prepared_windows(shards, seed, start, load_all, cut):
        if not has_usable_rows and window.start.epoch > start.epoch + 1:
            raise InputError(
                f"No row has at most train.max_length ({config.max_length}) tokens. Raise it, "
                'or set train.too_long = "truncate".'
            )
        has_usable_rows |= updates is not None
        for index, rows in list(enumerate(updates or ()))[window.start.batch :]:
            yield [side.take(rows) for side in window.sides], window.after(index)
