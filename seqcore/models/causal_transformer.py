"""A Transformer that reads left to right, through text of any length.

Each layer attends to the last `context` tokens by rotary positions, which tell only distance. So
keys and values stay good from one piece of text to the next, as in Transformer-XL.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqcore.models.config import ModelConfig
from seqcore.models.interfaces import OneWayEncoder
from seqcore.models.positions import rotate, sinusoids
from seqcore.models.transformer import Entry, Layer


class CausalTransformer(OneWayEncoder):
    def __init__(self, config: ModelConfig, inputs: int) -> None:
        super().__init__(config)
        self.entry = Entry(config)
        self.each_layer = [Layer(config, is_decoder=False) for _ in range(config.layers)]
        self.layers = nn.ModuleList(self.each_layer)
        # For each past token: 1 to say that it is there, then each layer's key and value.
        self.memory_shape = (config.context - 1, 1 + config.layers * 2 * config.dim)

    def _attend(self, queries: Tensor, seen: Tensor, is_visible: Tensor) -> Tensor:
        """queries: (rows, time, dim), for the last tokens of seen (rows, longer, 2 * dim)."""
        heads, (rows, longer, _) = self.config.heads, seen.shape
        places = torch.arange(longer, device=seen.device)
        turns = sinusoids(places, longer, self.config.dim // heads)

        def turned(x: Tensor) -> Tensor:
            return rotate(x.flatten(0, 1), turns[-x.shape[1] :].repeat(rows, 1)).view(x.shape)

        keys, values = seen.chunk(2, dim=2)
        q, k, v = (
            each.unflatten(2, (heads, -1)).transpose(1, 2)
            for each in (turned(queries.to(seen.dtype)), turned(keys), values)
        )
        mixed = F.scaled_dot_product_attention(q, k, v, is_visible)
        return mixed.transpose(1, 2).flatten(2).flatten(0, 1)

    def read(self, x: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        (rows, time, dim), context = x.shape, self.config.context
        is_there, *pasts = memory.split([1] + [2 * dim] * len(self.layers), dim=2)
        kept = [torch.cat([is_there, is_there.new_ones(rows, time, 1)], dim=1)]
        places = torch.arange(context - 1 + time, device=x.device)
        distances = places[-time:, None] - places
        is_visible = ((distances >= 0) & (distances < context) & (kept[0].mT > 0))[:, None]
        stream = self.entry(x.flatten(0, 1))
        for layer, past in zip(self.each_layer, pasts, strict=True):
            made = layer.self_attention.query_key_value(stream.normed).view(rows, time, -1)
            kept.append(torch.cat([past, made[..., dim:]], dim=1))
            mixed = layer.self_attention.output(self._attend(made[..., :dim], kept[-1], is_visible))
            stream = layer.feed(layer.after_self(stream.residual, mixed))
        return stream.normed.view(rows, time, dim), torch.cat([k[:, time:] for k in kept], dim=2)
