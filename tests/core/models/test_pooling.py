import math
from itertools import product

import pytest
import torch

from seqcore.models import pooling
from seqcore.models.pooling import Additive, DotProduct, GaussianKernel, NadarayaWatson, pool

FORMULAS = [
    (lambda: Additive(4), lambda own, q, k: own.direction @ (q + k).tanh()),
    (DotProduct, lambda own, q, k: q @ k / 2),
    (GaussianKernel, lambda own, q, k: -((q - k) ** 2).sum() / 2),
    (lambda: GaussianKernel(3), lambda own, q, k: -((q - k) ** 2).sum() / 18),
]


@pytest.mark.parametrize("at_once", [1, 10**6])
@pytest.mark.parametrize(("make", "formula"), FORMULAS)
def test_scores_and_masked_means_follow_their_formulas(make, formula, at_once, monkeypatch):
    monkeypatch.setattr(pooling, "_MAX_SUMS_AT_ONCE", at_once)
    torch.manual_seed(0)
    scorer, (queries, keys, values), lengths = make(), torch.randn(3, 2, 3, 4), [3, 2]
    is_visible = torch.arange(3) < torch.tensor(lengths)[:, None, None]
    means, weights = pool(scorer(queries, keys), values, is_visible)
    for row, query in product(range(2), range(3)):
        seen = range(lengths[row])
        masses = [formula(scorer, queries[row, query], keys[row, key]).exp() for key in seen]
        expected = sum(mass * values[row, key] for key, mass in enumerate(masses)) / sum(masses)
        torch.testing.assert_close(means[row, query], expected)
    assert not weights[1, :, 2].any()


def test_nadaraya_watson_learns_a_width_that_fits_better():
    torch.manual_seed(0)
    x, grid = torch.rand(80) * 5 + 1000, torch.linspace(1000.2, 1004.8, 40)
    y, model = torch.sin(2 * x) + 0.2 * torch.randn(80), NadarayaWatson()

    def error():
        return (model(grid, x, y)[0] - torch.sin(2 * grid)).square().mean().item()

    masses = [math.exp(-((grid[0] - each) ** 2) / 2) for each in x]
    assert model(grid, x, y)[1][0].tolist() == pytest.approx(
        [m / sum(masses) for m in masses], abs=1e-5
    )
    before, optimizer = error(), torch.optim.Adam(model.parameters(), 0.1)
    for _ in range(60):
        optimizer.zero_grad()
        (model(x, x, y, ~torch.eye(80, dtype=torch.bool))[0] - y).square().mean().backward()
        optimizer.step()
    assert 0.03 < model.kernel.width < 0.3
    assert error() < before / 10
