"""Task heads: the embeddings and output layers that each task puts around an encoder."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqcore.models.config import BERT_EPSILON, ModelConfig, VocabularySizes
from seqcore.models.embedding import TokenEmbedding
from seqcore.models.interfaces import (
    CausalEncoder,
    LabelPredictor,
    MaskPredictor,
    RowEncoder,
    RowPredictor,
    VocabularyHead,
)
from seqcore.models.layers import Dropout, Linear
from seqcore.models.packing import PackedTokens
from seqcore.tokenizers.special_tokens import BLANK, EOS

MakeEncoder = Callable[[ModelConfig, int], Any]
_TOKENS_PER_READ = 256


@dataclass(frozen=True)
class LmState:
    """A language model's state after the text that it has read."""

    memory: Tensor
    hidden: Tensor  # (rows, width), after the last token.
    labels: Tensor  # (rows,)
    awaits_bos: bool = False  # A search first feeds <bos>, which is no part of the text.

    def select(self, rows: Tensor) -> "LmState":
        return LmState(self.memory[rows], self.hidden[rows], self.labels[rows], self.awaits_bos)


class CausalLm(RowPredictor, VocabularyHead):
    """A language model. If rows have labels, a label's embedding is added to every input."""

    def __init__(self, config: ModelConfig, sizes: VocabularySizes, encoder: MakeEncoder) -> None:
        super().__init__(config)
        self.tokens, width = TokenEmbedding(config, sizes.source), config.embedding_width
        self.encoder: CausalEncoder = encoder(config, self.tokens.width)
        labels = torch.zeros(1 + sizes.labels, self.tokens.width)
        self.label_table = nn.Parameter(labels, requires_grad=sizes.labels > 0)
        self.norm, self.dropout = nn.LayerNorm(config.dim), Dropout(config.dropout)
        self.narrow = nn.Identity() if width == config.dim else Linear(config.dim, width)
        self.add_output(sizes.source)

    def forward(self, ids: Tensor, memory: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Return hidden states (rows, time, width) for ids (rows, time), and the next memory."""
        states, memory = self.encoder.read(self._embed(ids, labels[:, None]), memory)
        return self._hidden(states.flatten(0, 1)).unflatten(0, ids.shape), memory

    def read_rows(self, tokens: PackedTokens, labels: Tensor) -> Tensor:
        return self._hidden(self.encoder(self._embed(tokens.ids, labels), tokens))

    def _embed(self, ids: Tensor, labels: Tensor) -> Tensor:
        x: Tensor = self.tokens(ids)
        return x + self.tokens.scaled(labels, self.label_table) if len(self.label_table) > 1 else x

    def _hidden(self, states: Tensor) -> Tensor:
        hidden: Tensor = self.narrow(self.dropout(self.norm(states)))
        return hidden

    @torch.no_grad()
    def scale_output(self, factor: float) -> None:
        """Scale the hidden states, but not the output bias, which holds token frequencies."""
        for parameter in (self.norm.weight, self.norm.bias, getattr(self.narrow, "bias", None)):
            if parameter is not None:
                parameter.mul_(factor)

    @torch.no_grad()
    def read(self, past: LmState, ids: Tensor) -> LmState:
        hidden, memory = self(ids, past.memory, past.labels)
        return replace(past, memory=memory, hidden=hidden[:, -1])


@dataclass(frozen=True)
class CausalLmDecoder:
    """A `CausalLm` as a `Decoder`. Its source is one row of text to continue, read after `past`."""

    model: CausalLm
    label: int
    is_running_text: bool  # If so, the memory carries over from one line to the next.
    past: LmState | None = None

    def start(self, source: Tensor) -> LmState:
        state = self.past
        if state is None or (EOS in source and not self.is_running_text):
            eos = source.new_full((1, 1), EOS)  # The model's input at the start of a line.
            source = eos if state else torch.cat([eos, source], dim=1)
            labels = state.labels if state else source.new_full((1,), self.label)
            state = LmState(self.model.encoder.fresh_memory(1), torch.empty(0), labels)
        for first in range(0, source.shape[1], _TOKENS_PER_READ):
            state = self.model.read(state, source[:, first : first + _TOKENS_PER_READ])
        return replace(state, awaits_bos=True)

    @torch.no_grad()
    def advance(self, state: LmState, tokens: Tensor) -> tuple[Tensor, LmState]:
        if not state.awaits_bos:
            state = self.model.read(state, tokens[:, None])
        return self.model.log_probs(state.hidden), replace(state, awaits_bos=False)


class EncoderModel(RowEncoder):
    def __init__(self, config: ModelConfig, sizes: VocabularySizes, encoder: MakeEncoder) -> None:
        super().__init__(config)
        self.tokens = TokenEmbedding(config, sizes.source)
        self.segment_table = nn.Parameter(torch.zeros(2, self.tokens.width))
        self.encoder = encoder(config, self.tokens.width)

    def embed(self, ids: Tensor) -> Tensor:
        x: Tensor = self.tokens(ids)
        return x

    def forward(self, tokens: PackedTokens, segments: Tensor) -> Tensor:
        x = self.embed(tokens.ids) + self.tokens.scaled(segments, self.segment_table)
        states: Tensor = self.encoder(x, tokens)
        return states


def _mean_pool(states: Tensor, tokens: PackedTokens) -> Tensor:
    layout = tokens.layout
    real = layout.to_rows(states).masked_fill(~layout.is_real()[..., None], 0)
    return real.sum(1) / layout.lengths[:, None]


class MaskedLm(MaskPredictor, EncoderModel, VocabularyHead):
    def __init__(self, config: ModelConfig, sizes: VocabularySizes, encoder: MakeEncoder) -> None:
        super().__init__(config, sizes, encoder)
        self.blank = nn.Parameter(torch.zeros(self.tokens.width))
        self.transform = Linear(config.dim, config.embedding_width)
        self.norm = nn.LayerNorm(config.embedding_width, BERT_EPSILON)
        self.pooler, self.is_next = Linear(config.dim, config.dim), nn.Linear(config.dim, 2)
        self.add_output(sizes.source)

    def embed(self, ids: Tensor) -> Tensor:
        return torch.where((ids == BLANK)[:, None], self.blank, self.tokens(ids.clamp(min=0)))

    def predict(
        self, tokens: PackedTokens, segments: Tensor, indices: Tensor
    ) -> tuple[Tensor, Tensor]:
        states = self(tokens, segments)
        first = self.pooler(states[tokens.layout.indices[:, 0]]).tanh()
        return self.norm(F.gelu(self.transform(states[indices]))), self.is_next(first)


class LabelClassifier(LabelPredictor, EncoderModel):
    """It predicts a row's label from the mean of the row's states."""

    def __init__(self, config: ModelConfig, sizes: VocabularySizes, encoder: MakeEncoder) -> None:
        super().__init__(config, sizes, encoder)
        self.dropout = Dropout(config.dropout)
        self.label_layer = nn.Linear(config.dim, sizes.labels)

    def logits(self, tokens: PackedTokens, segments: Tensor, indices: Tensor | None) -> Tensor:
        states = self(tokens, segments)
        chosen = _mean_pool(states, tokens) if indices is None else states[indices]
        logits: Tensor = self.label_layer(self.dropout(chosen))
        return logits
