"""An n-gram model behind the decoder interface."""

from collections.abc import Sequence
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
        return self.read(self.past, source[0].tolist())

    device = torch.device("cpu")

    def read(self, state: NgramState | None, ids: Sequence[int]) -> NgramState:
        order = len(self.model.layers)
        if state is None or EOS in ids:
            state, ids = NgramState(np.full((1, order), PAD)), [BOS] if state else [BOS, *ids]
        return NgramState(np.array([[*state.tokens[0], *ids][-order:]]))

    def advance(self, state: NgramState, tokens: Tensor) -> tuple[Tensor, NgramState]:
        if not (tokens == BOS).all():  # A search first feeds <bos>, which is no part of the text.
            state = NgramState(np.column_stack([state.tokens[:, 1:], tokens.numpy()]))
        probabilities = self.model.following(state.tokens).clip(min=_MIN_PROBABILITY)
        return torch.from_numpy(np.log(probabilities)).float(), state
