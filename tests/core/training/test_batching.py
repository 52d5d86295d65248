from itertools import islice, takewhile

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tiny
from seqcore.errors import InputError
from seqcore.training import batching
from seqcore.training.batching import Position, plan_batches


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
)
def test_an_epoch_has_each_row_once_within_budget_and_resumes_anywhere(
    lengths, tokens, window, cut
):
    def plan(start):
        batches = plan_batches(
            shards_of(lengths), tokens=tokens, max_length=12, seed=3, start=start
        )
        return ((source.to_lists(), after) for (source, _), after in batches)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batching, "WINDOW_ROWS", window)
        epoch = [rows for rows, _ in takewhile(lambda each: each[1].epoch == 0, plan(Position()))]
        assert sorted(row[0] for rows in epoch for row in rows) == list(
            range(sum(map(len, lengths)))
        )
        assert all(
            len(rows) == 1 or len(rows) * (max(map(len, rows)) + 1) <= tokens for rows in epoch
        )
        unbroken = list(islice(plan(Position()), 40))
        assert list(islice(plan(unbroken[cut][1]), 39 - cut)) == unbroken[cut + 1 :]


def test_rows_past_the_length_limit_are_left_out_and_none_left_is_an_error():
    def plan(max_length):
        return plan_batches(
            shards_of([[3, 4]]), tokens=99, max_length=max_length, seed=0, start=Position()
        )

    assert next(plan(3))[0][0].to_lists() == [[0, 0, 0]]
    with pytest.raises(InputError, match="max_length"):
        next(plan(2))
