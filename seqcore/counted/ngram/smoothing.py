"""Turns partitioned n-gram counts into probabilities.

`tally` sums each partition, `CorpusSums.of` combines the sums, and `smooth` finishes each one.

Each n-gram gets a share of its context's mass, and the context keeps the rest for lower orders. A
query adds the two, so no partition needs an n-gram of another. Kneser-Ney follows Chen and Goodman
(1998), with the choices that KenLM makes (Heafield et al. 2013).
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from seqcore.counted.ngram.config import NgramConfig
from seqcore.counted.ngram.counting import CountLevel, Counts
from seqcore.counted.ngram.windows import smallest_uint
from seqcore.tokenizers.special_tokens import BOS, PAD

FALLBACK_DISCOUNTS = (0.5, 1.0, 1.5)
_NEVER_PREDICTED = [PAD, BOS]
_GRID = 2.0**-52  # Multiples of this add up without rounding in float64, while they stay below 2.


def _context_indices(contexts: CountLevel) -> np.ndarray:
    """Return the context of each n-gram of the next order."""
    return np.repeat(np.arange(len(contexts.words)), contexts.followers)


def _added_mass(size: int, config: NgramConfig) -> float:
    return config.add_k * (size - len(_NEVER_PREDICTED)) if config.smoothing == "add_k" else 0


def _counts_of_counts(counts: np.ndarray) -> list[int]:
    return [int(np.count_nonzero(counts == count)) for count in (1, 2, 3, 4)]


@dataclass(frozen=True)
class PartitionSums:
    """Some partitions' part of the sums over all partitions, for the words that occur in them."""

    words: np.ndarray
    counts: np.ndarray
    endings: np.ndarray  # The number of distinct bigrams that end in the word.
    masses: np.ndarray  # The summed adjusted counts of the bigrams that start with the word.
    counts_of_counts: np.ndarray  # (order - 1, 4), from the bigrams up.

    @classmethod
    def of(cls, sums: np.ndarray, counts_of_counts: np.ndarray) -> "PartitionSums":
        """sums: (3, ids), with the counts, endings and masses."""
        words = np.flatnonzero(sums.any(axis=0))
        counts, endings, masses = (smallest_uint(each[words]) for each in sums)
        return cls(smallest_uint(words), counts, endings, masses, counts_of_counts)


def tally(levels: Counts) -> PartitionSums:
    size = max(int(level.words.max(initial=0)) for level in levels[:2]) + 1
    sums = np.zeros((3, size), np.int64)
    sums[0, levels[0].words] = levels[0].counts
    if len(levels) > 1:
        sums[1] = np.bincount(levels[1].words, minlength=size)
        sums[2, levels[0].words] = np.bincount(
            _context_indices(levels[0]), levels[1].adjusted, len(levels[0].words)
        )
    higher = np.array([_counts_of_counts(level.adjusted) for level in levels[1:]], np.int64)
    return PartitionSums.of(sums, higher.reshape(-1, 4))


def add_tallies(tallies: Iterable[PartitionSums]) -> PartitionSums:
    sums, higher = np.zeros((3, 0), np.int64), []
    for each in tallies:
        if (missing := int(each.words.max(initial=0)) + 1 - sums.shape[1]) > 0:
            sums = np.pad(sums, [(0, 0), (0, missing)])
        sums[:, each.words] += np.array([each.counts, each.endings, each.masses], np.int64)
        higher.append(each.counts_of_counts)
    return PartitionSums.of(sums, np.sum(higher, axis=0))


def _discounts(counts_of_counts: list[int]) -> tuple[float, ...] | None:
    """Return the discounts for counts of 1, 2 and 3 or more, or None if they are undefined."""
    n = [0, *counts_of_counts]
    if not all(n[1:4]):
        return None
    y = n[1] / (n[1] + 2 * n[2])
    discounts = tuple(count - (count + 1) * y * n[count + 1] / n[count] for count in (1, 2, 3))
    return discounts if all(each > 0 for each in discounts) else None


@dataclass(frozen=True)
class CorpusSums:
    """The sums over all partitions that smoothing needs."""

    unigrams: np.ndarray  # Each id's probability.
    masses: np.ndarray  # For each id, the summed counts of the bigrams that start with it.
    discounts: np.ndarray  # (order, 4): for counts of 0, 1, 2 and more.
    is_fallback: np.ndarray  # For each order, whether it uses `FALLBACK_DISCOUNTS`.

    @classmethod
    def of(cls, tallies: Iterable[PartitionSums], size: int, config: NgramConfig) -> "CorpusSums":
        total, sums = add_tallies(tallies), np.zeros((3, size))
        sums[:, total.words] = total.counts, total.endings, total.masses
        counts, masses = sums[0].copy(), sums[0]
        discounts, is_fallback = np.zeros((config.order, 4)), np.zeros(config.order, bool)
        if config.smoothing == "kneser_ney" and config.order > 1:
            counts, masses = sums[1], sums[2]
        counts[_NEVER_PREDICTED] = 0
        if config.smoothing == "kneser_ney":
            by_order = [_counts_of_counts(counts), *total.counts_of_counts.tolist()]
            estimates = list(map(_discounts, by_order))
            discounts[:, 1:] = [each or FALLBACK_DISCOUNTS for each in estimates]
            is_fallback[:] = [each is None for each in estimates]
        return cls(_unigrams(counts, discounts[0], config), masses, discounts, is_fallback)


def _unigrams(counts: np.ndarray, discounts: np.ndarray, config: NgramConfig) -> np.ndarray:
    total = max(counts.sum(), 1)
    if config.smoothing == "stupid_backoff":  # An unseen token scores as if seen once.
        probs = np.maximum(counts, 1) / total
    else:
        kept = counts - discounts[np.minimum(counts, 3).astype(int)]
        if added := _added_mass(len(counts), config):
            kept = kept if config.order == 1 else np.zeros_like(kept)
            total += added
        probs = (kept + (total - kept.sum()) / (len(counts) - len(_NEVER_PREDICTED))) / total
    probs[_NEVER_PREDICTED] = 0
    return probs


@dataclass(frozen=True)
class SmoothedLevel:
    """One partition's n-grams of one order, after pruning."""

    words: np.ndarray
    own: np.ndarray  # As in `TrieLevel`. The unigrams' values are in `CorpusSums` instead.
    # The mass left for lower orders. For a unigram, only this partition's part.
    backoff: np.ndarray
    followers: np.ndarray


def _count_bos_ngrams(levels: Counts) -> int:
    """Return how many n-grams of the last level start with <bos>. They sort first."""
    count = int(np.count_nonzero(levels[0].words == BOS))
    for level in levels[:-1]:
        count = int(level.followers[:count].sum())
    return count


def smooth(levels: Counts, totals: CorpusSums, config: NgramConfig) -> Iterator[SmoothedLevel]:
    """Yield the partition's smoothed n-grams of each order, from the unigrams up."""
    added = _added_mass(len(totals.unigrams), config)
    own = np.zeros(len(levels[0].words), np.float32)
    kept: np.ndarray | slice = slice(None)
    for order, (contexts, level) in enumerate(pairwise(levels), start=2):
        counts = level.adjusted if config.smoothing == "kneser_ney" else level.counts
        shares = counts - totals.discounts[order - 1].take(np.minimum(counts, 3))
        if added and order < config.order:  # Add-k uses the longest context and no other.
            shares[_count_bos_ngrams(levels[:order]) :] = 0
        context_indices, followers = _context_indices(contexts), contexts.followers
        total_of = partial(np.bincount, context_indices, minlength=len(followers))
        next_kept: np.ndarray | slice = slice(None)
        if threshold := config.threshold(order):
            next_kept = level.counts > threshold
            shares *= next_kept
            followers = smallest_uint(total_of(next_kept).astype(np.int64))
        if order == 2:
            # A word's bigrams can lie in several partitions. On a grid, what they leave adds up to
            # the same number wherever the partitions are cut.
            masses = totals.masses[contexts.words] + added
            left = (counts - shares) / masses.take(context_indices)
            backoff = total_of(np.rint(left / _GRID)) * _GRID
        else:
            masses = total_of(counts) + added
            left = masses - total_of(shares)
            backoff = np.divide(left, masses, out=np.ones(len(left), np.float32), where=masses > 0)
        yield SmoothedLevel(contexts.words[kept], own, backoff[kept], followers[kept])
        own, kept = (shares / masses.take(context_indices)).astype(np.float32)[next_kept], next_kept
    nothing = np.zeros(len(own), np.uint8)
    yield SmoothedLevel(levels[-1].words[kept], own, nothing, nothing)


def join_unigrams(
    parts: Iterable[SmoothedLevel], totals: CorpusSums, config: NgramConfig
) -> SmoothedLevel:
    """Combine the partitions' unigrams into one level that has every id."""
    size = len(totals.unigrams)
    added, left, followers = _added_mass(size, config), np.zeros(size), np.zeros(size, np.int64)
    for part in parts:
        left[part.words] += part.backoff
        followers[part.words] += part.followers.astype(np.int64)
    backoff = added / np.maximum(totals.masses + added, 1) + left.astype(np.float32)
    backoff[followers == 0] = 1
    return SmoothedLevel(np.arange(size), totals.unigrams, backoff, followers)
