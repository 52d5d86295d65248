"""Layers that the model families share. Their inputs are packed tokens: (tokens, dim)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from seqcore.models.kernels import EPSILON
from seqcore.models.kernels.attention import RowLayout, attention
from seqcore.models.kernels.linear import linear
from seqcore.models.kernels.norm import add_norm, dropout
from seqcore.models.positions import rotate


class Block(nn.Module):
    """A layer that a network repeats. Training shards, recomputes and compiles block by block."""

    recomputes = False  # Whether the backward pass computes the activations again, to save memory.
    compiled: Callable[..., Any] | None = None  # The class's `compute`, compiled.

    def compute(self, *inputs: Any) -> Any:
        raise NotImplementedError

    def forward(self, *inputs: Any) -> Any:
        if not self.training:  # Decoding meets a new shape at every step, so it is never compiled.
            return self.compute(*inputs)
        compute = self.compiled or type(self).compute
        if self.recomputes:
            return checkpoint(compute, self, *inputs, use_reentrant=False)
        return compute(self, *inputs)


class Linear(nn.Module):
    def __init__(self, inputs: int, outputs: int, parts: int = 1) -> None:
        """Fuse `parts` projections, each of width `outputs`, into one matrix product."""
        super().__init__()
        bound = (3 / (inputs + outputs)) ** 0.5  # This gives half of Glorot's variance.
        self.weight = nn.Parameter(torch.empty(parts * outputs, inputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(parts * outputs))

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


def inner_matrices(model: nn.Module) -> dict[str, Tensor]:
    """Return the layers' matrices by name. Embeddings and output layers are not among them."""
    return {
        name: weight
        for prefix, module in model.named_modules()
        if isinstance(module, Linear | nn.RNNBase)
        for name, weight in module.named_parameters(prefix)
        if weight.ndim == 2
    }


class Dropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p) if self.training else input


class ResidualStream(NamedTuple):
    residual: Tensor
    normed: Tensor  # The input of the next sublayer.


class AddNorm(nn.Module):
    """Dropout, residual sum and layer norm. With pre-norm, the norm is the next sublayer's."""

    def __init__(
        self, dim: int, dropout: float, is_post_norm: bool, epsilon: float = EPSILON
    ) -> None:
        super().__init__()
        self.gain, self.bias = nn.Parameter(torch.ones(dim)), nn.Parameter(torch.zeros(dim))
        self.dropout, self.is_post_norm, self.epsilon = dropout, is_post_norm, epsilon

    def forward(self, residual: Tensor | None, update: Tensor) -> ResidualStream:
        rate = self.dropout if self.training else 0.0
        return ResidualStream(
            *add_norm(residual, update, self.gain, self.bias, rate, self.is_post_norm, self.epsilon)
        )


class KeyValueCache:
    """One decoder layer's keys and values. It is append-only, so reordering a beam copies none."""

    def __init__(self) -> None:
        self.count = 0
        self._entries = torch.empty(2, 0, 0)

    def append(self, keys: Tensor, values: Tensor) -> tuple[Tensor, ...]:
        """Store (tokens, dim) of each, and return all the keys and all the values so far."""
        start, self.count = self.count, self.count + len(keys)
        if self.count > self._entries.shape[1]:
            earlier = self._entries[:, :start]
            self._entries = keys.new_empty(2, 4 * self.count, keys.shape[1])
            if start:
                self._entries[:, :start] = earlier
        self._entries[0, start : self.count], self._entries[1, start : self.count] = keys, values
        return self._entries[:, : self.count].unbind()


class AttentionPattern(Protocol):
    """Decides which tokens each token attends to in self-attention."""

    def attend(self, query_key_value: Tensor, heads: int) -> Tensor:
        """Map (tokens, 3 * dim) to (tokens, dim)."""


@dataclass(frozen=True)
class RowAttention:
    """The `AttentionPattern` in which a token attends to the tokens of its own row."""

    query_layout: RowLayout
    key_layout: RowLayout  # With a cache, its indices point into the cache.
    is_causal: bool = False
    rotary: Tensor | None = None  # Each token's sinusoids, for rotary positions.
    cache: KeyValueCache | None = None

    def attend(self, query_key_value: Tensor, heads: int) -> Tensor:
        queries, keys, values = query_key_value.chunk(3, dim=1)
        queries, keys = rotate(queries, self.rotary), rotate(keys, self.rotary)
        if self.cache:
            keys, values = self.cache.append(keys, values)
        return attention(
            queries, keys, values, self.query_layout, self.key_layout, heads, self.is_causal
        )


class SelfAttention(nn.Module):
    def __init__(self, dim: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query_key_value, self.output = Linear(dim, dim, parts=3), Linear(dim, dim)

    def forward(self, x: Tensor, pattern: AttentionPattern) -> Tensor:
        return self.output(pattern.attend(self.query_key_value(x), self.heads))


class EncodedSource(NamedTuple):
    """What one decoder layer needs in order to attend to the source."""

    states: Tensor  # (source tokens, dim)
    target_layout: RowLayout
    source_layout: RowLayout
    is_projected: bool = False  # If so, `states` are the result of `CrossAttention.key_value`.


class CrossAttention(nn.Module):
    def __init__(self, dim: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key_value = Linear(dim, dim), Linear(dim, dim, parts=2)
        self.output = Linear(dim, dim)

    def _keys_and_values(self, source: EncodedSource) -> tuple[Tensor, ...]:
        projected: Tensor = source.states if source.is_projected else self.key_value(source.states)
        return projected.chunk(2, dim=1)

    def forward(self, x: Tensor, source: EncodedSource) -> Tensor:
        keys, values = self._keys_and_values(source)
        layouts = source.target_layout, source.source_layout
        return self.output(attention(self.query(x), keys, values, *layouts, self.heads))

    def weights(self, x: Tensor, source: EncodedSource) -> Tensor:
        """Return the weights (rows, target tokens, source tokens), averaged over the heads."""
        queries = source.target_layout.to_heads(self.query(x), self.heads)
        keys = source.source_layout.to_heads(self._keys_and_values(source)[0], self.heads)
        scores = queries @ keys.mT / keys.shape[3] ** 0.5
        is_padding = ~source.source_layout.is_real()[:, None, None]
        return scores.masked_fill(is_padding, -torch.inf).softmax(3).mean(1)
