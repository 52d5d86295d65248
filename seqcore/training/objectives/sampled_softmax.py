"""Sampled softmax: a cheaper output layer for training with a large vocabulary.

An update scores its own targets and a sample of the other tokens. Each sampled token is weighted by
the inverse of its probability, so the softmax's denominator is right on average.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from seqcore.models.devices import to_device, upload
from seqcore.models.interfaces import VocabularyHead
from seqcore.tokenizers.special_tokens import EOS, PAD

_NOISE_EXPONENT = 0.75  # Rare tokens are drawn more often than they occur, as in word2vec.


def smoothed_counts(counts: Sequence[int]) -> np.ndarray:
    """Return the counts plus one. <eos> is never counted, so it gets the highest count."""
    smoothed = np.asarray(counts, np.float64) + 1
    smoothed[EOS] = smoothed.max()
    return smoothed


def noise_distribution(counts: np.ndarray) -> np.ndarray:
    weights: np.ndarray = counts**_NOISE_EXPONENT
    return weights / weights.sum()


def sampling_probabilities(counts: Sequence[int], negatives: int) -> np.ndarray:
    """Return each token's probability of being drawn, so that `negatives` are on average."""
    shares = noise_distribution(smoothed_counts(counts))
    if negatives >= len(shares):
        return np.ones(len(shares))
    # The k most frequent tokens are always drawn, for the least k that leaves no value above 1.
    ranked = np.sort(shares)[::-1]
    factors = (negatives - np.arange(len(ranked))) / ranked[::-1].cumsum()[::-1]
    return (shares * factors[np.argmax(factors * ranked <= 1)]).clip(max=1)


@dataclass(frozen=True)
class SampledTokens:
    ids: Tensor  # <pad> comes first, so that it keeps its id.
    log_weights: Tensor
    indices: np.ndarray  # Maps the id of a sampled token to its index in `ids`.

    @classmethod
    def draw(
        cls,
        targets: np.ndarray,
        probabilities: np.ndarray,
        random: np.random.Generator,
        device: torch.device,
    ) -> "SampledTokens":
        probabilities = probabilities.copy()
        probabilities[targets] = probabilities[PAD] = 1
        is_drawn = random.random(len(probabilities)) < probabilities
        log_weights = upload(-np.log(probabilities[is_drawn]).astype(np.float32), device)
        ids = to_device(np.flatnonzero(is_drawn), device)
        return cls(ids, log_weights, is_drawn.cumsum() - 1)

    def output_layer(self, model: VocabularyHead) -> tuple[Tensor, Tensor]:
        """Return the weight and the bias of the output layer over these tokens."""
        assert model.output_bias is not None
        bias = model.output_bias.index_select(0, self.ids) + self.log_weights
        return model.output_weight.index_select(0, self.ids), bias
