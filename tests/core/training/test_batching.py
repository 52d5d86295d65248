from collections import Counter
from functools import partial
from itertools import islice, takewhile
from queue import Queue

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tiny
from seqcore.base.errors import InputError
from seqcore.training import batching
from seqcore.training.batching import Position, Shard, plan_batches
from seqcore.training.config import TrainConfig


def shards_of(lengths):
    """Give each row an id of its own, repeated to its length."""
    numbers = iter(range(10_000))
    return [
        tiny.shard(rows, [row[:1] for row in rows])
        for rows in ([[next(numbers)] * length for length in shard] for shard in lengths)
    ]


@given(
    lengths=st.lists(st.lists(st.integers(1, 12), min_size=1, max_size=15), min_size=1, max_size=5),
    tokens=st.integers(1, 40),
    window=st.sampled_from([4, 20, 1000]),
    cut=st.integers(0, 25),
    is_sorted=st.booleans(),
)
def test_an_epoch_has_each_row_once_within_budget_and_resumes_anywhere(
    lengths, tokens, window, cut, is_sorted
):
    def plan(start):
        config = TrainConfig(batch_tokens=tokens, sort_by_length=is_sorted)
        batches = plan_batches(shards_of(lengths), config, 3, start)
        return ((source.to_lists(), after) for (source, _), after in batches)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batching, "WINDOW_ROWS", window)
        epoch = [rows for rows, _ in takewhile(lambda each: each[1].epoch == 0, plan(Position()))]
        assert sorted(row[0] for rows in epoch for row in rows) == list(
            range(sum(map(len, lengths)))
        )
        for sizes in ([len(row) + 1 for row in rows] for rows in epoch if len(rows) > 1):
            assert (len(sizes) * max(sizes) if is_sorted else sum(sizes)) <= tokens
        unbroken = list(islice(plan(Position()), 40))
        assert list(islice(plan(unbroken[cut][1]), 39 - cut)) == unbroken[cut + 1 :]


def test_rows_past_the_length_limit_are_left_out_and_none_left_is_an_error():
    def plan(max_length):
        return plan_batches(shards_of([[3, 4]]), TrainConfig(max_length=max_length), 0, Position())

    assert next(plan(3))[0][0].to_lists() == [[0, 0, 0]]
    with pytest.raises(InputError, match="max_length"):
        next(plan(2))


@pytest.mark.parametrize("window", [500, 100_000])
def test_an_epoch_has_each_corpus_as_often_as_its_weight_says(monkeypatch, window):
    monkeypatch.setattr(batching, "WINDOW_ROWS", window)
    weights = {4: 1.0, 5: 3.0, 6: 0.25, 7: 1.5}
    shards = [tiny.shard([[k]] * 2000, [[k]] * 2000, weight) for k, weight in weights.items()]
    epoch = takewhile(
        lambda each: each[1].epoch == 0, plan_batches(shards, TrainConfig(), 0, Position())
    )
    seen = Counter(token for (source, _), _ in epoch for token in source.values.tolist())
    assert (seen[4], seen[5]) == (2000, 6000)
    assert [seen[6], seen[7]] == pytest.approx([500, 3000], abs=80)


def test_the_next_window_is_fetched_while_this_one_trains_and_no_other(monkeypatch):
    monkeypatch.setattr(batching, "WINDOW_ROWS", 20)
    fetched, shards = Queue(), shards_of([[3] * 10] * 50)

    def load(index):
        fetched.put(index)
        return shards[index].load()

    watched = [Shard(10, partial(load, index)) for index in range(50)]
    plan = plan_batches(watched, TrainConfig(), 0, Position(epoch=2, window=17))
    (source, _), _ = next(plan)
    indices = [fetched.get(timeout=60) for _ in range(4)]
    plan.close()
    assert set(indices[:2]) == set(source.values // 10)
    assert len(set(indices)) == 4
    assert fetched.empty()


@pytest.mark.parametrize("seed", range(3))
def test_a_large_update_mixes_lengths_and_sources(monkeypatch, seed):
    monkeypatch.setattr(batching, "WINDOW_ROWS", 5000)
    lengths = np.random.default_rng(0).integers(5, 60, 1000)
    by_source = {source: [[source] * n for n in lengths] for source in (4, 5)}
    shards = [tiny.shard(by_source[k], by_source[k]) for k in [4] * 16 + [5] * 4]
    plan = plan_batches(shards, TrainConfig(batch_tokens=25_000), seed, Position())
    updates = [sides[0] for sides, _ in takewhile(lambda each: each[1].epoch == 0, plan)]
    assert sum(map(len, updates)) == 20_000
    assert max(len(rows.values) + len(rows) for rows in updates) <= 25_000
    for rows in (each for each in updates if len(each.values) > 15_000):
        assert rows.lengths.std() > lengths.std() / 2
        assert (rows.values == 5).mean() == pytest.approx(0.2, abs=0.07)
