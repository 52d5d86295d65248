"""The Transformer encoder-decoder, and its encoder alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqcore.models.config import ModelConfig, VocabularySizes
from seqcore.models.interfaces import Encoder, EncoderDecoder
from seqcore.models.kernels import EPSILON
from seqcore.models.kernels.attention import Layout
from seqcore.models.kernels.norm import dropout
from seqcore.models.layers import (
    AddNorm,
    KeyValueLog,
    Linear,
    SelfAttention,
    SourceAttention,
    Span,
    Stream,
)
from seqcore.models.packing import Packed
from seqcore.models.positions import sinusoids


class Layer(nn.Module):
    """Self-attention, then in a decoder attention to the source, then a feed-forward network."""

    def __init__(
        self,
        config: ModelConfig,
        is_decoder: bool,
        activation: Callable[[Tensor], Tensor] = F.relu,
        epsilon: float = EPSILON,
    ) -> None:
        super().__init__()
        dim, ff, self.activation = config.dim, config.ff_width, activation
        ending = (dim, config.dropout, config.norm == "post", epsilon)
        self.self_attention, self.after_self = SelfAttention(dim, config.heads), AddNorm(*ending)
        if is_decoder:
            self.source_attention = SourceAttention(dim, config.heads)
            self.after_source = AddNorm(*ending)
        self.expand, self.contract = Linear(dim, ff), Linear(ff, dim)
        self.after_feed = AddNorm(*ending)

    def forward(
        self,
        x: Stream,
        span: Span,
        source: tuple[Tensor, Layout] | None = None,
        log: KeyValueLog | None = None,
    ) -> Stream:
        x = self.after_self(x.residual, self.self_attention(x.normed, span, log))
        if source is not None:
            x = self.after_source(x.residual, self.source_attention(x.normed, span.asking, *source))
        return self.feed(x)

    def feed(self, x: Stream) -> Stream:
        return self.after_feed(x.residual, self.contract(self.activation(self.expand(x.normed))))


class Entry(nn.Module):
    """What comes before the first layer."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.dropout = config.dropout
        self.norm = AddNorm(config.dim, config.dropout, False) if config.norm == "pre" else None

    def forward(self, x: Tensor) -> Stream:
        if self.norm:
            return self.norm(None, x)
        x = dropout(x, self.dropout if self.training else 0.0)
        return Stream(x, x)


class Stack(Encoder):
    """An encoder or a decoder, without its table of tokens."""

    def __init__(self, config: ModelConfig, is_decoder: bool) -> None:
        super().__init__(config)
        if config.positions == "learned":
            start = sinusoids(torch.arange(config.max_positions), config.max_positions, config.dim)
            self.position_table = nn.Parameter(start)
        self.entry = Entry(config)
        self.each_layer = [Layer(config, is_decoder) for _ in range(config.layers)]
        self.layers = nn.ModuleList(self.each_layer)

    def enter(self, x: Tensor, tokens: Packed, longest: int) -> tuple[Stream, Tensor | None]:
        """Return the first layer's input, and the turns for rotary positions."""
        config, turns = self.config, None
        if config.positions == "learned":
            x = x + F.embedding(
                tokens.positions.clamp(max=config.max_positions - 1), self.position_table
            )
        elif config.positions == "rotary":
            turns = sinusoids(tokens.positions, longest, config.dim // config.heads)
        else:
            x = x + sinusoids(tokens.positions, longest, config.dim)
        return self.entry(x), turns


class TransformerEncoder(Stack):
    def __init__(self, config: ModelConfig, inputs: int) -> None:
        super().__init__(config, is_decoder=False)

    def forward(
        self, x: Tensor, tokens: Packed, apply: Callable[..., Stream] = Layer.forward
    ) -> Tensor:
        stream, turns = self.enter(x, tokens, tokens.layout.places.shape[1])
        span = Span(tokens.layout, tokens.layout, False, turns)
        for layer in self.each_layer:
            stream = apply(layer, stream, span)
        return stream.normed


@dataclass(frozen=True)
class TransformerState:
    remembered: Sequence[Tensor]  # The source's keys and values, for each layer.
    source: Layout  # Each row's tokens in them.
    logs: Sequence[KeyValueLog]
    past: Tensor  # (rows, tokens fed): each row's entries in the logs.

    def select(self, rows: Tensor) -> "TransformerState":
        return replace(self, source=self.source.select(rows), past=self.past[rows])


class Transformer(EncoderDecoder):
    def __init__(self, config: ModelConfig, sizes: VocabularySizes) -> None:
        super().__init__(config, sizes)
        self.encoder = TransformerEncoder(config, config.dim)
        self.decoder = Stack(config, is_decoder=True)
        self._compiled_layer: Callable[..., Stream] = Layer.forward

    def compile_layers(self) -> None:
        """Layers of one kind share their code, and it serves every shape of batch."""
        self._compiled_layer = torch.compile(Layer.forward, dynamic=True)

    def _apply_layer(self, layer: Layer, *inputs: Any) -> Stream:
        # Only in training, since decoding meets a new shape at every step.
        return (self._compiled_layer if self.training else Layer.forward)(layer, *inputs)

    def _remember(self, source: Packed) -> list[Tensor]:
        states = self.encoder(self.tokens(source.ids), source, self._apply_layer)
        return [layer.source_attention.key_value(states) for layer in self.decoder.each_layer]

    def _enter(self, inputs: Packed) -> tuple[Stream, Span]:
        layout = inputs.layout
        x, turns = self.decoder.enter(
            self.target_tokens(inputs.ids), inputs, layout.places.shape[1]
        )
        return x, Span(layout, layout, True, turns)

    def attention(self, source: Packed, inputs: Packed) -> Tensor:
        """Those of the last layer but one, which follow word alignments best (Garg et al. 2019)."""
        x, span = self._enter(inputs)
        pairs = list(zip(self.decoder.each_layer, self._remember(source), strict=True))
        *below, (chosen, keys) = pairs[:-1] or pairs
        for layer, remembered in below:
            x = layer(x, span, (remembered, source.layout))
        x = chosen.after_self(x.residual, chosen.self_attention(x.normed, span, None))
        return chosen.source_attention.weights(x.normed, inputs.layout, keys, source.layout)

    def forward(self, source: Packed, inputs: Packed) -> Tensor:
        x, span = self._enter(inputs)
        for layer, remembered in zip(self.decoder.each_layer, self._remember(source), strict=True):
            x = self._apply_layer(layer, x, span, (remembered, source.layout))
        return x.normed

    @torch.no_grad()
    def start(self, source: Tensor) -> TransformerState:
        """source: (batch, time), padded at the end."""
        packed, logs = Packed.from_padded(source), [KeyValueLog() for _ in self.decoder.each_layer]
        return TransformerState(self._remember(packed), packed.layout, logs, source[:, :0])

    @torch.no_grad()
    def advance(self, state: TransformerState, tokens: Tensor) -> tuple[Tensor, TransformerState]:
        rows = torch.arange(len(tokens), device=tokens.device)[:, None]
        past = torch.cat([state.past, rows + state.logs[0].count], dim=1)
        lengths = torch.full_like(tokens, past.shape[1])
        fed = Packed(tokens, lengths - 1, Layout(rows, torch.ones_like(lengths), is_grid=True))
        x, turns = self.decoder.enter(self.target_tokens(tokens), fed, past.shape[1])
        span = Span(fed.layout, Layout(past, lengths), False, turns)
        caches = zip(self.decoder.each_layer, state.remembered, state.logs, strict=True)
        for layer, remembered, log in caches:
            x = layer(x, span, (remembered, state.source), log)
        return self.log_probs(x.normed), replace(state, past=past)
