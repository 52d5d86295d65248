"""BERT's encoder (Devlin et al. 2019)."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqcore.models.config import BERT_EPSILON, ModelConfig
from seqcore.models.embedding import BERT_INIT_STD
from seqcore.models.interfaces import Encoder
from seqcore.models.layers import Dropout, ResidualStream, RowAttention
from seqcore.models.packing import PackedTokens
from seqcore.models.positions import sinusoids
from seqcore.models.transformer import TransformerLayer


class Bert(Encoder):
    def __init__(self, config: ModelConfig, inputs: int) -> None:
        super().__init__(config)
        # Starting from sinusoids, the model knows its neighbours sooner than from random vectors.
        start = sinusoids(torch.arange(config.max_positions), config.max_positions, config.dim)
        self.position_table = nn.Parameter(start * 2 * BERT_INIT_STD)
        self.norm, self.dropout = nn.LayerNorm(config.dim, BERT_EPSILON), Dropout(config.dropout)
        post_norm = replace(config, norm="post")
        self.layers = nn.ModuleList(
            TransformerLayer(post_norm, False, F.gelu, BERT_EPSILON) for _ in range(config.layers)
        )

    def forward(self, x: Tensor, tokens: PackedTokens) -> Tensor:
        x = self.dropout(self.norm(x + F.embedding(tokens.positions, self.position_table)))
        stream, pattern = ResidualStream(x, x), RowAttention(tokens.layout, tokens.layout)
        for layer in self.layers:
            stream = layer(stream, pattern)
        return stream.normed
