"""Layers that model families share. They take packed tokens: (tokens, dim)."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from seqcore.models.kernels import EPSILON
from seqcore.models.kernels.attention import Layout, attention
from seqcore.models.kernels.linear import linear
from seqcore.models.kernels.norm import add_norm, dropout
from seqcore.models.positions import rotate


class Linear(nn.Module):
    def __init__(self, inputs: int, outputs: int, parts: int = 1) -> None:
        """`parts` projections to `outputs` each, made as one product."""
        super().__init__()
        bound = (3 / (inputs + outputs)) ** 0.5  # Half of Glorot's variance.
        self.weight = nn.Parameter(torch.empty(parts * outputs, inputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(parts * outputs))

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


class Dropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p) if self.training else input


class Stream(NamedTuple):
    residual: Tensor
    normed: Tensor  # What the next sublayer reads.


class AddNorm(nn.Module):
    """Ends a sublayer. In a pre-norm model, its norm is the one before the next sublayer."""

    def __init__(
        self, dim: int, dropout: float, is_post_norm: bool, epsilon: float = EPSILON
    ) -> None:
        super().__init__()
        self.gain, self.bias = nn.Parameter(torch.ones(dim)), nn.Parameter(torch.zeros(dim))
        self.dropout, self.is_post_norm, self.epsilon = dropout, is_post_norm, epsilon

    def forward(self, residual: Tensor | None, update: Tensor) -> Stream:
        rate = self.dropout if self.training else 0.0
        how = self.gain, self.bias, rate, self.is_post_norm, self.epsilon
        return Stream(*add_norm(residual, update, *how))


class KeyValueLog:
    """A decoder layer's cache. It is only added to, so reordering a beam moves no keys."""

    def __init__(self) -> None:
        self.count = 0
        self._entries = torch.empty(2, 0, 0)

    def add(self, keys: Tensor, values: Tensor) -> tuple[Tensor, ...]:
        """Return all the keys and all the values so far."""
        start, self.count = self.count, self.count + len(keys)
        if self.count > self._entries.shape[1]:
            earlier = self._entries[:, :start]
            self._entries = keys.new_empty(2, 4 * self.count, keys.shape[1])
            if start:
                self._entries[:, :start] = earlier
        self._entries[0, start : self.count], self._entries[1, start : self.count] = keys, values
        return self._entries[:, : self.count].unbind()


@dataclass(frozen=True)
class Span:
    """Which tokens ask, and which tokens of their own sequence they see."""

    asking: Layout
    seen: Layout
    is_causal: bool
    turns: Tensor | None  # For rotary positions.


class SelfAttention(nn.Module):
    def __init__(self, dim: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query_key_value, self.output = Linear(dim, dim, parts=3), Linear(dim, dim)

    def forward(self, x: Tensor, span: Span, log: KeyValueLog | None) -> Tensor:
        queries, keys, values = self.query_key_value(x).chunk(3, dim=1)
        queries, keys = rotate(queries, span.turns), rotate(keys, span.turns)
        if log:
            keys, values = log.add(keys, values)
        mixed = attention(queries, keys, values, span.asking, span.seen, self.heads, span.is_causal)
        return self.output(mixed)


class SourceAttention(nn.Module):
    def __init__(self, dim: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key_value = Linear(dim, dim), Linear(dim, dim, parts=2)
        self.output = Linear(dim, dim)

    def forward(self, x: Tensor, asking: Layout, remembered: Tensor, seen: Layout) -> Tensor:
        """`remembered` is `key_value` of the source's tokens."""
        keys, values = remembered.chunk(2, dim=1)
        return self.output(attention(self.query(x), keys, values, asking, seen, self.heads))

    def weights(self, x: Tensor, asking: Layout, remembered: Tensor, seen: Layout) -> Tensor:
        """Return (rows, asking tokens, seen tokens), as the mean over the heads."""
        queries, keys = (
            layout.to_rows(tokens).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for tokens, layout in ((self.query(x), asking), (remembered.chunk(2, dim=1)[0], seen))
        )
        scores = queries @ keys.mT / keys.shape[3] ** 0.5
        return scores.masked_fill(~seen.is_real()[:, None, None], -torch.inf).softmax(3).mean(1)
