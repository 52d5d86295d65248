"""An n-gram model behind the decoder interface."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from seqcore.ngram.model import NgramModel
from seqcore.specials import BOS, PAD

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

    def start(self, source: Tensor) -> Contexts:
        """source: the prefixes, with no <bos>."""
        order = len(self.model.layers)
        rows = ([PAD] * order + [BOS, *row[row != PAD].tolist()] for row in source)
        return Contexts(np.array([row[-order:] for row in rows]))

    def advance(self, state: Contexts, tokens: Tensor) -> tuple[Tensor, Contexts]:
        # A search opens with <bos>, which the prefix has had already.
        if not (tokens == BOS).all():
            state = Contexts(np.column_stack([state.tokens[:, 1:], tokens.numpy()]))
        following = self.model.following(state.tokens).clip(min=_LEAST_PROBABILITY)
        return torch.from_numpy(np.log(following)).float(), state
