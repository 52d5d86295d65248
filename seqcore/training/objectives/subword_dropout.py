"""Subword dropout on ids: pieces are split at random, so a word is seen in many segmentations.

It is BPE-dropout (Provilkov et al. 2020) run backwards, which needs no text and no re-encoding.
"""

import numpy as np

from seqcore.base.ragged import Ragged, offsets_of


def split_at_random(
    rows: Ragged, halves: np.ndarray, rate: float, random: np.random.Generator
) -> Ragged:
    """Split each piece with probability `rate`, and then each of its halves in the same way.

    halves: (vocabulary, 2), the two pieces that spell each piece, or -1 if it cannot be split.
    """
    values, offsets = rows.values, rows.offsets
    may_split = np.ones(len(values), bool)
    while (
        splits := may_split & (halves[values, 0] >= 0) & (random.random(len(values)) < rate)
    ).any():
        starts = offsets_of(splits + 1)
        parts = halves[values[splits]]
        values, offsets = np.repeat(values, splits + 1), starts[offsets]
        may_split = np.repeat(splits, splits + 1)
        values[may_split] = parts.ravel()
    return Ragged(values, offsets)
