"""An n-gram model behind the decoder interface."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from seqcore.counted.ngram.model import NgramModel
from seqcore.tokenizers.special_tokens import BOS, EOS, PAD

# Search must be able to end a row at its limit, even where the model gives <eos> no probability.
_MIN_PROBABILITY = 1e-300


@dataclass(frozen=True)
class NgramState:
    tokens: np.ndarray  # (rows, order), padded at the start.

    def select(self, rows: Tensor) -> "NgramState":
        return NgramState(self.tokens[rows.numpy()])


@dataclass(frozen=True)
class NgramDecoder:
    """An n-gram model as a `Decoder`. Its source is one row of text, read after `past`."""

    model: NgramModel
    past: NgramState | None = None

    def start(self, source: Tensor) -> NgramState:
        order, ids = len(self.model.levels), source[0].tolist()
        if self.past is None:
            history = [BOS, *ids]
        elif EOS in ids:  # The line has ended, and a new one has no context.
            history = [BOS]
        else:
            history = [*self.past.tokens[0], *ids]
        return NgramState(np.array([([PAD] * order + history)[-order:]]))

    def advance(self, state: NgramState, tokens: Tensor) -> tuple[Tensor, NgramState]:
        if not (tokens == BOS).all():  # A search first feeds <bos>, which is no part of the text.
            state = NgramState(np.column_stack([state.tokens[:, 1:], tokens.numpy()]))
        probabilities = self.model.following(state.tokens).clip(min=_MIN_PROBABILITY)
        return torch.from_numpy(np.log(probabilities)).float(), state
