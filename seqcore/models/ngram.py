"""An n-gram model behind the decoder interface."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from seqcore.ngram.model import NgramModel
from seqcore.specials import BOS, EOS, PAD

# Search must be able to end a row at its limit, even where the model rules <eos> out.
_LEAST_PROBABILITY = 1e-300


@dataclass(frozen=True)
class Contexts:
    tokens: np.ndarray  # (rows, order), padded at the start.

    def select(self, rows: Tensor) -> "Contexts":
        return Contexts(self.tokens[rows.numpy()])


@dataclass(frozen=True)
class NgramDecoder:
    model: NgramModel

    device = torch.device("cpu")

    def read(self, state: Contexts | None, ids: Sequence[int]) -> Contexts:
        order = len(self.model.layers)
        if state is None or EOS in ids:
            state, ids = Contexts(np.full((1, order), PAD)), [BOS] if state else [BOS, *ids]
        return Contexts(np.array([[*state.tokens[0], *ids][-order:]]))

    def advance(self, state: Contexts, tokens: Tensor) -> tuple[Tensor, Contexts]:
        if not (tokens == BOS).all():
            state = Contexts(np.column_stack([state.tokens[:, 1:], tokens.numpy()]))
        following = self.model.following(state.tokens).clip(min=_LEAST_PROBABILITY)
        return torch.from_numpy(np.log(following)).float(), state
