"""Muon (Jordan et al. 2024): momentum, made nearly orthogonal, for a network's inner matrices.

Its updates are scaled to AdamW's usual size (Liu et al. 2025), so the two share a learning rate.
Unlike torch's Muon, it batches all matrices of one shape, also works in fp32, and can skip a step
without reading a value from the device.
"""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

_MOMENTUM = 0.95
_ITERATIONS = 5
_QUINTIC = (3.4445, -4.7750, 2.0315)


def orthogonalise(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Bring the singular values of (count, rows, columns) near 1, by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT, dtype).mT
    norms = torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True)
    x, (a, b, c) = (matrices / norms.clamp(min=1e-7)).to(dtype).contiguous(), _QUINTIC
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon:
    def __init__(self, matrices: Sequence[Tensor], weight_decay: float, dtype: torch.dtype) -> None:
        by_shape = defaultdict(list)
        for matrix in matrices:
            by_shape[matrix.shape].append(matrix)
        self._groups = [(each, torch.zeros_like(torch.stack(each))) for each in by_shape.values()]
        self.momenta = {
            matrix: momentum
            for group, momenta in self._groups
            for matrix, momentum in zip(group, momenta, strict=True)
        }
        self._weight_decay, self._dtype = weight_decay, dtype

    @torch.no_grad()
    def step(self, rate: float, is_finite: Tensor) -> None:
        """Update the matrices. If `is_finite` is false, change nothing."""
        for group, momenta in self._groups:
            grads = torch.stack([each.grad for each in group if each.grad is not None])
            momenta.lerp_(grads.nan_to_num_(0, 0, 0), (1 - _MOMENTUM) * is_finite.to(grads.dtype))
            direction = orthogonalise(grads.lerp_(momenta, _MOMENTUM), self._dtype)
            change = torch.stack(group).mul_(self._weight_decay)
            change.add_(direction, alpha=0.2 * max(change.shape[1:]) ** 0.5)
            for matrix, delta in zip(group, change.masked_fill_(~is_finite, 0), strict=True):
                matrix.sub_(delta, alpha=rate)
