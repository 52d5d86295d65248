from collections import Counter
from itertools import islice
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqcore.base.ragged import Ragged
from seqcore.training import batching
from seqcore.training.batching import Position, Shard, plan_batches
from seqcore.training.config import TrainConfig
from seqcore.training.mixing import mixed_windows, temperature_weights


def test_shares_follow_the_rows_to_the_power_of_one_over_the_temperature():
    rows = np.array([90_000, 900, 9])
    for temperature in (1, 2, 5):
        drawn = rows * temperature_weights(rows.tolist(), temperature)
        wanted = rows ** (1 / temperature)
        assert drawn / drawn.sum() == pytest.approx(wanted / wanted.sum())
        assert drawn[0] == rows[0]


SHARDS = st.tuples(st.integers(1, 60), st.sampled_from([0.3, 1, 2.5, 7]), st.integers(0, 3))


@given(st.lists(SHARDS, min_size=1, max_size=12), st.integers(5, 200))
def test_an_epoch_draws_each_row_by_its_weight_and_each_direction_evenly(shards, window_rows):
    rows, weights, directions = zip(*shards, strict=True)
    windows = mixed_windows(rows, weights, directions, window_rows, np.random.default_rng(0))
    drawn = [[(x.shard, row) for x in each for row in x.rows(rows[x.shard])] for each in windows]
    counts = Counter(each for window in drawn for each in window)
    for shard, (size, weight, _) in enumerate(shards):
        own = [counts[shard, row] for row in range(size)]
        assert np.floor(weight) <= min(own) <= max(own) <= np.ceil(weight)
        assert abs(sum(own) - size * weight) <= 1
    for direction in set(directions):
        sizes = [sum(directions[shard] == direction for shard, _ in each) for each in drawn]
        assert max(sizes) - min(sizes) <= 1


def shard_of(direction, rows, loads):
    """Each direction's rows have a length of their own, as languages do."""
    sides = [
        Ragged.from_lists([[direction] * (1 + direction % 7 + row % 2) for row in range(rows)])
    ]

    def load():
        loads[id(sides)] += 1
        return sides * 2

    return Shard(rows, load, direction=direction)


@pytest.mark.parametrize("keys", [{}, {"sort_by_length": False}, {"batch_tokens": 8192}])
def test_every_update_has_all_of_a_hundred_directions_in_a_corpus_of_many_windows(keys):
    loads, config = Counter(), TrainConfig(**{"batch_tokens": 2048} | keys)
    shards = [shard_of(direction, 200, loads) for direction in range(100) for _ in range(2)]
    with patch.object(batching, "WINDOW_ROWS", 4000):
        updates = list(islice(plan_batches(shards, config, 1, Position()), 12))
    full = [x for x, _ in updates if (x[0].lengths + 1).sum() > 0.9 * config.batch_tokens]
    assert len(full) > 6
    assert len({after.window for _, after in updates}) > 1
    for source, _, directions in full:
        assert (source.lengths + 1).sum() <= config.batch_tokens
        assert source.values[source.offsets[:-1]].tolist() == directions.values.tolist()
        counts = np.bincount(directions.values, minlength=100)
        assert counts.min() >= 1
        assert counts.max() - counts.min() <= config.parts_per_update


def test_a_mixed_plan_resumes_where_it_stopped():
    shards = [shard_of(direction, 30 + direction, Counter()) for direction in range(3)]

    def plan(start, count):
        updates = plan_batches(shards, TrainConfig(batch_tokens=40), 1, start)
        return [([x.to_lists() for x in sides], after) for sides, after in islice(updates, count)]

    with patch.object(batching, "WINDOW_ROWS", 40):
        whole = plan(Position(), 30)
        assert whole[-1][1].epoch > 1
        for stop in (1, 4, 13):
            assert plan(whole[stop - 1][1], 30 - stop) == whole[stop:]
