"""Mixes a translator's directions, so that every window and every update has each one's share.

Each direction's shards form one line, which is cut into as many equal stretches as an epoch has
windows. A window therefore takes only a part of most shards, and the next window goes on in the
same ones, which a node's cache still holds.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from seqcore.base.ragged import offsets_of

_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


def temperature_weights(rows: Sequence[float], temperature: float) -> list[float]:
    """Return how often to draw a row of each group, if one of the largest is drawn once.

    The groups' shares are then in proportion to rows ** (1 / temperature).
    """
    largest = max(rows)
    return [(largest / each) ** (1 - 1 / temperature) if each else 1.0 for each in rows]


class ShardDraws(NamedTuple):
    """Some of the draws from a shard. They go round its rows as often as its weight says."""

    shard: int
    start: int
    stop: int

    def rows(self, shard_rows: int) -> np.ndarray:
        """Return the rows drawn. They are spread over the shard, whose file may be sorted."""
        stride = round(shard_rows * _GOLDEN_RATIO)
        while math.gcd(stride, shard_rows) > 1:
            stride += 1
        return np.arange(self.start, self.stop) % shard_rows * stride % shard_rows


def _runs_of_draws(shard: int, rows: int, draws: int, first: int, windows: int) -> list[ShardDraws]:
    """Cut a shard's draws into a run for each pass over it, so that other shards come between."""
    edges = np.linspace(first, first + draws, min(-(-draws // rows), windows) + 1).astype(int)
    return [ShardDraws(shard, *ends) for ends in pairwise(edges.tolist())]


def _cut_evenly(runs: Sequence[ShardDraws], windows: int) -> list[list[ShardDraws]]:
    starts = offsets_of(np.array([run.stop - run.start for run in runs])).tolist()
    cuts = [starts[-1] * window // windows for window in range(windows + 1)]
    by_window: list[list[ShardDraws]] = [[] for _ in range(windows)]
    window = 0
    for run, start in zip(runs, starts, strict=False):
        at, end = start, start + run.stop - run.start
        while at < end:
            while cuts[window + 1] <= at:
                window += 1
            stop, shift = min(end, cuts[window + 1]), run.start - start
            by_window[window].append(ShardDraws(run.shard, at + shift, stop + shift))
            at = stop
    return by_window


def mixed_windows(
    rows: Sequence[int],
    weights: Sequence[float],
    directions: Sequence[int],
    window_rows: int,
    random: np.random.Generator,
) -> list[list[ShardDraws]]:
    """Return the windows of one epoch. The first three arguments have an entry for each shard."""
    expected = np.multiply(rows, weights)
    windows = max(math.ceil(expected.sum() / window_rows), 1)
    draws = (expected + random.random(len(rows))).astype(int).tolist()
    lines: dict[int, list[ShardDraws]] = {direction: [] for direction in directions}
    for shard, first in enumerate(random.integers(rows).tolist()):
        lines[directions[shard]] += _runs_of_draws(shard, rows[shard], draws[shard], first, windows)
    shuffled = ([runs[each] for each in random.permutation(len(runs))] for runs in lines.values())
    by_direction = [_cut_evenly(runs, windows) for runs in shuffled]
    return [[each for own in by_direction for each in own[window]] for window in range(windows)]


def interleaved(
    rows: np.ndarray, directions: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Spread each direction's rows evenly, and keep their order. `directions` has each row's."""
    counts = np.bincount(directions)
    grouped = np.argsort(directions, kind="stable")
    ranks = np.arange(len(rows)) - np.repeat(offsets_of(counts)[:-1], counts)
    places = (ranks + np.repeat(random.random(len(counts)), counts)) / np.repeat(counts, counts)
    return rows[grouped[np.argsort(places, kind="stable")]]
