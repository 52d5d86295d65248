"""From ids to a network's input."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqcore.models.config import ModelConfig

BERT_SPREAD = 0.02


class Tokens(nn.Module):
    def __init__(self, config: ModelConfig, size: int) -> None:
        super().__init__()
        self.width = size if config.one_hot else config.embedding_width
        # A table that also gives logits must start small, so its rows are scaled up on the way in.
        # So is a one-hot vector, which picks one row of small weights from the first layer.
        self.scale = 1.0 if config.family.is_bert else config.embedding_width**0.5
        spread = BERT_SPREAD if config.family.is_bert else 1 / self.scale
        self.table = (
            None if config.one_hot else nn.Parameter(torch.randn(size, self.width) * spread)
        )
        self.register_buffer("one", torch.ones(()), persistent=False)

    def forward(self, ids: Tensor) -> Tensor:
        if self.table is None:
            return F.one_hot(ids, self.width).to(self.get_buffer("one").dtype) * self.scale
        return self.scaled(ids, self.table)

    def scaled(self, ids: Tensor, table: Tensor) -> Tensor:
        """Also for tables that are added to the tokens, which would else learn far more slowly."""
        return F.embedding(ids, table) * self.scale
