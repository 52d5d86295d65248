"""BERT's encoder (Devlin et al. 2019)."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqcore.models.config import BERT_EPSILON, ModelConfig
from seqcore.models.interfaces import Encoder
from seqcore.models.layers import Dropout, Span, Stream
from seqcore.models.packing import Packed
from seqcore.models.positions import sinusoids
from seqcore.models.tokens import BERT_SPREAD
from seqcore.models.transformer import Layer


class Bert(Encoder):
    def __init__(self, config: ModelConfig, inputs: int) -> None:
        super().__init__(config)
        # Sinusoids tell neighbours apart from the first step; random vectors take long to.
        start = sinusoids(torch.arange(config.max_positions), config.max_positions, config.dim)
        self.position_table = nn.Parameter(start * 2 * BERT_SPREAD)
        self.norm, self.dropout = nn.LayerNorm(config.dim, BERT_EPSILON), Dropout(config.dropout)
        post_norm = replace(config, norm="post")
        self.layers = nn.ModuleList(
            Layer(post_norm, False, F.gelu, BERT_EPSILON) for _ in range(config.layers)
        )

    def forward(self, x: Tensor, tokens: Packed) -> Tensor:
        x = self.dropout(self.norm(x + F.embedding(tokens.positions, self.position_table)))
        stream, span = Stream(x, x), Span(tokens.layout, tokens.layout, False, None)
        for layer in self.layers:
            stream = layer(stream, span)
        return stream.normed
