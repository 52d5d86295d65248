"""Subword dropout on ids: pieces fall apart at random, so a word is seen in many spellings.

It is BPE-dropout (Provilkov et al. 2020) run backwards, which needs no text and no new encoding.
"""

import numpy as np

from seqcore.base.ragged import Ragged, offsets_of


def split_at_random(
    rows: Ragged, halves: np.ndarray, rate: float, random: np.random.Generator
) -> Ragged:
    """Split each piece with probability `rate`, and likewise each half that this makes.

    halves: (vocabulary, 2), the ids that spell each id together, or -1.
    """
    values, offsets = rows.values, rows.offsets
    is_open = np.ones(len(values), bool)
    while (
        splits := is_open & (halves[values, 0] >= 0) & (random.random(len(values)) < rate)
    ).any():
        starts = offsets_of(splits + 1)
        parts = halves[values[splits]]
        values, offsets = np.repeat(values, splits + 1), starts[offsets]
        is_open = np.repeat(splits, splits + 1)
        values[is_open] = parts.ravel()
    return Ragged(values, offsets)
