"""Calibration finds the output scale that a search of every candidate finds."""

import copy

import pytest

import families
from families import LINES
from seqcore.metrics.table import metrics_of
from seqcore.training.calibration import calibrate

SHUFFLED = [" ".join(reversed(line.split())) for line in LINES]


@pytest.mark.parametrize("embedding", [16, 32])
@pytest.mark.parametrize(
    ("steps", "lines", "is_too_sure"), [(80, LINES * 2 + SHUFFLED, True), (10, LINES, False)]
)
def test_the_scale_is_the_best_of_all_and_is_kept_in_the_weights(
    embedding, steps, lines, is_too_sure
):
    model = families.train(families.build("lm", "lstm", {"embedding": embedding}), steps=steps)
    network, weights = model.model, copy.deepcopy(model.model.state_dict())

    def measure():
        return metrics_of(model.measure([lines]))["perplexity"]

    def perplexity_at(scale):
        with network.narrow.register_forward_hook(lambda _, __, hidden: hidden * scale):
            return measure()

    tried = {0.9**power: perplexity_at(0.9**power) for power in range(-20, 21)}
    scale = calibrate(network, weights, tried[1], measure)
    assert (scale < 1, scale > 1) == (is_too_sure, not is_too_sure)
    assert scale == pytest.approx(min(tried, key=tried.get))
    assert measure() == pytest.approx(min(tried.values()), rel=1e-4)
