"""What each task puts around an encoder of any family."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqcore.models.config import BERT_EPSILON, ModelConfig, VocabularySizes
from seqcore.models.interfaces import Network, OneWayEncoder, VocabularyHead
from seqcore.models.layers import Dropout, Linear
from seqcore.models.packing import Packed
from seqcore.models.tokens import Tokens
from seqcore.tokenizers.special_tokens import BLANK, BOS

MakeEncoder = Callable[[ModelConfig, int], Any]


@dataclass(frozen=True)
class LmState:
    """What a language model has read."""

    memory: Tensor
    hidden: Tensor  # (rows, width), after the last token.
    labels: Tensor  # (rows,)

    def select(self, rows: Tensor) -> "LmState":
        return LmState(self.memory[rows], self.hidden[rows], self.labels[rows])


class CausalLm(VocabularyHead):
    """A language model. A row's label, if there are labels, is added to each of its inputs."""

    def __init__(self, config: ModelConfig, sizes: VocabularySizes, encoder: MakeEncoder) -> None:
        super().__init__(config)
        self.tokens, width = Tokens(config, sizes.source), config.embedding_width
        self.encoder: OneWayEncoder = encoder(config, self.tokens.width)
        self.label_table = nn.Parameter(torch.zeros(1 + sizes.labels, self.tokens.width))
        self.norm, self.dropout = nn.LayerNorm(config.dim), Dropout(config.dropout)
        self.narrow = nn.Identity() if width == config.dim else Linear(config.dim, width)
        self.add_output(sizes.source)

    def forward(self, ids: Tensor, memory: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Return hidden states (rows, time, width) for ids (rows, time), and the next memory."""
        x = self.tokens(ids)
        if len(self.label_table) > 1:
            x = x + self.tokens.scaled(labels, self.label_table)[:, None]
        states, memory = self.encoder.read(x, memory)
        hidden = self.narrow(self.dropout(self.norm(states)).flatten(0, 1))
        return hidden.unflatten(0, ids.shape), memory

    @torch.no_grad()
    def scale_output(self, factor: float) -> None:
        """Multiply every hidden state. The output's bias, which holds frequencies, stays."""
        for each in (self.norm.weight, self.norm.bias, getattr(self.narrow, "bias", None)):
            if each is not None:
                each.mul_(factor)

    @torch.no_grad()
    def read(self, past: LmState, ids: Tensor) -> LmState:
        hidden, memory = self(ids, past.memory, past.labels)
        return replace(past, memory=memory, hidden=hidden[:, -1])

    @torch.no_grad()
    def advance(self, state: LmState, tokens: Tensor) -> tuple[Tensor, LmState]:
        # A search opens with <bos>, but the prefix has been read by then.
        if not (tokens == BOS).all():
            state = self.read(state, tokens[:, None])
        return self.log_probs(state.hidden), state


class EncoderModel(Network):
    """Reads rows of one or two texts, which `segments` tells apart."""

    def __init__(self, config: ModelConfig, sizes: VocabularySizes, encoder: MakeEncoder) -> None:
        super().__init__(config)
        self.tokens = Tokens(config, sizes.source)
        self.segment_table = nn.Parameter(torch.zeros(2, self.tokens.width))
        self.encoder = encoder(config, self.tokens.width)

    def embed(self, ids: Tensor) -> Tensor:
        x: Tensor = self.tokens(ids)
        return x

    def forward(self, tokens: Packed, segments: Tensor) -> Tensor:
        """Return (tokens, dim)."""
        x = self.embed(tokens.ids) + self.tokens.scaled(segments, self.segment_table)
        states: Tensor = self.encoder(x, tokens)
        return states


def row_means(states: Tensor, tokens: Packed) -> Tensor:
    layout = tokens.layout
    real = layout.to_rows(states).masked_fill(~layout.is_real()[..., None], 0)
    return real.sum(1) / layout.lengths[:, None]


class MaskedLm(EncoderModel, VocabularyHead):
    """Tells what stood at each `BLANK`, and whether a row's second text follows its first."""

    def __init__(self, config: ModelConfig, sizes: VocabularySizes, encoder: MakeEncoder) -> None:
        super().__init__(config, sizes, encoder)
        self.blank = nn.Parameter(torch.zeros(self.tokens.width))
        self.transform = Linear(config.dim, config.embedding_width)
        self.norm = nn.LayerNorm(config.embedding_width, BERT_EPSILON)
        self.pooler, self.is_next = Linear(config.dim, config.dim), nn.Linear(config.dim, 2)
        self.add_output(sizes.source)

    def embed(self, ids: Tensor) -> Tensor:
        return torch.where((ids == BLANK)[:, None], self.blank, self.tokens(ids.clamp(min=0)))

    def at_blanks(self, states: Tensor) -> Tensor:
        hidden: Tensor = self.norm(F.gelu(self.transform(states)))
        return hidden

    def next_sentence_logits(self, states: Tensor, tokens: Packed) -> Tensor:
        """Return (rows, 2), for "it follows" and "it does not"."""
        logits: Tensor = self.is_next(self.pooler(states[tokens.layout.places[:, 0]]).tanh())
        return logits


class LabelClassifier(EncoderModel):
    """A classifier or a tagger. Logit i is for the label with id i + 1."""

    def __init__(self, config: ModelConfig, sizes: VocabularySizes, encoder: MakeEncoder) -> None:
        super().__init__(config, sizes, encoder)
        self.dropout, self.label_layer = (
            Dropout(config.dropout),
            nn.Linear(config.dim, sizes.labels),
        )

    def logits(self, tokens: Packed, segments: Tensor, places: Tensor | None) -> Tensor:
        """Label the tokens at `places`, or with none, each row by the mean of its tokens."""
        states = self(tokens, segments)
        chosen = row_means(states, tokens) if places is None else states[places]
        logits: Tensor = self.label_layer(self.dropout(chosen))
        return logits
