import numpy as np
import pytest

from seqcore.base.ragged import Ragged
from seqcore.training.objectives.subword_dropout import split_at_random


def test_pieces_split_at_the_rate_and_their_halves_may_split_again():
    halves = np.array([[-1, -1], [-1, -1], [0, 1], [2, 1]])
    rows = Ragged.from_lists([[3], [], [1, 0]] * 10_000)
    split = split_at_random(rows, halves, 0.3, np.random.default_rng(0)).to_lists()
    assert (split[1::3], split[2::3]) == ([[]] * 10_000, [[1, 0]] * 10_000)
    shares = [split.count(spelling) / 10_000 for spelling in ([3], [2, 1], [0, 1, 1])]
    assert shares == pytest.approx([0.7, 0.3 * 0.7, 0.3 * 0.3], abs=0.015)
