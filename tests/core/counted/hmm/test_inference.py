import math
from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqcore.base.ragged import Ragged
from seqcore.counted.hmm import inference

ROWS = st.lists(st.lists(st.integers(0, 3), max_size=5), min_size=1, max_size=6)


def every_path(row, moves, emissions):
    edge = len(moves) - 1
    return {
        path: math.prod(moves[step] for step in pairwise([edge, *path, edge]))
        * math.prod(emissions[each] for each in zip(row, path, strict=True))
        for path in product(range(edge), repeat=len(row))
    }


@given(ROWS, st.integers(1, 4), st.integers(0, 999), st.sampled_from([20, 1 << 20]))
def test_viterbi_and_the_forward_algorithm_match_enumeration(rows, states, seed, at_once):
    random = np.random.default_rng(seed)
    moves = random.dirichlet(np.ones(states + 1), states + 1)
    emissions = random.dirichlet(np.ones(4), states).T
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(inference, "_SCORES_AT_ONCE", at_once)
        best = inference.viterbi(moves, Ragged.from_lists(rows), emissions).to_lists()
        steps = iter(inference.probabilities(moves, Ragged.from_lists(rows), emissions))
    for row, path in zip(rows, best, strict=True):
        paths = every_path(row, moves, emissions)
        assert paths[tuple(path)] == pytest.approx(max(paths.values()), rel=1e-9, abs=0)
        total = math.prod(next(steps) for _ in range(len(row) + 1))
        assert total == pytest.approx(sum(paths.values()), rel=1e-9, abs=0)


def test_a_long_row_does_not_underflow():
    moves, row = np.full((2, 2), 0.5), Ragged.from_lists([[0] * 3000])
    found = inference.probabilities(moves, row, np.array([[0.01]]))
    assert found == pytest.approx([0.005] * 3000 + [0.5])
