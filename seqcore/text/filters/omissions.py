"""Pairs in which one side stops short of the other, as a crawler's alignment often leaves them."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from seqcore.text.filters.length_ratios import (
    LEVELLING_CHARS,
    SLACK_CHARS,
    UsualRatios,
    out_of_proportion,
)
from seqcore.text.filters.measures import length_as_if_alphabetic, matches
from seqcore.text.sentences import SentenceSplitter
from seqcore.text.words import Words

# Translators split and join sentences, so their number counts only when the lengths differ too.
_SUSPECT_RATIO = 1.3
_SHORTEST_EXCERPT = 40  # In characters. A menu's "Save as…" is whole.


def _count_sentences(texts: pa.Array, language: str) -> np.ndarray:
    splitter = SentenceSplitter(language)
    return np.array([len(splitter.split(each)) for each in texts.to_pylist()], np.int64)


def _ends_in_ellipsis(side: Words) -> np.ndarray:
    found, has_words = np.zeros(len(side), bool), side.rows.lengths > 0
    last_words = side.rows.values[side.rows.offsets[1:][has_words] - 1]
    found[has_words] = matches(side.dictionary, r"(\.\.\.|…)\]?$")[last_words]
    return found


def has_omission(
    sides: Sequence[Words], languages: Sequence[str], usual: UsualRatios
) -> np.ndarray:
    """Say where a side is far too short, ends in an ellipsis, or lacks a sentence of the other."""
    lengths = np.stack(list(map(length_as_if_alphabetic, sides)))
    found = out_of_proportion(lengths, usual.chars, usual.outlier, LEVELLING_CHARS)
    is_cut_off = _ends_in_ellipsis(sides[0]) != _ends_in_ellipsis(sides[1])
    found |= is_cut_off & (lengths.min(axis=0) >= _SHORTEST_EXCERPT)
    is_suspect = out_of_proportion(lengths, usual.chars, _SUSPECT_RATIO, SLACK_CHARS)
    suspects = np.flatnonzero(is_suspect & ~found)
    first, second = (
        _count_sentences(side.take(suspects).text(), language)
        for side, language in zip(sides, languages, strict=True)
    )
    is_second_longer = lengths[1, suspects] > usual.chars * lengths[0, suspects]
    found[suspects] = np.where(is_second_longer, second > first, first > second)
    return found
