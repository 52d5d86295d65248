"""Finds pairs in which one side leaves out part of the other, which is common in crawled text."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from seqcore.text.columns import Words, matches
from seqcore.text.filters.length_ratios import (
    LEVELLING_CHARS,
    SLACK_CHARS,
    UsualRatios,
    out_of_proportion,
)
from seqcore.text.filters.row_measures import alphabetic_length
from seqcore.text.sentence_splitting import SentenceSplitter

# Translators split and join sentences, so sentence counts matter only above this length ratio.
_SUSPECT_RATIO = 1.3
_MIN_EXCERPT_CHARS = 40  # Shorter text with an ellipsis, such as "Save as…", is not cut off.


def _count_sentences(texts: pa.Array, language: str) -> np.ndarray:
    splitter = SentenceSplitter(language)
    return np.array([len(splitter.split(each)) for each in texts.to_pylist()], np.int64)


def _ends_in_ellipsis(side: Words) -> np.ndarray:
    has_ellipsis, has_words = np.zeros(len(side), bool), side.rows.lengths > 0
    last_words = side.rows.values[side.rows.offsets[1:][has_words] - 1]
    has_ellipsis[has_words] = matches(side.dictionary, r"(\.\.\.|…)\]?$")[last_words]
    return has_ellipsis


def has_omission(
    sides: Sequence[Words], languages: Sequence[str], usual: UsualRatios
) -> np.ndarray:
    """Say where a side is far too short, ends in an ellipsis, or lacks a sentence of the other."""
    lengths = np.stack(list(map(alphabetic_length, sides)))
    is_omission = out_of_proportion(lengths, usual.chars, usual.outlier, LEVELLING_CHARS)
    is_cut_off = _ends_in_ellipsis(sides[0]) != _ends_in_ellipsis(sides[1])
    is_omission |= is_cut_off & (lengths.min(axis=0) >= _MIN_EXCERPT_CHARS)
    is_suspect = out_of_proportion(lengths, usual.chars, _SUSPECT_RATIO, SLACK_CHARS)
    suspects = np.flatnonzero(is_suspect & ~is_omission)
    first, second = (
        _count_sentences(side.take(suspects).text(), language)
        for side, language in zip(sides, languages, strict=True)
    )
    is_second_longer = lengths[1, suspects] > usual.chars * lengths[0, suspects]
    is_omission[suspects] = np.where(is_second_longer, second > first, first > second)
    return is_omission
