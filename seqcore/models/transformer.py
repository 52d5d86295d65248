"""The Transformer encoder-decoder."""

from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqcore.models.config import ModelConfig, VocabularySizes
from seqcore.models.layers import Attention, KeysValues, Residual, dropout, sinusoids
from seqcore.specials import PAD


class Layer(nn.Module):
    """Self-attention, then in a decoder attention to the source, then a feed-forward network."""

    def __init__(self, config: ModelConfig, is_decoder: bool) -> None:
        super().__init__()
        dim, ff = config.dim, config.ff or 4 * config.dim
        residual = (dim, config.dropout, config.norm == "pre")
        self.self_attention = Attention(dim, config.heads)
        self.self_residual = Residual(*residual)
        if is_decoder:
            self.source_attention = Attention(dim, config.heads)
            self.source_residual = Residual(*residual)
        self.expand, self.contract = nn.Linear(dim, ff), nn.Linear(ff, dim)
        self.feed_residual = Residual(*residual)

    def _feed_forward(self, x: Tensor) -> Tensor:
        hidden = F.relu(self.expand(self.feed_residual.enter(x)))
        return self.feed_residual.leave(x, self.contract(hidden))

    def encode(self, x: Tensor, visible: Tensor) -> Tensor:
        entered = self.self_residual.enter(x)
        attended = self.self_attention(entered, self.self_attention.remember(entered), visible)
        return self._feed_forward(self.self_residual.leave(x, attended))

    def decode(
        self, x: Tensor, source: KeysValues, visible: Tensor, past: KeysValues | None
    ) -> tuple[Tensor, KeysValues]:
        """With a past, x is the one position that follows it."""
        entered = self.self_residual.enter(x)
        seen = self.self_attention.remember(entered)
        if past is not None:
            seen = past.extend(seen)
        x = self.self_residual.leave(x, self.self_attention(entered, seen, causal=past is None))
        attended = self.source_attention(self.source_residual.enter(x), source, visible)
        return self._feed_forward(self.source_residual.leave(x, attended)), seen


@dataclass(frozen=True)
class TransformerState:
    """The key-value cache, with one entry per layer."""

    sentence: Tensor  # Which source sentence each row translates.
    visible: Tensor
    source: list[KeysValues]
    past: list[KeysValues]

    def select(self, rows: Tensor) -> "TransformerState":
        past = [layer.select(rows) for layer in self.past]
        sentence = self.sentence[rows]
        # Most steps of a beam search only reorder rows within a sentence.
        if torch.equal(sentence, self.sentence):
            return replace(self, past=past)
        source = [layer.select(rows) for layer in self.source]
        return TransformerState(sentence, self.visible[rows], source, past)


class Transformer(nn.Module):
    def __init__(self, config: ModelConfig, sizes: VocabularySizes) -> None:
        super().__init__()
        self.config = config

        def table(size: int) -> nn.Parameter:
            return nn.Parameter(torch.randn(size, config.dim) * config.dim**-0.5)

        def final_norm() -> nn.Module:
            return nn.LayerNorm(config.dim) if config.norm == "pre" else nn.Identity()

        # A tied table is absent, not aliased, so that the weights file holds each tensor once.
        self.target_table = table(sizes.target)
        self.source_table = None if config.tie_embeddings and sizes.shared else table(sizes.source)
        self.output_table = None if config.tie_embeddings else table(sizes.target)
        self.encoder = [Layer(config, is_decoder=False) for _ in range(config.layers)]
        self.decoder = [Layer(config, is_decoder=True) for _ in range(config.layers)]
        self.encoder_layers = nn.ModuleList(self.encoder)
        self.decoder_layers = nn.ModuleList(self.decoder)
        self.encoder_norm, self.decoder_norm = final_norm(), final_norm()
        for module in self.modules():
            if isinstance(module, nn.Linear):
                nn.init.xavier_uniform_(module.weight, gain=0.5**0.5)
                nn.init.zeros_(module.bias)

    @property
    def output_weight(self) -> Tensor:
        """(vocabulary, dim). A hidden state times its transpose gives the logits."""
        return self.target_table if self.output_table is None else self.output_table

    def _embed(self, ids: Tensor, table: Tensor | None, start: int = 0) -> Tensor:
        dim = self.config.dim
        x = F.embedding(ids, self.target_table if table is None else table) * dim**0.5
        x = x + sinusoids(start, ids.shape[1], dim, ids.device)
        return dropout(x, self.config.dropout, self.training)

    def start(self, source: Tensor) -> TransformerState:
        """source: (batch, time), padded at the end."""
        visible = (source != PAD)[:, None, None, :]
        x = self._embed(source, self.source_table)
        for layer in self.encoder:
            x = layer.encode(x, visible)
        x = self.encoder_norm(x)
        remembered = [layer.source_attention.remember(x) for layer in self.decoder]
        return TransformerState(torch.arange(len(x), device=x.device), visible, remembered, [])

    def _decode(self, state: TransformerState, ids: Tensor) -> tuple[Tensor, TransformerState]:
        x = self._embed(ids, None, start=state.past[0].keys.shape[2] if state.past else 0)
        past = []
        for index, layer in enumerate(self.decoder):
            before = state.past[index] if state.past else None
            x, seen = layer.decode(x, state.source[index], state.visible, before)
            past.append(seen)
        return self.decoder_norm(x), replace(state, past=past)

    def advance(self, state: TransformerState, tokens: Tensor) -> tuple[Tensor, TransformerState]:
        hidden, state = self._decode(state, tokens[:, None])
        return F.linear(hidden[:, 0], self.output_weight).float().log_softmax(-1), state

    def forward(self, source: Tensor, inputs: Tensor) -> Tensor:
        """Return hidden states (batch, time, dim) for whole target inputs (batch, time)."""
        return self._decode(self.start(source), inputs)[0]
