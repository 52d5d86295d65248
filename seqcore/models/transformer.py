"""The Transformer encoder-decoder, and its encoder alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqcore.models.config import ModelConfig, VocabularySizes
from seqcore.models.interfaces import Encoder, EncoderDecoder
from seqcore.models.kernels import EPSILON
from seqcore.models.kernels.attention import RowLayout
from seqcore.models.kernels.norm import dropout
from seqcore.models.layers import (
    AddNorm,
    AttentionPattern,
    Block,
    CrossAttention,
    EncodedSource,
    KeyValueCache,
    Linear,
    ResidualStream,
    RowAttention,
    SelfAttention,
)
from seqcore.models.packing import PackedTokens
from seqcore.models.positions import sinusoids


class TransformerLayer(Block):
    """Self-attention, then cross-attention if it is a decoder's, then a feed-forward network."""

    def __init__(
        self,
        config: ModelConfig,
        is_decoder: bool = False,
        activation: Callable[[Tensor], Tensor] = F.relu_,
        epsilon: float = EPSILON,
    ) -> None:
        super().__init__()
        dim, ff, self.activation = config.dim, config.ff_width, activation
        norm = (dim, config.dropout, config.norm == "post", epsilon)
        self.self_attention, self.after_self = SelfAttention(dim, config.heads), AddNorm(*norm)
        if is_decoder:
            self.source_attention = CrossAttention(dim, config.heads)
            self.after_source = AddNorm(*norm)
        self.expand, self.contract = Linear(dim, ff), Linear(ff, dim)
        self.after_feed = AddNorm(*norm)

    def compute(
        self, x: ResidualStream, pattern: AttentionPattern, source: EncodedSource | None = None
    ) -> ResidualStream:
        x = self.after_self(x.residual, self.self_attention(x.normed, pattern))
        if source is not None:
            x = self.after_source(x.residual, self.source_attention(x.normed, source))
        return self.after_feed(x.residual, self.contract(self.activation(self.expand(x.normed))))

    def cross_attention_weights(
        self, x: ResidualStream, pattern: AttentionPattern, source: EncodedSource
    ) -> Tensor:
        x = self.after_self(x.residual, self.self_attention(x.normed, pattern))
        return self.source_attention.weights(x.normed, source)


class InputNorm(nn.Module):
    """Dropout on the embeddings and, with pre-norm, the first sublayer's layer norm."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.dropout = config.dropout
        self.norm = AddNorm(config.dim, config.dropout, False) if config.norm == "pre" else None

    def forward(self, x: Tensor) -> ResidualStream:
        if self.norm:
            return self.norm(None, x)
        x = dropout(x, self.dropout if self.training else 0.0)
        return ResidualStream(x, x)


class TransformerStack(Encoder):
    """The layers and positions of an encoder or a decoder, without the token embeddings."""

    def __init__(self, config: ModelConfig, is_decoder: bool) -> None:
        super().__init__(config)
        self.is_decoder = is_decoder
        if config.positions == "learned":
            start = sinusoids(torch.arange(config.max_positions), config.max_positions, config.dim)
            self.position_table = nn.Parameter(start)
        self.entry = InputNorm(config)
        depth = config.decoder_depth if is_decoder else config.layers
        # A plain list keeps the layers' type, which a ModuleList loses.
        self.layer_list = [TransformerLayer(config, is_decoder) for _ in range(depth)]
        self.layers = nn.ModuleList(self.layer_list)

    def prepare(
        self, x: Tensor, positions: Tensor, layout: RowLayout
    ) -> tuple[ResidualStream, RowAttention]:
        """Return the first layer's input for embeddings x (tokens, dim), and how they attend."""
        config, longest, rotary = self.config, layout.indices.shape[1], None
        if config.positions == "learned":
            x = x + F.embedding(positions.clamp(max=config.max_positions - 1), self.position_table)
        elif config.positions == "rotary":
            rotary = sinusoids(positions, longest, config.dim // config.heads)
        else:
            x = x + sinusoids(positions, longest, config.dim)
        return self.entry(x), RowAttention(layout, layout, self.is_decoder, rotary)


class TransformerEncoder(TransformerStack):
    def __init__(self, config: ModelConfig, inputs: int) -> None:
        super().__init__(config, is_decoder=False)

    def forward(self, x: Tensor, tokens: PackedTokens) -> Tensor:
        stream, pattern = self.prepare(x, tokens.positions, tokens.layout)
        for layer in self.layers:
            stream = layer(stream, pattern)
        return stream.normed


@dataclass(frozen=True)
class TransformerState:
    source_key_values: Sequence[Tensor]  # For each layer, (source tokens, 2 * dim).
    source_layout: RowLayout
    caches: Sequence[KeyValueCache]  # One for each layer.
    cache_indices: Tensor  # (rows, tokens fed): where each row's tokens are in the caches.

    def select(self, rows: Tensor) -> "TransformerState":
        layout, indices = self.source_layout.select(rows), self.cache_indices[rows]
        return replace(self, source_layout=layout, cache_indices=indices)


class Transformer(EncoderDecoder):
    def __init__(self, config: ModelConfig, sizes: VocabularySizes) -> None:
        super().__init__(config, sizes)
        self.encoder = TransformerEncoder(config, config.dim)
        self.decoder = TransformerStack(config, is_decoder=True)

    def source_layers(self) -> list[nn.Module]:
        return [self.encoder, *(x.source_attention.key_value for x in self.decoder.layer_list)]

    def _encode(self, source: PackedTokens) -> Tensor:
        states: Tensor = self.encoder(self.tokens(source.ids), source)
        return states

    def attention(self, source: PackedTokens, inputs: PackedTokens) -> Tensor:
        """Use the second-to-last layer, which follows word alignments best (Garg et al. 2019)."""
        embedded = self.target_tokens(inputs.ids)
        x, pattern = self.decoder.prepare(embedded, inputs.positions, inputs.layout)
        encoded = EncodedSource(self._encode(source), inputs.layout, source.layout)
        layers, chosen = self.decoder.layer_list, max(self.config.decoder_depth - 2, 0)
        for index in range(chosen):
            x = layers[index](x, pattern, encoded)
        return layers[chosen].cross_attention_weights(x, pattern, encoded)

    def forward(self, source: PackedTokens, inputs: PackedTokens) -> Tensor:
        embedded = self.target_tokens(inputs.ids)
        x, pattern = self.decoder.prepare(embedded, inputs.positions, inputs.layout)
        encoded = EncodedSource(self._encode(source), inputs.layout, source.layout)
        for layer in self.decoder.layers:
            x = layer(x, pattern, encoded)
        return x.normed

    @torch.no_grad()
    def start(self, source: Tensor) -> TransformerState:
        packed = PackedTokens.from_padded(source)
        states, layers = self._encode(packed), self.decoder.layer_list
        key_values = [layer.source_attention.key_value(states) for layer in layers]
        caches = [KeyValueCache() for _ in layers]
        return TransformerState(key_values, packed.layout, caches, source[:, :0])

    @torch.no_grad()
    def advance(self, state: TransformerState, tokens: Tensor) -> tuple[Tensor, TransformerState]:
        rows = torch.arange(len(tokens), device=tokens.device)[:, None]
        indices = torch.cat([state.cache_indices, rows + state.caches[0].count], dim=1)
        lengths = torch.full_like(tokens, indices.shape[1])
        all_fed = RowLayout(indices, lengths)
        newest = RowLayout(rows, torch.ones_like(lengths), is_grid=True)
        x, whole_rows = self.decoder.prepare(self.target_tokens(tokens), lengths - 1, all_fed)
        layers = zip(self.decoder.layer_list, state.source_key_values, state.caches, strict=True)
        for layer, key_values, cache in layers:
            # Only the newest token is a query, so it needs no causal mask.
            pattern = RowAttention(newest, all_fed, False, whole_rows.rotary, cache)
            source = EncodedSource(key_values, newest, state.source_layout, is_projected=True)
            x = layer(x, pattern, source)
        return self.log_probs(x.normed), replace(state, cache_indices=indices)
