import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

import tiny
from seqcore.base.ragged import Ragged
from seqcore.training.packer import Packer, StaticShapes

ROWS = st.lists(st.tuples(st.integers(1, 300), st.integers(1, 300)), min_size=1, max_size=12)


@given(st.lists(ROWS, min_size=1, max_size=6), st.integers(1, 2))
def test_every_token_is_in_a_row_and_both_sides_have_as_many_rows(batches, copies):
    packer = Packer(tiny.CPU, shapes=StaticShapes())
    for rows in batches:
        sides = [Ragged.from_lists([[5] * n for n in side]) for side in zip(*rows, strict=True)]
        packed = [each.repeat(copies) for each in packer.pack(*sides)]
        assert len(packed[0].layout.offsets) == len(packed[1].layout.offsets)
        for side, tokens in zip(sides, packed, strict=True):
            parts = tokens.ids.split(tokens.layout.offsets.diff().tolist())
            assert [part.tolist() for part in parts if part.any()] == side.to_lists() * copies
            assert (
                0 < min(map(len, parts)) <= max(map(len, parts)) <= tokens.layout.indices.shape[1]
            )


@given(st.lists(st.integers(1, 50), min_size=1, max_size=200), st.integers(1, 500))
def test_micro_batches_have_each_row_once_and_are_over_the_limit_by_less_than_a_row(sizes, limit):
    batches = Packer(tiny.CPU, limit, shapes=StaticShapes()).split(np.array(sizes))
    assert sorted(np.concatenate(batches)) == list(range(len(sizes)))
    assert all(np.take(sizes, rows).sum() <= limit + max(sizes) for rows in batches)


def test_a_long_row_does_not_make_the_short_ones_pad():
    sizes = np.array([60, *[10] * 20, 12, 58])
    batches = Packer(torch.device("cpu"), counts_padding=True, pass_cost=96).split(sizes)
    assert [sizes[each].tolist() for each in batches] == [[*[10] * 20, 12], [58, 60]]
