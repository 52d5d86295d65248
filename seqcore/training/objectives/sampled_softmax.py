"""A cheaper output layer for training on a large vocabulary.

An update scores its own targets, and a sample of the other tokens. Each of those stands for as
many as its chance of being drawn implies, so the softmax's denominator is right on average.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from seqcore.models.interfaces import VocabularyHead
from seqcore.models.packing import to_device
from seqcore.tokenizers.special_tokens import EOS, PAD

_FLATTENING = 0.75  # Rare tokens are drawn more often than they occur, as in word2vec.


def smoothed_counts(counts: Sequence[int]) -> np.ndarray:
    """A vocabulary does not count <eos>, which is about as frequent as any token."""
    smoothed = np.asarray(counts, np.float64) + 1
    smoothed[EOS] = smoothed.max()
    return smoothed


def noise_shares(counts: np.ndarray) -> np.ndarray:
    weights: np.ndarray = counts**_FLATTENING
    return weights / weights.sum()


def chances_of(counts: Sequence[int], negatives: int) -> np.ndarray:
    """Return each token's chance to be drawn, such that `negatives` are drawn on average."""
    shares = noise_shares(smoothed_counts(counts))
    if negatives >= len(shares):
        return np.ones(len(shares))
    # The k most frequent are certain, for the least k that leaves no other chance above 1.
    ranked = np.sort(shares)[::-1]
    factors = (negatives - np.arange(len(ranked))) / ranked[::-1].cumsum()[::-1]
    return (shares * factors[np.argmax(factors * ranked <= 1)]).clip(max=1)


@dataclass(frozen=True)
class SampledTokens:
    ids: Tensor  # <pad> comes first, so that it keeps its id.
    log_weights: Tensor
    places: np.ndarray  # For each token of the vocabulary that is here.

    @classmethod
    def draw(
        cls, targets: np.ndarray, chances: np.ndarray, random: np.random.Generator, on: torch.device
    ) -> "SampledTokens":
        chances = chances.copy()
        chances[targets] = chances[PAD] = 1
        is_drawn = random.random(len(chances)) < chances
        log_weights = torch.from_numpy(-np.log(chances[is_drawn])).float().to(on, non_blocking=True)
        return cls(to_device(np.flatnonzero(is_drawn), on), log_weights, is_drawn.cumsum() - 1)

    def layer(self, model: VocabularyHead) -> tuple[Tensor, Tensor]:
        """Return the weight and the bias of the output layer over these tokens."""
        assert model.output_bias is not None
        bias = model.output_bias.index_select(0, self.ids) + self.log_weights
        return model.output_weight.index_select(0, self.ids), bias
