import numpy as np
import pytest

import families
from seqcore.tokenizers.special_tokens import PAD
from seqcore.training.objectives.sampled_softmax import SampledTokens, sampling_probabilities


def test_a_sampled_softmax_has_the_right_denominator_on_average():
    random, counts = np.random.default_rng(0), 10_000 // np.arange(1, 301)
    chances, masses = sampling_probabilities(counts, 40), random.random(300) * counts
    assert (chances.sum(), chances.max()) == pytest.approx((40, 1))
    targets, sums = np.array([250, 7, PAD]), []
    for _ in range(2000):
        drawn = SampledTokens.draw(targets, chances, random, families.CPU)
        assert drawn.ids[drawn.indices[targets]].tolist() == targets.tolist()
        sums.append(masses[drawn.ids] @ drawn.log_weights.exp().numpy())
    assert np.mean(sums) == pytest.approx(masses.sum(), rel=0.005)
