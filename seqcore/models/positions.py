"""Position encodings: sinusoids, and rotary positions."""

import math

import torch
from torch import Tensor


def sinusoids(positions: Tensor, longest: int, dim: int) -> Tensor:
    """Return (tokens, dim): all the sines, then all the cosines. Positions are below `longest`."""
    device = positions.device
    rates = torch.exp(torch.arange(dim // 2, device=device) * (-2 * math.log(10_000) / dim))
    angles = torch.arange(longest, device=device)[:, None] * rates
    return torch.cat([angles.sin(), angles.cos()], dim=1).index_select(0, positions)


def rotate(x: Tensor, rotary: Tensor | None) -> Tensor:
    """Rotate each head of x (tokens, dim) by its token's sinusoids, `rotary` (tokens, width)."""
    if rotary is None:
        return x
    sin, cos = rotary[:, None].chunk(2, dim=2)
    first, second = x.unflatten(1, (-1, rotary.shape[1])).chunk(2, dim=2)
    rotated = torch.cat([first * cos - second * sin, second * cos + first * sin], dim=2)
    return rotated.flatten(1).to(x.dtype)
