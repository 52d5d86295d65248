import random

import numpy as np
import pytest

from seqcore.text.columns import Words, text_array
from seqcore.text.filters.config import FilterConfig
from seqcore.text.filters.length_ratios import UsualRatios, count_ratios
from seqcore.text.filters.reasons import Reason
from seqcore.text.filters.rules import RuleInput, apply_rules


def sides_with(ratios):
    """Each row's target is about that many times as long as its source."""
    chance = random.Random(0)
    lengths = [chance.randint(15, 30) for _ in ratios]
    targets = [
        round(n * r * chance.uniform(0.9, 1.1)) for n, r in zip(lengths, ratios, strict=True)
    ]
    return [Words.split(text_array(["word " * n for n in each])) for each in (lengths, targets)]


def dropped(ratios):
    reasons = np.zeros(len(ratios), np.uint8)
    apply_rules(
        RuleInput(sides_with(ratios), ("a", "b")), FilterConfig(max_char_ratio=1.5), reasons
    )
    return {each for each, reason in zip(ratios, reasons, strict=True) if reason == Reason.RATIO}


@pytest.mark.parametrize("usual", [0.4, 1.6, 3.3])
def test_rows_are_judged_against_what_is_usual(usual):
    odd = {usual / 2, usual * 2}
    assert dropped([usual] * 200 + [*odd] * 5) == odd


def test_noise_does_not_become_the_norm():
    assert dropped([1] * 80 + [0.3] * 120) == {0.3}
    assert dropped([1] * 60 + [0.2, 0.35, 3, 5] * 60) == {0.2, 0.35, 3, 5}
    assert dropped([0.1] * 200) == {0.1}


@pytest.mark.parametrize("rows", [1, 3, 30])
def test_a_few_rows_set_no_norm(rows):
    assert dropped([3] * rows) == {3}


def test_the_parts_of_a_corpus_add_up_to_its_median():
    sides = sides_with([1.3, 1.5, 1.7] * 100)
    parts = [[side.take(rows) for side in sides] for rows in np.split(np.arange(300), [0, 7, 200])]
    usual = UsualRatios.of(sum(map(count_ratios, parts)))
    assert usual == UsualRatios.of(count_ratios(sides))
    median = np.median(sides[1].rows.lengths / sides[0].rows.lengths)
    assert (usual.words, usual.chars) == pytest.approx((median, median), rel=0.03)
