"""The Transformer encoder-decoder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqcore.kernels.attention import Layout
from seqcore.kernels.linear import linear
from seqcore.kernels.norm import dropout
from seqcore.kernels.ranking import log_softmax
from seqcore.models.config import ModelConfig, VocabularySizes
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

    def __init__(self, config: ModelConfig, is_decoder: bool) -> None:
        super().__init__()
        dim, ff = config.dim, config.ff_width
        ending = (dim, config.dropout, config.norm == "post")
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
        return self.after_feed(x.residual, self.contract(F.relu(self.expand(x.normed))))


class Stack(nn.Module):
    """An encoder or a decoder, without its table of tokens."""

    def __init__(self, config: ModelConfig, is_decoder: bool) -> None:
        super().__init__()
        self.config = config
        if config.positions == "learned":
            start = sinusoids(torch.arange(config.max_positions), config.max_positions, config.dim)
            self.position_table = nn.Parameter(start)
        self.entry = AddNorm(config.dim, config.dropout, False) if config.norm == "pre" else None
        self.each_layer = [Layer(config, is_decoder) for _ in range(config.layers)]
        self.layers = nn.ModuleList(self.each_layer)

    def enter(self, table: Tensor, tokens: Packed, longest: int) -> tuple[Stream, Tensor | None]:
        """Return the first layer's input, and the turns for rotary positions."""
        config, turns = self.config, None
        x = F.embedding(tokens.ids, table) * config.dim**0.5
        if config.positions == "learned":
            x += F.embedding(
                tokens.positions.clamp(max=config.max_positions - 1), self.position_table
            )
        elif config.positions == "rotary":
            turns = sinusoids(tokens.positions, longest, config.dim // config.heads)
        else:
            x += sinusoids(tokens.positions, longest, config.dim)
        if self.entry:
            return self.entry(None, x), turns
        x = dropout(x, config.dropout if self.training else 0.0)
        return Stream(x, x), turns


@dataclass(frozen=True)
class TransformerState:
    remembered: Sequence[Tensor]  # The source's keys and values, for each layer.
    source: Layout  # Each row's tokens in them.
    logs: Sequence[KeyValueLog]
    past: Tensor  # (rows, tokens fed): each row's entries in the logs.

    def select(self, rows: Tensor) -> "TransformerState":
        return replace(self, source=self.source.select(rows), past=self.past[rows])


class Transformer(nn.Module):
    def __init__(self, config: ModelConfig, sizes: VocabularySizes) -> None:
        super().__init__()
        self.config = config

        def table(size: int) -> nn.Parameter:
            return nn.Parameter(torch.randn(size, config.dim) * config.dim**-0.5)

        # A tied table is absent, not aliased, so that the weights file holds each tensor once.
        self.target_table = table(sizes.target)
        self.source_table = None if config.tie_embeddings and sizes.shared else table(sizes.source)
        self.output_table = None if config.tie_embeddings else table(sizes.target)
        self.encoder, self.decoder = Stack(config, is_decoder=False), Stack(config, is_decoder=True)
        self._compiled_layer: Callable[..., Stream] = Layer.forward

    @property
    def output_weight(self) -> Tensor:
        """(vocabulary, dim). A hidden state times its transpose gives the logits."""
        return self.target_table if self.output_table is None else self.output_table

    def compile_layers(self) -> None:
        """Layers of one kind share their code, and it serves every shape of batch."""
        self._compiled_layer = torch.compile(Layer.forward, dynamic=True)

    def _apply_layer(self, layer: Layer, *inputs: Any) -> Stream:
        # Only in training, since decoding meets a new shape at every step.
        return (self._compiled_layer if self.training else Layer.forward)(layer, *inputs)

    def _remember(self, source: Packed) -> list[Tensor]:
        table = self.target_table if self.source_table is None else self.source_table
        x, turns = self.encoder.enter(table, source, source.layout.places.shape[1])
        span = Span(source.layout, source.layout, False, turns)
        for layer in self.encoder.each_layer:
            x = self._apply_layer(layer, x, span)
        return [layer.source_attention.key_value(x.normed) for layer in self.decoder.each_layer]

    def forward(self, source: Packed, inputs: Packed) -> Tensor:
        """Return a hidden state for each token of whole target inputs."""
        x, turns = self.decoder.enter(self.target_table, inputs, inputs.layout.places.shape[1])
        span = Span(inputs.layout, inputs.layout, True, turns)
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
        x, turns = self.decoder.enter(self.target_table, fed, past.shape[1])
        span = Span(fed.layout, Layout(past, lengths), False, turns)
        caches = zip(self.decoder.each_layer, state.remembered, state.logs, strict=True)
        for layer, remembered, log in caches:
            x = layer(x, span, (remembered, state.source), log)
        logits = linear(x.normed, self.output_weight)
        return log_softmax(logits), replace(state, past=past)
