"""Finds a slip: a stretch of a corpus in which one side is some lines ahead of the other."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from seqcore.text.columns import Words
from seqcore.text.filters.row_measures import (
    alphabetic_length,
    count_matching_words,
    length_in_words,
)

_NEIGHBOURS = 15  # On each side of a row. Their mean is its expected value.
_MARKS = ("[?？؟]", "[!！]", "[,，、،]", r"\pN", '["“”„«»「『]', "[(（]", "[:：]")
_NEAR_OFFSETS, _FAR_OFFSETS = (1, -1, 2, -2, 3, -3), 4
# Agreement is in standard deviations of what unrelated rows give. A stretch counts as slipped if
# its rows each agree by `_MARGIN` more at some offset than at none, and by `_EVIDENCE` in all.
_MARGIN, _EVIDENCE = 0.3, 40.0
# Real corpora have short runs of lines that are numbered differently, such as a psalm's verses.
_MIN_SLIPPED_ROWS, _MIN_SLIPPED_SHARE = 50, 0.01


@dataclass(frozen=True)
class Slip:
    first_row: int
    last_row: int
    offset: int  # The second side's text stands this many rows below the first side's.


def _surprises(side: Words) -> np.ndarray:
    """Return how each row differs from its neighbours in length and marks, as (measures, rows)."""
    lengths = np.log1p([alphabetic_length(side), length_in_words(side)])
    marks = [count_matching_words(side, each).clip(max=3) for each in _MARKS]
    window = np.ones(2 * _NEIGHBOURS + 1)
    neighbours = np.convolve(np.ones(len(side)), window, "same")
    values = np.array([x - np.convolve(x, window, "same") / neighbours for x in (*lengths, *marks)])
    # Clipping keeps one rare mark from outweighing many rows.
    return np.clip(values / (values.std(axis=1, keepdims=True) + 1e-9), -2, 2)


def _agreement(first: np.ndarray, second: np.ndarray, offset: int) -> np.ndarray:
    return np.einsum("ij,ij->j", first, np.roll(second, -offset, axis=1))


def _likely_offsets(first: np.ndarray, second: np.ndarray) -> list[int]:
    rows = first.shape[1]
    size = 1 << (2 * rows).bit_length()
    spectrum = (np.fft.rfft(first, size).conj() * np.fft.rfft(second, size)).sum(axis=0)
    peaks = np.argsort(-np.fft.irfft(spectrum)[1:])[:_FAR_OFFSETS] + 1
    return [*_NEAR_OFFSETS, *(int(x) if x < rows else int(x) - size for x in peaks)]


def find_slip(sides: Sequence[Words]) -> Slip | None:
    """Return the first long stretch in which each text belongs to another row's other side."""
    if (rows := len(sides[0])) < _MIN_SLIPPED_ROWS:
        return None
    first, second = map(_surprises, sides)
    spread = np.std([_agreement(first, second, rows * x // 7) for x in (2, 3, 4, 5)]) + 1e-9
    straight, slips = _agreement(first, second, 0), []
    for offset in _likely_offsets(first, second):
        gains = (_agreement(first, second, offset) - straight) / spread - _MARGIN
        totals = np.append(0, np.cumsum(gains))
        end = int(np.argmax(totals - np.minimum.accumulate(totals)))
        start = int(np.argmin(totals[: end + 1]))
        is_long = end - start >= max(_MIN_SLIPPED_ROWS, _MIN_SLIPPED_SHARE * rows)
        if is_long and (evidence := totals[end] - totals[start]) > _EVIDENCE:
            slips.append((evidence, Slip(start, end - 1, offset)))
    # Where neighbouring rows are alike, a wrong offset fits too, but less well than the true one.
    distinct: list[Slip] = []
    for _, slip in sorted(slips, key=lambda each: -each[0]):
        middle = (slip.first_row + slip.last_row) // 2
        if not any(each.first_row <= middle <= each.last_row for each in distinct):
            distinct.append(slip)
    return min(distinct, key=lambda each: each.first_row, default=None)
