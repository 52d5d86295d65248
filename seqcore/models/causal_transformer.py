"""A left-to-right Transformer for text of any length.

Each layer attends to the last `context` tokens. Rotary positions encode only distance, so cached
keys and values stay valid from one segment of text to the next, as in Transformer-XL.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqcore.models.config import ModelConfig
from seqcore.models.interfaces import CausalEncoder
from seqcore.models.kernels.attention import RowLayout, masked_attention
from seqcore.models.kernels.varlen import varlen_attention
from seqcore.models.packing import PackedTokens
from seqcore.models.positions import rotate, sinusoids
from seqcore.models.transformer import InputNorm, TransformerLayer

# Segments differ by a few tokens, so on a GPU they are padded to share one compiled graph.
_TIME_MULTIPLE = 64


@dataclass(frozen=True)
class _PackedWindow:
    """The `AttentionPattern` of packed rows, which have no cached tokens."""

    layout: RowLayout
    rotary: Tensor
    context: int

    def attend(self, query_key_value: Tensor, heads: int) -> Tensor:
        queries, keys, values = query_key_value.chunk(3, dim=1)
        queries, keys = rotate(queries, self.rotary), rotate(keys, self.rotary)
        offsets, longest = self.layout.offsets, self.layout.indices.shape[1]
        assert offsets is not None
        rows = (offsets, offsets), (longest, longest)
        return varlen_attention(queries, keys, values, *rows, heads, True, self.context)


@dataclass(frozen=True)
class _MaskedWindow:
    """Attends from (rows, new tokens, dim) to (rows, cached + new tokens, dim) through a mask."""

    is_visible: Tensor

    @classmethod
    def of(cls, exists: Tensor, time: int) -> "_MaskedWindow":
        """exists: (rows, cached tokens)."""
        cached = exists.shape[1]
        positions = torch.arange(cached + time, device=exists.device)
        distances = positions[-time:, None] - positions
        is_near = (distances >= 0) & (distances <= cached)
        return cls((is_near & (F.pad(exists, (0, time), value=1) > 0)[:, None])[:, None])

    def __call__(self, queries: Tensor, keys: Tensor, values: Tensor, heads: int) -> Tensor:
        q, k, v = (x.unflatten(2, (heads, -1)).transpose(1, 2) for x in (queries, keys, values))
        return masked_attention(q, k, v, self.is_visible).transpose(1, 2).flatten(2).flatten(0, 1)


@dataclass(frozen=True)
class _VarlenWindow:
    """Does what `_MaskedWindow` does, with no mask.

    The cached tokens that do not exist yet come first. They form a row of keys that has no queries.
    """

    offsets: tuple[Tensor, Tensor]

    @classmethod
    def of(cls, exists: Tensor, time: int) -> "_VarlenWindow":
        rows, cached = exists.shape
        missing = (exists == 0).sum(1, keepdim=True)
        halves = torch.arange(2 * rows + 1, device=exists.device)
        keys = halves // 2 * (cached + time) + F.pad(F.pad(missing, (1, 0)).flatten(), (0, 1))
        return cls(((halves // 2 * time).int(), keys.int()))

    def __call__(self, queries: Tensor, keys: Tensor, values: Tensor, heads: int) -> Tensor:
        time, length = queries.shape[1], keys.shape[1]
        q, k, v = (each.flatten(0, 1) for each in (queries, keys, values))
        rows = self.offsets, (time, length)
        return varlen_attention(q, k, v, *rows, heads, True, length - time + 1)


@dataclass
class _CachedAttention:
    """The `AttentionPattern` of one layer, over its cached tokens and the new ones."""

    cached: Tensor  # Keys and values: (rows, cached tokens, 2 * dim).
    window: _MaskedWindow | _VarlenWindow
    extended: Tensor | None = None  # `attend` puts the cached and the new tokens here.

    def attend(self, query_key_value: Tensor, heads: int) -> Tensor:
        rows, dim = len(self.cached), query_key_value.shape[1] // 3
        projected = query_key_value.unflatten(0, (rows, -1))
        self.extended = torch.cat([self.cached.to(projected.dtype), projected[..., dim:]], dim=1)
        queries, (keys, values) = projected[..., :dim], self.extended.chunk(2, dim=2)
        length = keys.shape[1]
        rotary = sinusoids(torch.arange(length, device=keys.device), length, dim // heads)

        def rotated(x: Tensor) -> Tensor:
            return rotate(x.flatten(0, 1), rotary[-x.shape[1] :].repeat(rows, 1)).view(x.shape)

        return self.window(rotated(queries), rotated(keys), values, heads)


class CausalTransformer(CausalEncoder):
    def __init__(self, config: ModelConfig, inputs: int) -> None:
        super().__init__(config)
        self.entry = InputNorm(config)
        self.layers = nn.ModuleList(TransformerLayer(config) for _ in range(config.layers))
        # Each cached token has a flag that is 1 if it exists, then every layer's key and value.
        self.memory_shape = (config.context - 1, 1 + config.layers * 2 * config.dim)

    def forward(self, x: Tensor, tokens: PackedTokens) -> Tensor:
        config, layout = self.config, tokens.layout
        if layout.offsets is None:
            return super().forward(x, tokens)
        rotary = sinusoids(tokens.positions, layout.indices.shape[1], config.dim // config.heads)
        stream, pattern = self.entry(x), _PackedWindow(layout, rotary, config.context)
        for layer in self.layers:
            stream = layer(stream, pattern)
        return stream.normed

    def read(self, x: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        rows, time, dim = x.shape
        exists, *caches = memory.split([1] + [2 * dim] * len(self.layers), dim=2)
        window: _MaskedWindow | _VarlenWindow
        if self.training and self.trains_with_varlen:
            x = F.pad(x, (0, 0, 0, -time % _TIME_MULTIPLE))
            window = _VarlenWindow.of(exists[..., 0], x.shape[1])
        else:
            window = _MaskedWindow.of(exists[..., 0], time)
        patterns = [_CachedAttention(cache, window) for cache in caches]
        stream = self.entry(x.flatten(0, 1))
        for layer, pattern in zip(self.layers, patterns, strict=True):
            stream = layer(stream, pattern)
        tables = [F.pad(exists, (0, 0, 0, time), value=1)]
        tables += [each.extended for each in patterns if each.extended is not None]
        kept = [table[:, time : time + memory.shape[1]] for table in tables]
        return stream.normed.view(rows, -1, dim)[:, :time], torch.cat(kept, dim=2)
