"""Lists n-grams by rank: the most frequent first, and ties by their ids.

A ranking is an int64 matrix of shape (n-grams, order + 1). Each row has the ids and then the count.
"""

import heapq
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from seqcore.base.ragged import Ragged, offsets_of
from seqcore.counted.ngram.counting import Counts, ngram_ids
from seqcore.counted.ngram.windows import Windows
from seqcore.tokenizers.special_tokens import BOS, EOS

_ROWS_IN_MEMORY = 1 << 17


def _by_rank(counts: np.ndarray, limit: int | None) -> np.ndarray:
    """Return the indices of the largest counts. Equal counts keep their order."""
    least = np.partition(counts, -limit)[-limit] if limit and limit < len(counts) else 0
    indices = np.flatnonzero(counts >= least)
    return indices[np.argsort(-counts[indices].astype(np.int64), kind="stable")[:limit]]


def _ranked_batches(levels: Counts, limit: int | None = None) -> Iterator[np.ndarray]:
    """Yield the ranking of one partition's last level, in at least one batch."""
    words, counts = [level.words for level in levels], levels[-1].counts
    starts = [offsets_of(level.followers) for level in levels[:-1]]
    nodes = _by_rank(counts, limit)
    for batch in np.array_split(nodes, len(nodes) // _ROWS_IN_MEMORY + 1):
        yield np.column_stack([ngram_ids(words, starts, batch), counts[batch].astype(np.int64)])


def rank_partition(levels: Counts, limit: int | None = None) -> np.ndarray:
    """Return the ranking of one partition's last level."""
    return np.concatenate(list(_ranked_batches(levels, limit)))


def merge_rankings(rankings: Sequence[np.ndarray], limit: int | None = None) -> np.ndarray:
    """Add up the counts of equal n-grams, and rank them again."""
    *ids, counts = np.concatenate(rankings).T
    summed = Windows.summed([column.astype(np.uint32) for column in ids], counts)
    ranking = np.column_stack([*summed.ids, summed.counts.astype(np.int64)])
    return ranking[_by_rank(summed.counts, limit)]


def whole_ranking(partitions: Iterable[Counts], order: int) -> Iterator[list[int]]:
    """Yield the rows of the ranking of all partitions, which must come in the order of their keys.

    This is an external merge sort, so memory holds one partition and a temporary file holds the
    rest. The order must be 2 or more, since a unigram can be in several partitions.
    """
    row_bytes, edges = (order + 1) * np.dtype(np.int64).itemsize, [0]
    with tempfile.TemporaryFile() as file:
        for levels in partitions:
            file.writelines(batch.tobytes() for batch in _ranked_batches(levels[:order]))
            edges.append(file.tell())
        file.flush()
        buffer_bytes = row_bytes * (_ROWS_IN_MEMORY // len(edges) + 1)

        def read_run(start: int, end: int) -> Iterator[list[int]]:
            for offset in range(start, end, buffer_bytes):
                data = os.pread(file.fileno(), min(buffer_bytes, end - offset), offset)
                yield from np.frombuffer(data, np.int64).reshape(-1, order + 1).tolist()

        runs = (read_run(start, end) for start, end in pairwise(edges))
        yield from heapq.merge(*runs, key=lambda row: -row[-1])


def recount(ranking: np.ndarray, rows: Ragged) -> np.ndarray:
    """Return the same n-grams in the same order, with their counts in other rows."""
    ngrams, tokens = ranking[:, :-1], rows.framed(BOS, EOS).values
    starts = np.arange(len(tokens) - ngrams.shape[1] + 1)
    for place, column in enumerate(ngrams.T):  # A table look-up rules out most starts cheaply.
        starts = starts[np.isin(tokens[starts + place], column, kind="table")]
    # Number the n-grams' distinct prefixes of each length, and follow each start through them.
    listed, found = np.zeros(len(ngrams), np.int64), np.zeros(len(starts), np.int64)
    for place, column in enumerate(ngrams.T):
        prefixes, listed = np.unique(listed << 32 | column, return_inverse=True)
        keys = found << 32 | tokens[starts + place]
        found = np.searchsorted(prefixes[:-1], keys)
        is_listed = prefixes[found] == keys
        starts, found = starts[is_listed], found[is_listed]
    return np.column_stack([ngrams, np.bincount(found, minlength=len(ngrams))[listed]])
