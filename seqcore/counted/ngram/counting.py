"""Builds a trie with the n-gram counts of every order, one partition at a time.

A partition is a range of the first two tokens, so concatenating the partitions gives one trie. Only
a unigram can be in several partitions, each of which has a part of its count.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from seqcore.base.ragged import offsets_of
from seqcore.counted.ngram.windows import Windows, run_starts, smallest_uint
from seqcore.tokenizers.special_tokens import BOS, EOS, PAD

_FIRST_BAND_SIZE, _MAX_BAND_SIZE = 4096, 1 << 20


@dataclass(frozen=True)
class CountLevel:
    """One order's n-grams, sorted by their ids."""

    words: np.ndarray  # Each n-gram's last token.
    counts: np.ndarray
    # Kneser-Ney's count: the number of distinct tokens before the n-gram. It is the plain count at
    # the highest order and for n-grams that start with <bos>. A unigram's needs all partitions.
    adjusted: np.ndarray
    followers: np.ndarray  # How many n-grams of the next order start with each.


Counts = Sequence[CountLevel]


def _distinct_before(is_new: np.ndarray, edges: np.ndarray, before: np.ndarray) -> np.ndarray:
    """Return, for each run of equal n-grams, how many distinct tokens come before it."""
    keys = np.cumsum(is_new, dtype=np.uint64)
    keys <<= 32
    keys |= before
    keys.sort()
    return np.diff(offsets_of(run_starts([keys])).take(edges))


def count_levels(windows: Windows) -> list[CountLevel]:
    *ids, before = windows.ids
    running, levels = offsets_of(windows.counts), []
    bos_windows = np.count_nonzero(ids[0] == BOS)  # They sort first.
    is_new = run_starts(ids[:1])
    firsts = np.flatnonzero(is_new)
    for order, column in enumerate(ids, start=1):
        edges, words = np.append(firsts, len(windows)), column.take(firsts)
        adjusted = counts = np.diff(running.take(edges))
        followers = np.zeros(len(words), np.uint8)
        if 1 < order < len(ids):
            adjusted = _distinct_before(is_new, edges, before)
            bos_ngrams = np.searchsorted(firsts, bos_windows)
            adjusted[:bos_ngrams] = counts[:bos_ngrams]
        if order < len(ids):
            was_new, is_new = is_new, is_new | run_starts([ids[order]])
            firsts = np.flatnonzero(is_new)
            followers = np.diff(np.flatnonzero(was_new.take(firsts)), append=len(firsts))
            followers[words == EOS] = 0
        real = np.flatnonzero(words != PAD)
        columns = words, counts, adjusted, followers
        levels.append(CountLevel(*(smallest_uint(each).take(real) for each in columns)))
    return levels


def ngram_ids(
    words: Sequence[np.ndarray], starts: Sequence[np.ndarray], nodes: np.ndarray
) -> np.ndarray:
    """Return the ids (nodes, order) of the n-grams with these indices in the last of `words`.

    `starts` gives, for each lower order, where each n-gram's followers begin.
    """
    columns = [words[-1][nodes]]
    for level_words, edges in zip(words[-2::-1], starts[::-1], strict=True):
        nodes = np.searchsorted(edges, nodes.astype(edges.dtype), side="right") - 1
        columns.append(level_words[nodes])
    return np.stack(columns[::-1], axis=1).astype(np.int32)


def unigram_counts(parts: Sequence[Counts]) -> np.ndarray:
    """Return each id's count over all partitions."""
    words = np.concatenate([part[0].words for part in parts])
    counts = np.concatenate([part[0].counts for part in parts])
    return np.bincount(words, counts).astype(np.int64)


def _bands(parts: Sequence[Counts]) -> Iterator[tuple[int, int]]:
    """Yield ranges of counts from high to low, each with few n-grams or only one count."""
    histograms = [np.unique_counts(part[-1].counts) for part in parts]
    values, sizes = map(np.concatenate, zip(*histograms, strict=True))
    distinct, places = np.unique(values, return_inverse=True)
    distinct, running = distinct[::-1].tolist(), offsets_of(np.bincount(places, sizes)[::-1])
    start, width = 0, _FIRST_BAND_SIZE
    while start < len(distinct):
        end = max(int(np.searchsorted(running, running[start] + width, "right")) - 1, start + 1)
        yield distinct[end - 1], distinct[start]
        start, width = end, min(4 * width, _MAX_BAND_SIZE)


def _in_band(part: Counts, low: int, high: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    counts = part[-1].counts
    nodes = np.flatnonzero((counts >= low) & (counts <= high))
    starts = [offsets_of(level.followers) for level in part[:-1]] if len(nodes) else []
    for first in range(0, len(nodes), _FIRST_BAND_SIZE):
        batch = nodes[first : first + _FIRST_BAND_SIZE]
        ids = ngram_ids([level.words for level in part], starts, batch)
        yield ids, counts[batch].astype(np.int64)


def ranked_ngrams(parts: Sequence[Counts], order: int) -> Iterator[tuple[list[int], int]]:
    """Yield n-grams with their counts: the most frequent first, and ties by their ids."""
    if order == 1:
        counts = unigram_counts(parts)
        ranking = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        yield from zip(ranking[:, None].tolist(), counts[ranking].tolist(), strict=True)
        return
    parts = [part[:order] for part in parts]
    for low, high in _bands(parts):
        batches = (each for part in parts for each in _in_band(part, low, high))
        if low < high:
            ids, counts = map(np.concatenate, zip(*batches, strict=True))
            ranking = np.argsort(-counts, kind="stable")
            yield from zip(ids[ranking].tolist(), counts[ranking].tolist(), strict=True)
        else:
            for ids, counts in batches:
                yield from zip(ids.tolist(), counts.tolist(), strict=True)
