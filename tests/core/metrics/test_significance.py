from itertools import product

import numpy as np
import pytest
import sacrebleu
from sacrebleu.significance import PairedTest

from seqcore.metrics.labels import label_sums
from seqcore.metrics.sacrebleu_metrics import BLEU
from seqcore.metrics.significance import Draws, RowSums, intervals
from seqcore.metrics.translation import EvaluateConfig, Scorer, Translations

RANDOM = np.random.default_rng(0)
REFERENCES = [" ".join(RANDOM.choice(list("abcdefgh"), 9)) for _ in range(120)]


def system(noise, seed):
    random = np.random.default_rng(seed)
    return [
        " ".join("x" if random.random() < noise else word for word in line.split())
        for line in REFERENCES
    ]


def sums(outputs):
    return RowSums.of(
        BLEU.row_sums(Translations(outputs, [REFERENCES], Scorer("en"), EvaluateConfig()))
    )


def answers(are_right):
    return RowSums.of([label_sums(["a" if each else "b"], ["a"]) for each in are_right])


def test_the_interval_is_sacrebleus():
    score = sacrebleu.BLEU().corpus_score(outputs := system(0.2, 1), [REFERENCES], n_bootstrap=1000)
    low, high = intervals(sums(outputs))["bleu"]
    assert low < score.score < high
    assert (high - low) / 2 == pytest.approx(score._ci, rel=1e-4)


@pytest.mark.parametrize("noise", [0.2, 0.17, 0.1])
def test_the_p_value_is_that_of_sacrebleus_randomisation(noise):
    old, new = system(0.2, 1), system(noise, 2)
    metrics = {"BLEU": sacrebleu.BLEU(references=[REFERENCES])}
    _, theirs = PairedTest([("old", old), ("new", new)], metrics, None, test_type="ar")()
    before, after = theirs["BLEU"]
    found = Draws.of(sums(old), sums(new), ["bleu"]).test()["bleu"]
    assert found.interval[0] < after.score - before.score < found.interval[1]
    assert found.p_value == pytest.approx(after.p_value, abs=0.02)


def test_the_p_value_is_the_share_of_all_swaps_that_differ_as_much():
    old, new = np.array([[0, 0, 0, 0, 0, 1, 1, 0], [1, 1, 1, 1, 1, 0, 1, 0]])
    swaps = np.array(list(product((1, -1), repeat=8))) @ (new - old)
    expected = np.mean(abs(swaps) >= sum(new - old))
    found = Draws.of(answers(old), answers(new), ["accuracy"]).test()["accuracy"]
    assert found.p_value == pytest.approx(expected, abs=0.015)
    assert Draws.of(answers(old), answers(old), ["accuracy"]).test()["accuracy"].p_value == 1


def test_a_large_set_has_the_binomial_interval_although_its_rows_are_drawn_in_runs():
    are_right = np.random.default_rng(1).random(20_000) < 0.8
    low, high = intervals(answers(are_right))["accuracy"]
    assert high - low == pytest.approx(2 * 1.96 * (0.8 * 0.2 / 20_000) ** 0.5, rel=0.1)


def test_a_mean_is_tested_by_swapping_the_rows_of_all_its_directions():
    gains = [np.array([1, 1, 1, 0, -1]), np.array([1, 1, 0])]
    swaps = [np.array(list(product((1, -1), repeat=len(x)))) @ x / len(x) for x in gains]
    expected = np.mean(abs(np.add.outer(*swaps)) >= sum(map(np.mean, gains)) - 1e-9)
    draws = [Draws.of(answers(x < 0), answers(x > 0), ["accuracy"]) for x in gains]
    assert Draws.of_mean(draws).test()["accuracy"].p_value == pytest.approx(expected, abs=0.015)
