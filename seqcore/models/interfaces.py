"""The base classes of networks. Training, search and inference depend only on these.

Those up to `LabelPredictor` are what a backend supplies. The rest are for seqmill's own families.
"""

from typing import Any

import torch
from torch import Tensor, nn

from seqcore.models.config import ModelConfig, VocabularySizes
from seqcore.models.embedding import TokenEmbedding
from seqcore.models.kernels.linear import linear
from seqcore.models.kernels.ranking import log_softmax
from seqcore.models.layers import Block, inner_matrices
from seqcore.models.packing import PackedTokens
from seqcore.tokenizers.special_tokens import OWN_IDS


class Network(nn.Module):
    special = OWN_IDS
    takes_matrices = True  # Whether rows that are padded with <pad> may stand in for packed ones.

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config

    def blocks(self) -> list[nn.Module]:
        """Return the repeated layers, which training shards one by one."""
        return [each for each in self.modules() if isinstance(each, Block)]

    def recompute_blocks(self) -> None:
        """Have the backward pass compute each block's activations again, to save memory."""
        for each in self.modules():
            if isinstance(each, Block):
                each.recomputes = True

    def inner_matrices(self) -> dict[str, Tensor]:
        """Return the layers' matrices by name, without the embeddings and the output layer."""
        return inner_matrices(self)

    def safe_dtype(self, fastest: torch.dtype) -> torch.dtype:
        """Return the type to compute in, on a device whose fastest type is that."""
        return fastest

    def weights_to_store(self) -> dict[str, Tensor]:
        """Return the tensors of a finished model. The network may not train after this."""
        return self.state_dict()


class TokenPredictor(Network):
    """A network whose states give probabilities over the vocabulary."""

    @property
    def output_shape(self) -> tuple[int, int]:
        """The vocabulary's size, and the width of the states that the output layer takes."""
        raise NotImplementedError

    @property
    def output_layer(self) -> tuple[Tensor, Tensor | None] | None:
        """The weight and bias that turn states into logits, or None if they are logits already."""
        return None

    def log_probs(self, states: Tensor) -> Tensor:
        layer = self.output_layer
        return log_softmax(linear(states, *layer) if layer else states)


class TranslatorNetwork(TokenPredictor):
    """`start` and `advance` make it a `Decoder` for search."""

    has_attention = False

    def forward(self, source: PackedTokens, inputs: PackedTokens) -> Tensor:
        """Return a state for each of the target's inputs, by teacher forcing."""
        raise NotImplementedError

    def attention(self, source: PackedTokens, inputs: PackedTokens) -> Tensor:
        """Return the attention weights on the source: (rows, input tokens, source tokens)."""
        raise NotImplementedError

    def weights_by_side(self) -> tuple[int, int]:
        """Count the inner weights that a source's token passes through, and a target's."""
        raise NotImplementedError

    def search_bytes(self, source_tokens: int, output_tokens: int) -> int:
        """Estimate one hypothesis's memory in 16 bits: its keys and values, and a step's scores."""
        config = self.config
        # A cache grows fourfold when it is full, and for a moment both sizes exist.
        cached = config.decoder_depth * (source_tokens + 5 * output_tokens) * 4 * config.dim
        return cached + 16 * (source_tokens * config.dim + self.output_shape[0])

    def start(self, source: Tensor) -> Any:
        raise NotImplementedError

    def advance(self, state: Any, tokens: Tensor) -> tuple[Tensor, Any]:
        raise NotImplementedError


class RowPredictor(TokenPredictor):
    """A language model's network."""

    def read_rows(self, tokens: PackedTokens, labels: Tensor) -> Tensor:
        """Return a state for each token of rows that stand alone. labels: (tokens,)."""
        raise NotImplementedError


class RowEncoder(Network):
    """Encodes rows of one or two texts. `segments` says which text each token belongs to."""

    def forward(self, tokens: PackedTokens, segments: Tensor) -> Tensor:
        """Return (tokens, dim)."""
        raise NotImplementedError


class MaskPredictor(RowEncoder, TokenPredictor):
    """Predicts the token behind each `BLANK`, and whether a row's second text follows its first."""

    def predict(
        self, tokens: PackedTokens, segments: Tensor, indices: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the states of the tokens at `indices`, and logits (rows, 2) for "follows"."""
        raise NotImplementedError


class LabelPredictor(RowEncoder):
    """A classifier or a tagger. Logit i is for the label with id i + 1."""

    def logits(self, tokens: PackedTokens, segments: Tensor, indices: Tensor | None) -> Tensor:
        """Return logits for the tokens at `indices`, or with None for each row."""
        raise NotImplementedError


class VocabularyHead(TokenPredictor):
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

    @property
    def output_shape(self) -> tuple[int, int]:
        size, width = self.output_weight.shape
        return size, width

    @property
    def output_layer(self) -> tuple[Tensor, Tensor | None]:
        return self.output_weight, self.output_bias


class EncoderDecoder(TranslatorNetwork, VocabularyHead):
    has_attention = True

    def __init__(self, config: ModelConfig, sizes: VocabularySizes, has_bias: bool = False) -> None:
        super().__init__(config)
        self.tokens = TokenEmbedding(config, sizes.source)
        is_shared = config.tie_embeddings and sizes.shared
        self.target = None if is_shared else TokenEmbedding(config, sizes.target)
        self.add_output(sizes.target, has_bias)

    @property
    def target_tokens(self) -> TokenEmbedding:
        return self.target or self.tokens

    def source_layers(self) -> list[nn.Module]:
        """Return the layers that the source's tokens pass through, and the target's do not."""
        raise NotImplementedError

    def weights_by_side(self) -> tuple[int, int]:
        total, *source = (
            sum(each.numel() for each in inner_matrices(module).values())
            for module in (self, *self.source_layers())
        )
        return sum(source), total - sum(source)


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
