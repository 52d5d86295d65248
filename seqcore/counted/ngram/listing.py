"""Lists a model's n-grams in the trie's order, each with its whole probability.

That probability builds on the one of the n-gram's suffix, which lacks its first token. So each
order's probabilities and suffixes are kept for the next, and an n-gram takes one look-up.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from seqcore.base.ragged import Ragged
from seqcore.counted.ngram.model import NgramModel
from seqcore.counted.ngram.search import find_followers

_NO_SUFFIX = 2**32 - 1  # An ARPA file may list an n-gram without its suffix.


def _contexts(starts: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """Return each node's context in the level before. The nodes ascend, and lie close together."""
    first, last = np.searchsorted(starts, nodes[[0, -1]].astype(starts.dtype), "right") - 1
    edges = starts[first : last + 2].astype(np.int64).clip(nodes[0], nodes[-1] + 1)
    # Counting the edges up to each node is several times faster than `np.repeat` of short runs.
    passed = np.bincount(edges[1:] - nodes[0])
    passed[0] += first
    return passed.cumsum().take(nodes - nodes[0])


@dataclass(frozen=True)
class OrderListing:
    """One order's n-grams. `block` must have covered them all before the next order's starts."""

    model: NgramModel
    order: int
    shorter: tuple[np.ndarray, np.ndarray] | None  # The `kept` of the order before.
    kept: tuple[np.ndarray, np.ndarray] | None  # Each n-gram's probability and suffix.

    def block(self, nodes: slice) -> tuple[list[np.ndarray], np.ndarray]:
        """Return a column of ids for each of the n-grams' tokens, and their probabilities."""
        levels = self.model.levels[: self.order]
        path = [np.arange(*nodes.indices(len(levels[-1].own)))]
        for level in levels[-2::-1]:
            path.insert(0, _contexts(level.starts, path[0]))
        ids = [level.words.take(each) for level, each in zip(levels, path, strict=True)]
        probabilities, suffixes = levels[-1].own[nodes].astype(np.float64), ids[-1]
        if self.shorter:
            if self.order > 2:
                suffixes = self._suffixes(self.shorter[1].take(path[-2]), ids[-1])
            backed_off = self.shorter[0].take(suffixes) * levels[-2].backoff.take(path[-2])
            probabilities = self.model.combined(probabilities, backed_off)
        if len(lacking := np.flatnonzero(suffixes < 0)):
            probabilities[lacking] = self._queried([column[lacking] for column in ids])
        if self.kept:
            self.kept[0][nodes], self.kept[1][nodes] = probabilities, suffixes
        return ids, probabilities

    def _suffixes(self, of_contexts: np.ndarray, words: np.ndarray) -> np.ndarray:
        before, level = self.model.levels[self.order - 3 : self.order - 1]
        has_one = of_contexts != _NO_SUFFIX
        found = find_followers(before.starts, level.words, of_contexts * has_one, words)
        return np.where(has_one, found, -1)

    def _queried(self, ids: list[np.ndarray]) -> np.ndarray:
        rows = Ragged(np.column_stack(ids).ravel(), np.arange(len(ids[0]) + 1) * self.order)
        return self.model.probabilities(rows)[self.order - 1 :: self.order]


def listings(model: NgramModel) -> Iterator[OrderListing]:
    shorter = None
    for order, level in enumerate(model.levels, start=1):
        size, is_highest = len(level.own), order == len(model.levels)
        kept = None if is_highest else (np.empty(size), np.empty(size, np.uint32))
        yield OrderListing(model, order, shorter, kept)
        shorter = kept
