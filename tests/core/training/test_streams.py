from collections import Counter
from itertools import islice, takewhile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import families
from seqcore.base.ragged import Ragged
from seqcore.text.filters.reasons import Reason
from seqcore.tokenizers.special_tokens import EOS, PAD
from seqcore.training.batching import Position, Shard
from seqcore.training.streams import plan_segments, with_blank_lines


def shard(rows, weight=1.0):
    return Shard(len(rows), lambda: [Ragged.from_lists(rows)], weight)


def epoch(shards, *shape, number=0):
    plan = plan_segments(shards, *shape, 1, Position(number))
    return [found for found, _ in takewhile(lambda each: each[1].epoch == number, plan)]


@given(st.lists(st.integers(0, 9), min_size=1), st.integers(1, 5), st.integers(1, 7), st.booleans())
def test_an_epoch_predicts_each_token_once_from_the_one_before(lengths, rows, length, consecutive):
    numbers = iter(range(4, 10_000))
    lines = [list(islice(numbers, n)) for n in lengths]
    text = [token for line in lines for token in (*line, EOS)]
    shards = [shard(part) for part in (lines[:2], lines[2:]) if part]
    updates = epoch(shards, rows, length, consecutive)
    pairs = [
        p for u in updates for p in zip(u.inputs.flat, u.targets.flat, strict=True) if p[1] != PAD
    ]
    assert Counter(pairs) == Counter(zip([EOS, *text], text, strict=False))
    assert all(u.inputs.shape[0] <= rows and u.inputs.shape[1] <= length for u in updates)
    assert [u.is_continuation for u in updates] == [False] + [consecutive] * (len(updates) - 1)
    for before, after in zip(updates, updates[1:] if consecutive else [], strict=False):
        is_real = before.targets[:, -1] != PAD
        assert (after.inputs[is_real, 0] == before.targets[is_real, -1]).all()


def test_epochs_cut_the_text_differently_and_heed_weights():
    shards = [shard([list(range(100, 199))], 2.5), shard([list(range(200, 299))], 0.3)]
    first, second = (epoch(shards, 2, 10, False, number=number) for number in (0, 1))
    assert first[0].inputs.tolist() != second[0].inputs.tolist()
    hundreds = np.concatenate([each.targets.ravel() for each in first]) // 100
    assert [(hundreds == 1).sum(), (hundreds == 2).sum()] == pytest.approx([247, 30], abs=3)


def test_a_run_of_blank_lines_leaves_at_most_two():
    has_text = np.isin(np.arange(31), [1, 2, 4, 30])
    rows = with_blank_lines(Ragged.from_lists([[4], [5, 6], [7], [8]]), has_text)
    assert rows.to_lists() == [[], [4], [5, 6], [], [7], [], [], [8]]


def test_only_a_blank_line_is_blank_in_running_text():
    model = families.build("lm", "gru", is_running_text=True)
    reasons = np.array(
        [Reason[n] for n in ("KEPT", "HOLDOUT", "KEPT", "DUPLICATE", "EMPTY", "KEPT")]
    )
    [text] = model.prepare_shard([Ragged.from_lists([[4], [5], [6]])], reasons)
    assert text.to_lists() == [[4], [5], [], [6]]
