"""What a family's networks must offer. Heads, training and search know no more of them."""

from typing import Any

import torch
from torch import Tensor, nn

from seqcore.models.config import ModelConfig, VocabularySizes
from seqcore.models.kernels.linear import linear
from seqcore.models.kernels.ranking import log_softmax
from seqcore.models.packing import Packed
from seqcore.models.tokens import Tokens


class Network(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config

    def compile_layers(self) -> None:
        """Get ready to train on a GPU, if there is anything to gain."""


class VocabularyHead(Network):
    """A network that ends in a layer over the vocabulary."""

    tokens: Tokens

    def add_output(self, size: int, has_bias: bool = True) -> None:
        # A tied table is absent, not aliased, so that the weights file holds each tensor once.
        is_tied, width = (
            self.config.tie_embeddings and not self.config.one_hot,
            self.config.embedding_width,
        )
        self.output_table = None if is_tied else nn.Parameter(torch.randn(size, width) / width**0.5)
        self.output_bias = nn.Parameter(torch.zeros(size)) if has_bias else None

    @property
    def target_tokens(self) -> Tokens:
        return self.tokens

    @property
    def output_weight(self) -> Tensor:
        """(vocabulary, width). A hidden state times its transpose gives the logits."""
        table = self.target_tokens.table if self.output_table is None else self.output_table
        assert table is not None
        return table

    def log_probs(self, hidden: Tensor) -> Tensor:
        return log_softmax(linear(hidden, self.output_weight, self.output_bias))


class EncoderDecoder(VocabularyHead):
    """It is a `Decoder` too."""

    def __init__(self, config: ModelConfig, sizes: VocabularySizes, has_bias: bool = False) -> None:
        super().__init__(config)
        self.tokens = Tokens(config, sizes.source)
        is_shared = config.tie_embeddings and sizes.shared
        self.target = None if is_shared else Tokens(config, sizes.target)
        self.add_output(sizes.target, has_bias)

    @property
    def target_tokens(self) -> Tokens:
        return self.target or self.tokens

    def forward(self, source: Packed, inputs: Packed) -> Tensor:
        """Return a hidden state for each token of whole target inputs."""
        raise NotImplementedError

    def attention(self, source: Packed, inputs: Packed) -> Tensor:
        """Return (rows, input tokens, source tokens): where each next token is looked for."""
        raise NotImplementedError

    def start(self, source: Tensor) -> Any:
        raise NotImplementedError

    def advance(self, state: Any, tokens: Tensor) -> tuple[Tensor, Any]:
        raise NotImplementedError


class Encoder(Network):
    """Built as `Encoder(config, inputs)`, it turns vectors of that width into states of `dim`."""

    def forward(self, x: Tensor, tokens: Packed) -> Tensor:
        """(tokens, inputs) to (tokens, dim)."""
        raise NotImplementedError


class OneWayEncoder(Encoder):
    """Reads from left to right. All that it keeps of a row's past is a tensor of fixed shape."""

    memory_shape: tuple[int, ...]

    def read(self, x: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """Return the states (rows, time, dim) for x (rows, time, inputs), and the next memory."""
        raise NotImplementedError

    def fresh_memory(self, rows: int) -> Tensor:
        weight = next(self.parameters())
        return torch.zeros(rows, *self.memory_shape, dtype=weight.dtype, device=weight.device)

    def forward(self, x: Tensor, tokens: Packed) -> Tensor:
        rows = tokens.layout.to_rows(x)
        return tokens.layout.to_tokens(self.read(rows, self.fresh_memory(len(rows)))[0], len(x))
