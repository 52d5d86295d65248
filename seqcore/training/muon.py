"""Muon (Jordan et al. 2024): momentum, made nearly orthogonal, for a network's inner matrices.

Its updates are scaled to AdamW's usual size (Liu et al. 2025), so the two share a learning rate.
`torch.optim.Muon` cannot replace it. That one always computes in bf16, which most CPUs emulate,
repeats the work on every worker, and cannot skip a step without a read from the device.
"""

from collections import defaultdict
from collections.abc import Mapping

import torch
from torch import Tensor

from seqcore.training.parts import WHOLE, Part
from seqcore.training.worker_group import WorkerGroup

_MOMENTUM = 0.95
_ITERATIONS = 5
_QUINTIC = (3.4445, -4.7750, 2.0315)
_NUMBERS_AT_ONCE = 2**26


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


class Muon(torch.optim.Optimizer):
    # As with torch's fused optimizers, a step changes nothing if the tensor `found_inf` is 1.
    _step_supports_amp_scaling = True
    found_inf: Tensor

    def __init__(
        self,
        matrices: Mapping[Tensor, torch.Size],
        weight_decay: float,
        dtype: torch.dtype,
        workers: WorkerGroup,
        held: Part = WHOLE,
    ) -> None:
        """`matrices` maps the `held` part of each matrix to the shape of the whole."""
        by_shape = defaultdict(list)
        for matrix, shape in matrices.items():
            by_shape[shape].append(matrix)
        groups = []
        for shape, alike in by_shape.items():
            size = max(_NUMBERS_AT_ONCE // shape.numel(), workers.size)
            starts = range(0, len(alike), size)
            groups += [{"params": alike[at : at + size], "shape": shape} for at in starts]
        super().__init__(groups, {"lr": 0.0, "weight_decay": weight_decay})
        self._dtype, self._workers, self._held = dtype, workers, held
        for group in self.param_groups:
            group["momenta"] = torch.zeros_like(torch.stack(group["params"]))
            for matrix, momentum in zip(group["params"], group["momenta"], strict=True):
                self.state[matrix] = {"momentum": momentum}

    def _directions(self, blends: Tensor, shape: torch.Size) -> Tensor:
        """One worker orthogonalises each matrix, so unlike processors cannot disagree on it."""
        workers, rows = self._workers, self._held.rows(shape[0])
        if workers.size == 1:
            return orthogonalise(blends, self._dtype)
        if self._held != WHOLE:
            whole = blends.new_zeros(len(blends), *shape)
            whole[:, rows] = blends
            blends = workers.all_reduce_sum(whole)
        own, directions = slice(workers.rank, None, workers.size), torch.zeros_like(blends)
        directions[own] = orthogonalise(blends[own], self._dtype)
        return workers.all_reduce_sum(directions)[:, rows]

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        is_skipped = self.found_inf > 0
        for group in self.param_groups:
            matrices, momenta = group["params"], group["momenta"]
            grads = torch.stack(
                [x.new_zeros(x.shape) if x.grad is None else x.grad for x in matrices]
            )
            momenta.lerp_(
                grads.nan_to_num_(0, 0, 0), (1 - _MOMENTUM) * (~is_skipped).to(grads.dtype)
            )
            directions = self._directions(grads.lerp_(momenta, _MOMENTUM), group["shape"])
            change = torch.stack(matrices).mul_(group["weight_decay"])
            change.add_(directions, alpha=0.2 * max(group["shape"]) ** 0.5)
            for matrix, delta in zip(matrices, change.masked_fill_(is_skipped, 0), strict=True):
                matrix.sub_(delta, alpha=group["lr"])
