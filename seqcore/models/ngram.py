"""An n-gram model behind the decoder interface."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from seqcore.counted.ngram.model import NgramModel
from seqcore.tokenizers.special_tokens import BOS, EOS, PAD

# Search must be able to end a row at its limit, even where the model rules <eos> out.
_LEAST_PROBABILITY = 1e-300


@dataclass(frozen=True)
class NgramState:
    tokens: np.ndarray  # (rows, order), padded at the start.

    def select(self, rows: Tensor) -> "NgramState":
        return NgramState(self.tokens[rows.numpy()])


@dataclass(frozen=True)
class NgramDecoder:
    model: NgramModel

    device = torch.device("cpu")

    def read(self, state: NgramState | None, ids: Sequence[int]) -> NgramState:
        order = len(self.model.layers)
        if state is None or EOS in ids:
            state, ids = NgramState(np.full((1, order), PAD)), [BOS] if state else [BOS, *ids]
        return NgramState(np.array([[*state.tokens[0], *ids][-order:]]))

    def advance(self, state: NgramState, tokens: Tensor) -> tuple[Tensor, NgramState]:
        if not (tokens == BOS).all():
            state = NgramState(np.column_stack([state.tokens[:, 1:], tokens.numpy()]))
        following = self.model.following(state.tokens).clip(min=_LEAST_PROBABILITY)
        return torch.from_numpy(np.log(following)).float(), state
