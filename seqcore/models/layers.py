"""Layers that model families share."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# On a CPU, plain matrix products beat the fused kernel until the scores outgrow the cache.
_LONGEST_PLAIN_ATTENTION = 64


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    if not training or not rate or x.is_cuda:
        return F.dropout(x, rate, training)
    # torch's CPU dropout draws a whole random number per element; 16 bits each are enough.
    bits = torch.empty(math.ceil(x.numel() / 4), dtype=torch.int64).random_(-(2**63), None)
    dropped = min(round(rate * 2**16), 2**16 - 1)
    keep = bits.view(torch.int16)[: x.numel()].view(x.shape) >= dropped - 2**15
    return x * keep.to(x.dtype).mul_(2**16 / (2**16 - dropped))


def sinusoids(start: int, length: int, dim: int, device: torch.device) -> Tensor:
    """Return the position signal of shape (length, dim): all the sines, then all the cosines."""
    positions = torch.arange(start, start + length, device=device)
    rates = torch.exp(torch.arange(dim // 2, device=device) * (-2 * math.log(10_000) / dim))
    angles = positions[:, None] * rates
    return torch.cat([angles.sin(), angles.cos()], dim=1)


class KeysValues(NamedTuple):
    """What attention looks at. Both are (batch, heads, time, head width)."""

    keys: Tensor
    values: Tensor

    def select(self, rows: Tensor) -> "KeysValues":
        return KeysValues(self.keys.index_select(0, rows), self.values.index_select(0, rows))

    def extend(self, later: "KeysValues") -> "KeysValues":
        return KeysValues(*(torch.cat(pair, dim=2) for pair in zip(self, later, strict=True)))


def attend(queries: Tensor, memory: KeysValues, visible: Tensor | None, causal: bool) -> Tensor:
    """Scaled dot-product attention. queries and the result: (batch, heads, time, head width)."""
    if queries.is_cuda or memory.keys.shape[2] > _LONGEST_PLAIN_ATTENTION:
        return F.scaled_dot_product_attention(queries, *memory, visible, is_causal=causal)
    scores = (queries * queries.shape[-1] ** -0.5) @ memory.keys.transpose(2, 3)
    if causal:
        scores = scores + scores.new_full(scores.shape[2:], -torch.inf).triu(1)
    if visible is not None:
        scores = scores + torch.where(visible, 0, -torch.inf).to(scores.dtype)
    return scores.softmax(-1) @ memory.values


class Attention(nn.Module):
    def __init__(self, dim: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query = nn.Linear(dim, dim)
        self.key_value = nn.Linear(dim, 2 * dim)
        self.output = nn.Linear(dim, dim)

    def _split_heads(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (self.heads, -1)).transpose(1, 2)

    def remember(self, x: Tensor) -> KeysValues:
        """x: (batch, time, dim)."""
        return KeysValues(*map(self._split_heads, self.key_value(x).chunk(2, dim=-1)))

    def forward(
        self, x: Tensor, memory: KeysValues, visible: Tensor | None = None, causal: bool = False
    ) -> Tensor:
        """x and the result: (batch, time, dim). visible: (batch, 1, 1, memory time), boolean."""
        mixed = attend(self._split_heads(self.query(x)), memory, visible, causal)
        return self.output(mixed.transpose(1, 2).flatten(2))


class Residual(nn.Module):
    """The skip connection around a sublayer, normalised before the sublayer or after the sum."""

    def __init__(self, dim: int, dropout_rate: float, pre_norm: bool) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(dim)
        self.dropout_rate = dropout_rate
        self.pre_norm = pre_norm

    def enter(self, x: Tensor) -> Tensor:
        return self.norm(x) if self.pre_norm else x

    def leave(self, x: Tensor, update: Tensor) -> Tensor:
        x = x + dropout(update, self.dropout_rate, self.training)
        return x if self.pre_norm else self.norm(x)
