"""Token embeddings: from ids to a network's input vectors."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqcore.models.config import ModelConfig

BERT_INIT_STD = 0.02


class TokenEmbedding(nn.Module):
    def __init__(self, config: ModelConfig, size: int) -> None:
        super().__init__()
        self.width = size if config.one_hot else config.embedding_width
        # A table that is tied to the output layer must start small, so embeddings are scaled up.
        # One-hot vectors are scaled up too, since each selects small weights of the first layer.
        self.scale = 1.0 if config.family.is_bert else config.embedding_width**0.5
        std = BERT_INIT_STD if config.family.is_bert else 1 / self.scale
        self.table = None if config.one_hot else nn.Parameter(torch.randn(size, self.width) * std)
        if config.one_hot:  # With no table, this tracks the model's dtype.
            self.register_buffer("one", torch.ones(()), persistent=False)

    def forward(self, ids: Tensor) -> Tensor:
        if self.table is None:
            return F.one_hot(ids, self.width).to(self.get_buffer("one").dtype) * self.scale
        return self.scaled(ids, self.table)

    def scaled(self, ids: Tensor, table: Tensor) -> Tensor:
        """Look up scaled rows. A table added to the embeddings needs this to learn as fast."""
        return F.embedding(ids, table) * self.scale
