"""The base classes of networks. Heads, training and search depend only on these."""

from typing import Any

import torch
from torch import Tensor, nn

from seqcore.models.config import ModelConfig, VocabularySizes
from seqcore.models.embedding import TokenEmbedding
from seqcore.models.kernels.linear import linear
from seqcore.models.kernels.ranking import log_softmax
from seqcore.models.packing import PackedTokens


class Network(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config


class VocabularyHead(Network):
    """A network that ends in a layer over the vocabulary."""

    tokens: TokenEmbedding

    def add_output(self, size: int, has_bias: bool = True) -> None:
        is_tied = self.config.tie_embeddings and not self.config.one_hot
        width = self.config.embedding_width
        # A tied table is None rather than an alias, so that the weights file holds it once.
        self.output_table = None if is_tied else nn.Parameter(torch.randn(size, width) / width**0.5)
        self.output_bias = nn.Parameter(torch.zeros(size)) if has_bias else None

    @property
    def target_tokens(self) -> TokenEmbedding:
        return self.tokens

    @property
    def output_weight(self) -> Tensor:
        """The matrix (vocabulary, width) that projects hidden states to logits."""
        table = self.target_tokens.table if self.output_table is None else self.output_table
        assert table is not None
        return table

    def log_probs(self, hidden: Tensor) -> Tensor:
        return log_softmax(linear(hidden, self.output_weight, self.output_bias))


class EncoderDecoder(VocabularyHead):
    """A translator's network. `start` and `advance` make it a `Decoder` for search."""

    def __init__(self, config: ModelConfig, sizes: VocabularySizes, has_bias: bool = False) -> None:
        super().__init__(config)
        self.tokens = TokenEmbedding(config, sizes.source)
        is_shared = config.tie_embeddings and sizes.shared
        self.target = None if is_shared else TokenEmbedding(config, sizes.target)
        self.add_output(sizes.target, has_bias)

    @property
    def target_tokens(self) -> TokenEmbedding:
        return self.target or self.tokens

    def forward(self, source: PackedTokens, inputs: PackedTokens) -> Tensor:
        """Return hidden states (tokens, width) for the target inputs, by teacher forcing."""
        raise NotImplementedError

    def attention(self, source: PackedTokens, inputs: PackedTokens) -> Tensor:
        """Return the attention weights on the source: (rows, input tokens, source tokens)."""
        raise NotImplementedError

    def search_bytes(self, source_tokens: int, output_tokens: int) -> int:
        """Estimate one hypothesis's memory in 16 bits: its keys and values, and a step's scores."""
        config = self.config
        # A cache grows fourfold when it is full, and for a moment both sizes exist.
        cached = config.layers * (source_tokens + 5 * output_tokens) * 4 * config.dim
        return cached + 16 * (source_tokens * config.dim + len(self.output_weight))

    def start(self, source: Tensor) -> Any:
        raise NotImplementedError

    def advance(self, state: Any, tokens: Tensor) -> tuple[Tensor, Any]:
        raise NotImplementedError


class Encoder(Network):
    """Turns input vectors into hidden states. It is built as `Encoder(config, input_width)`."""

    def forward(self, x: Tensor, tokens: PackedTokens) -> Tensor:
        """Map x (tokens, input width) to (tokens, dim)."""
        raise NotImplementedError


class CausalEncoder(Encoder):
    """A left-to-right encoder. Its memory of each row is one tensor of `memory_shape`."""

    memory_shape: tuple[int, ...]
    trains_with_varlen = False  # Whether `read` may use variable-length attention in training.

    def read(self, x: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """Return the states (rows, time, dim) for x (rows, time, inputs), and the next memory."""
        raise NotImplementedError

    def fresh_memory(self, rows: int) -> Tensor:
        weight = next(self.parameters())
        return torch.zeros(rows, *self.memory_shape, dtype=weight.dtype, device=weight.device)

    def forward(self, x: Tensor, tokens: PackedTokens) -> Tensor:
        rows = tokens.layout.to_rows(x)
        return tokens.layout.to_tokens(self.read(rows, self.fresh_memory(len(rows)))[0], len(x))
