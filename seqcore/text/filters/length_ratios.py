"""How much longer one side usually is than the other, which depends on their languages.

Rows are counted in histograms, so the parts of a corpus add up to the same result however it is
cut. Ratios are on a log scale, in bins that are 1% wide.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from seqcore.text.filters.measures import length_as_if_alphabetic, length_in_words
from seqcore.text.words import Words

# Added to both lengths, or "Thanks!" could not become "Je vous remercie !".
SLACK_WORDS, SLACK_CHARS = 1, 10
# The longer a row, the less its ratio varies. With this much added, all rows vary about alike.
LEVELLING_CHARS = 60

_BINS_PER_DOUBLING = 64
_CENTRE = 2 * _BINS_PER_DOUBLING  # The outermost bins hold every ratio of 4 or more.
_MEDIAN_STEP = 4  # Bins. A few more rows then seldom change the result, and so every verdict.
_FEWEST_CHARS = 30  # Of both sides together. The ratio of shorter rows says little.
_FEWEST_ROWS, _ENOUGH_ROWS = 20, 100
# The median is trusted if this share of the rows lies within a factor of 1.5 of it. If not, noise
# may have moved it, so it counts only up to a factor of 1.25.
_AGREEING_SHARE, _NEAR, _MOST_IN_DOUBT = 0.75, 1.5, 1.25
# An outlier is 3.5 standard deviations out. Noise widens a corpus's spread, so there is a ceiling.
_OUTLIER_QUARTILE_RANGES = 3.5 / 1.35
_LEAST_OUTLIER, _MOST_OUTLIER = 1.3, 1.5


def _histogram(lengths: np.ndarray) -> np.ndarray:
    bins = np.rint(_BINS_PER_DOUBLING * np.log2(lengths[1] / lengths[0])).astype(np.int64)
    return np.bincount(bins.clip(-_CENTRE, _CENTRE) + _CENTRE, minlength=2 * _CENTRE + 1)


def count_ratios(sides: Sequence[Words]) -> np.ndarray:
    """Return histograms of the ratio in words, characters and levelled characters: (3, bins)."""
    words, chars = (
        np.stack(list(map(length, sides))) for length in (length_in_words, length_as_if_alphabetic)
    )
    is_telling = (chars.min(axis=0) > 0) & (chars.sum(axis=0) >= _FEWEST_CHARS)
    measures = words, chars, chars + LEVELLING_CHARS
    return np.stack([_histogram(each[:, is_telling]) for each in measures])


def _quantile(histogram: np.ndarray, share: float) -> int:
    return int(np.searchsorted(histogram.cumsum(), share * histogram.sum())) - _CENTRE


def _usual(histogram: np.ndarray) -> float:
    if (rows := histogram.sum()) < _FEWEST_ROWS:
        return 1.0
    median = _MEDIAN_STEP * round(_quantile(histogram, 0.5) / _MEDIAN_STEP)
    distances = abs(np.arange(-_CENTRE, _CENTRE + 1) - median)
    agreeing = histogram[distances <= _BINS_PER_DOUBLING * np.log2(_NEAR)].sum()
    ratio = float(2 ** (median / _BINS_PER_DOUBLING))
    if rows >= _ENOUGH_ROWS and agreeing >= _AGREEING_SHARE * rows and abs(median) < _CENTRE:
        return ratio
    return min(max(ratio, 1 / _MOST_IN_DOUBT), _MOST_IN_DOUBT)


def _outlier(histogram: np.ndarray) -> float:
    if histogram.sum() < _ENOUGH_ROWS:
        return _MOST_OUTLIER
    quartile_range = _quantile(histogram, 0.75) - _quantile(histogram, 0.25)
    ratio = float(2 ** (_OUTLIER_QUARTILE_RANGES * quartile_range / _BINS_PER_DOUBLING))
    return min(max(ratio, _LEAST_OUTLIER), _MOST_OUTLIER)


@dataclass(frozen=True)
class UsualRatios:
    # The second side's length over the first's.
    words: float = 1.0
    chars: float = 1.0
    # How far from `chars` an outlier lies, as a factor, with LEVELLING_CHARS added to each side.
    outlier: float = _MOST_OUTLIER

    @classmethod
    def of(cls, histograms: np.ndarray) -> "UsualRatios":
        """Take what `count_ratios` returns, or a sum of such."""
        words, chars, levelled = histograms
        return cls(_usual(words), _usual(chars), _outlier(levelled))


def out_of_proportion(lengths: np.ndarray, usual: float, most: float, slack: int) -> np.ndarray:
    """Compare the sides of `lengths`, (sides, rows), once they are scaled to be usually equal."""
    if usual != 1:
        lengths = lengths * np.sqrt([[usual], [1 / usual]])
    failing: np.ndarray = lengths.max(axis=0) + slack > most * (lengths.min(axis=0) + slack)
    return failing
