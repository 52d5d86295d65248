"""A feed-forward network over the last few tokens (Bengio et al. 2003)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqcore.models.config import ModelConfig
from seqcore.models.interfaces import CausalEncoder
from seqcore.models.layers import Dropout, Linear


class Window(CausalEncoder):
    def __init__(self, config: ModelConfig, inputs: int) -> None:
        super().__init__(config)
        self.memory_shape = (config.context - 1, inputs)
        widths = [config.context * inputs] + [config.dim] * (config.layers - 1)
        self.layers = nn.ModuleList(Linear(width, config.dim) for width in widths)
        self.dropout = Dropout(config.dropout)

    def read(self, x: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        history = torch.cat([memory, x], dim=1)
        hidden = history.unfold(1, self.config.context, 1).flatten(2).flatten(0, 1)
        for index, layer in enumerate(self.layers):
            hidden = F.gelu(layer(self.dropout(hidden) if index else hidden))
        return hidden.unflatten(0, x.shape[:2]), history[:, x.shape[1] :]
