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
from seqcore.models.positions import rotate, sinusoids
from seqcore.models.transformer import InputNorm, TransformerLayer


@dataclass
class _SlidingWindowAttention:
    """The `AttentionPattern` of one layer, over its cached tokens and the new ones."""

    key_values: Tensor  # (rows, cached tokens, 2 * dim). `attend` appends the new tokens.
    is_visible: Tensor  # (rows, 1, new tokens, cached + new tokens)

    def attend(self, query_key_value: Tensor, heads: int) -> Tensor:
        rows, dim = len(self.key_values), query_key_value.shape[1] // 3
        projected = query_key_value.unflatten(0, (rows, -1))
        self.key_values = torch.cat([self.key_values, projected[..., dim:]], dim=1)
        queries, (keys, values) = projected[..., :dim], self.key_values.chunk(2, dim=2)
        length = keys.shape[1]
        rotary = sinusoids(torch.arange(length, device=keys.device), length, dim // heads)

        def rotated(x: Tensor) -> Tensor:
            return rotate(x.flatten(0, 1), rotary[-x.shape[1] :].repeat(rows, 1)).view(x.shape)

        q, k, v = (
            each.unflatten(2, (heads, -1)).transpose(1, 2)
            for each in (rotated(queries.to(keys.dtype)), rotated(keys), values)
        )
        attended = F.scaled_dot_product_attention(q, k, v, self.is_visible)
        return attended.transpose(1, 2).flatten(2).flatten(0, 1)


class CausalTransformer(CausalEncoder):
    def __init__(self, config: ModelConfig, inputs: int) -> None:
        super().__init__(config)
        self.entry = InputNorm(config)
        self.layers = nn.ModuleList(TransformerLayer(config) for _ in range(config.layers))
        # Each cached token has a flag that is 1 if it exists, then every layer's key and value.
        self.memory_shape = (config.context - 1, 1 + config.layers * 2 * config.dim)

    def read(self, x: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        (rows, time, dim), context = x.shape, self.config.context
        exists, *caches = memory.split([1] + [2 * dim] * len(self.layers), dim=2)
        exists = torch.cat([exists, exists.new_ones(rows, time, 1)], dim=1)
        positions = torch.arange(context - 1 + time, device=x.device)
        distances = positions[-time:, None] - positions
        is_visible = ((distances >= 0) & (distances < context) & (exists.mT > 0))[:, None]
        windows = [_SlidingWindowAttention(cache, is_visible) for cache in caches]
        stream = self.entry(x.flatten(0, 1))
        for layer, window in zip(self.layers, windows, strict=True):
            stream = layer(stream, window)
        kept = [exists[:, time:], *(window.key_values[:, time:] for window in windows)]
        return stream.normed.view(rows, time, dim), torch.cat(kept, dim=2)
