"""Builds a trie with the n-gram counts of every order, one partition at a time.

A partition is a range of the first two tokens, so concatenating the partitions gives one trie. Only
a unigram can be in several partitions, each of which has a part of its count.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from seqcore.base.ragged import Ragged, offsets_of
from seqcore.counted.ngram.windows import Windows, count_windows, run_starts, smallest_uint
from seqcore.tokenizers.special_tokens import BOS, EOS, PAD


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


def count_rows(rows: Ragged, order: int) -> list[CountLevel]:
    """Count rows that are few enough for a single partition."""
    return count_levels(Windows.merge(list(count_windows(rows, order))))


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
