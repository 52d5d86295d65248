"""Measures a corpus's usual ratio of target length to source length, and finds rows far from it.

Rows are counted in histograms, so the parts of a corpus add up to the same result however it is
cut. Ratios are on a log scale, in bins that are 1% wide.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from seqcore.text.columns import Words
from seqcore.text.filters.row_measures import alphabetic_length, length_in_words

# Added to both lengths, so that short rows such as "Thanks!" and "Je vous remercie !" pass.
SLACK_WORDS, SLACK_CHARS = 1, 10
# The longer a row, the less its ratio varies. With this much added, all rows vary about alike.
LEVELLING_CHARS = 60

_BINS_PER_DOUBLING = 64
_CENTRE = 2 * _BINS_PER_DOUBLING  # The outermost bins hold every ratio of 4 or more.
# The median is rounded to this many bins, so that a few new rows seldom change every verdict.
_MEDIAN_STEP = 4
_MIN_CHARS = 30  # In both sides together. The ratio of a shorter row is too noisy to count.
_MIN_ROWS, _ENOUGH_ROWS = 20, 100
# The median is trusted if this share of the rows lies within a factor of 1.5 of it. If not, noise
# may have moved the median, so it is clipped to a factor of 1.25.
_AGREEING_SHARE, _NEAR, _MAX_UNTRUSTED_RATIO = 0.75, 1.5, 1.25
# An outlier is 3.5 standard deviations out. Noise widens a corpus's spread, so the limit is capped.
_OUTLIER_QUARTILE_RANGES = 3.5 / 1.35
_MIN_OUTLIER, _MAX_OUTLIER = 1.3, 1.5


def _histogram(lengths: np.ndarray) -> np.ndarray:
    bins = np.rint(_BINS_PER_DOUBLING * np.log2(lengths[1] / lengths[0])).astype(np.int64)
    return np.bincount(bins.clip(-_CENTRE, _CENTRE) + _CENTRE, minlength=2 * _CENTRE + 1)


def count_ratios(sides: Sequence[Words]) -> np.ndarray:
    """Return histograms of the ratio in words, characters and levelled characters: (3, bins)."""
    words = np.stack(list(map(length_in_words, sides)))
    chars = np.stack(list(map(alphabetic_length, sides)))
    is_counted = (chars.min(axis=0) > 0) & (chars.sum(axis=0) >= _MIN_CHARS)
    measures = words, chars, chars + LEVELLING_CHARS
    return np.stack([_histogram(each[:, is_counted]) for each in measures])


def _quantile(histogram: np.ndarray, share: float) -> int:
    return int(np.searchsorted(histogram.cumsum(), share * histogram.sum())) - _CENTRE


def _usual_ratio(histogram: np.ndarray) -> float:
    if (rows := histogram.sum()) < _MIN_ROWS:
        return 1.0
    median = _MEDIAN_STEP * round(_quantile(histogram, 0.5) / _MEDIAN_STEP)
    distances = abs(np.arange(-_CENTRE, _CENTRE + 1) - median)
    agreeing = histogram[distances <= _BINS_PER_DOUBLING * np.log2(_NEAR)].sum()
    ratio = float(2 ** (median / _BINS_PER_DOUBLING))
    if rows >= _ENOUGH_ROWS and agreeing >= _AGREEING_SHARE * rows and abs(median) < _CENTRE:
        return ratio
    return min(max(ratio, 1 / _MAX_UNTRUSTED_RATIO), _MAX_UNTRUSTED_RATIO)


def _outlier_limit(histogram: np.ndarray) -> float:
    if histogram.sum() < _ENOUGH_ROWS:
        return _MAX_OUTLIER
    quartile_range = _quantile(histogram, 0.75) - _quantile(histogram, 0.25)
    ratio = float(2 ** (_OUTLIER_QUARTILE_RANGES * quartile_range / _BINS_PER_DOUBLING))
    return min(max(ratio, _MIN_OUTLIER), _MAX_OUTLIER)


@dataclass(frozen=True)
class UsualRatios:
    # The second side's length over the first's.
    words: float = 1.0
    chars: float = 1.0
    # How far from `chars` an outlier lies, as a factor, with LEVELLING_CHARS added to each side.
    outlier: float = _MAX_OUTLIER

    @classmethod
    def of(cls, histograms: np.ndarray) -> "UsualRatios":
        """Estimate the ratios from the result of `count_ratios`, or from a sum of its results."""
        words, chars, levelled = histograms
        return cls(_usual_ratio(words), _usual_ratio(chars), _outlier_limit(levelled))


def levelled(lengths: np.ndarray, usual: float) -> np.ndarray:
    """Scale the lengths (sides, rows), so that a row with the `usual` ratio has equal ones."""
    return lengths if usual == 1 else lengths * np.sqrt([[usual], [1 / usual]])


def out_of_proportion(lengths: np.ndarray, usual: float, limit: float, slack: int) -> np.ndarray:
    """Say where one side is over `limit` times the other, after scaling by the `usual` ratio.

    lengths: (sides, rows). `slack` is added to both sides.
    """
    lengths = levelled(lengths, usual)
    return lengths.max(axis=0) + slack > limit * (lengths.min(axis=0) + slack)
