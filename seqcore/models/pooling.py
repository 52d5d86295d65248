"""Attention as pooling: score each key for each query, and take the values' weighted mean.

Queries are (rows, queries, width), keys and values (rows, keys, width), and scores and weights
(rows, queries, keys).
"""

import math

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

_MAX_SUMS_AT_ONCE = 2**25


class Additive(nn.Module):
    """Additive scores (Bahdanau et al. 2015), for queries and keys that are already projected."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.direction = nn.Parameter(torch.randn(dim) * dim**-0.5)

    def _score(self, queries: Tensor, keys: Tensor) -> Tensor:
        return (queries[:, :, None] + keys[:, None]).tanh_() @ self.direction

    def forward(self, queries: Tensor, keys: Tensor) -> Tensor:
        parts = queries.split(max(_MAX_SUMS_AT_ONCE // keys.numel(), 1), dim=1)
        if len(parts) == 1:
            return self._score(queries, keys)
        # There is a vector for every query and key, so long rows recompute them for the gradient.
        return torch.cat([checkpoint(self._score, p, keys, use_reentrant=False) for p in parts], 1)


class DotProduct(nn.Module):
    def forward(self, queries: Tensor, keys: Tensor) -> Tensor:
        return queries @ keys.mT / math.sqrt(keys.shape[2])


class GaussianKernel(nn.Module):
    """Scores by minus half the squared distance, in units of a learnt width."""

    def __init__(self, width: float = 1.0) -> None:
        super().__init__()
        self.log_width = nn.Parameter(torch.tensor(math.log(width)))

    @property
    def width(self) -> Tensor:
        return self.log_width.exp()

    def forward(self, queries: Tensor, keys: Tensor) -> Tensor:
        # The terms below nearly cancel, so 16 bits are too few.
        with torch.autocast(keys.device.type, enabled=False):
            centre = keys[:, :1].detach()
            q, k = ((x.to(self.log_width.dtype) - centre) / self.width for x in (queries, keys))
            return q @ k.mT - (q.square().sum(2)[:, :, None] + k.square().sum(2)[:, None]) / 2


def pool(scores: Tensor, values: Tensor, is_visible: Tensor | None) -> tuple[Tensor, Tensor]:
    """Return the means and the weights. `is_visible` broadcasts to the scores."""
    if is_visible is not None:
        scores = scores.masked_fill(~is_visible, -torch.inf)
    weights = scores.softmax(dim=2)
    return weights.to(values.dtype) @ values, weights


class NadarayaWatson(nn.Module):
    """Kernel regression: a query's value is the mean of the values of the keys near it."""

    def __init__(self, width: float = 1.0) -> None:
        super().__init__()
        self.kernel = GaussianKernel(width)

    def forward(
        self, queries: Tensor, keys: Tensor, values: Tensor, is_visible: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the estimates, and the weights (queries, keys).

        Each input has one number, or one vector, for each point. To learn the width from the keys
        themselves, hide each from itself with `is_visible` (queries, keys).
        """
        q, k, v = (each.reshape(1, len(each), -1) for each in (queries, keys, values))
        means, weights = pool(self.kernel(q, k), v, is_visible)
        return means.view(len(queries), *values.shape[1:]), weights[0]
