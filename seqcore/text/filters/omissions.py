"""Finds pairs in which one side leaves out part of the other, which is common in crawled text."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from seqcore.text.columns import Words, matches
from seqcore.text.filters.length_ratios import (
    LEVELLING_CHARS,
    SLACK_CHARS,
    UsualRatios,
    levelled,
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


def find_omissions(
    sides: Sequence[Words], languages: Sequence[str], usual: UsualRatios
) -> np.ndarray:
    """Return, for each side and row, the sign that it leaves something out, or else ""."""
    lengths = np.stack(list(map(alphabetic_length, sides)))
    scaled = levelled(lengths, usual.chars)
    is_shorter, signs = scaled < scaled[::-1], np.full(lengths.shape, "", object)
    has_ellipsis = np.stack(list(map(_ends_in_ellipsis, sides)))
    is_cut_off = has_ellipsis & ~has_ellipsis[::-1] & (lengths.min(axis=0) >= _MIN_EXCERPT_CHARS)
    signs[is_cut_off] = "ends in an ellipsis"
    is_open = ~is_cut_off.any(axis=0)
    is_outlier = out_of_proportion(lengths, usual.chars, usual.outlier, LEVELLING_CHARS)
    signs[is_shorter & is_outlier & is_open] = "is far too short"
    is_suspect = out_of_proportion(lengths, usual.chars, _SUSPECT_RATIO, SLACK_CHARS)
    suspects, sentences = np.flatnonzero(is_suspect & is_open & ~is_outlier), np.zeros_like(lengths)
    for counts, side, language in zip(sentences, sides, languages, strict=True):
        counts[suspects] = _count_sentences(side.take(suspects).text(), language)
    signs[is_shorter & (sentences < sentences[::-1])] = "is shorter and has fewer sentences"
    return signs
