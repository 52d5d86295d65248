"""Counting n-grams of ids by sorting, and adding such counts up."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from seqcore.errors import ConfigError
from seqcore.ragged import Ragged
from seqcore.specials import BOS, EOS

MAX_ORDER = 6


@dataclass(frozen=True, kw_only=True)
class NgramConfig:
    order: int = 3

    def __post_init__(self) -> None:
        if not 1 <= self.order <= MAX_ORDER:
            raise ConfigError("order", f"is {self.order}; use 1 to {MAX_ORDER}")


@dataclass(frozen=True)
class NgramCounts:
    """Distinct n-grams of one order, sorted by their ids. ids: (order, n-grams)."""

    ids: np.ndarray
    counts: np.ndarray


def _sort_keys(ids: np.ndarray) -> np.ndarray:
    """Return one integer per n-gram that sorts as its ids do."""
    base = int(ids.max()) + 1
    keys, bound = np.zeros(ids.shape[1], np.int64), 1
    for column in ids:
        if bound * base >= 2**63:
            # Ranks keep the order and take fewer bits.
            distinct, keys = np.unique(keys, return_inverse=True)
            bound = len(distinct)
        keys = keys * base + column
        bound *= base
    return keys


def _sum_equal(ids: np.ndarray, counts: np.ndarray) -> NgramCounts:
    if not len(counts):
        return NgramCounts(ids, counts)
    keys = _sort_keys(ids)
    order = np.argsort(keys)
    firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    return NgramCounts(ids[:, order[firsts]], np.add.reduceat(counts[order], firsts))


def count_ngrams(rows: Ragged, order: int) -> NgramCounts:
    """Count within each row, with one <bos> before it and one <eos> after it."""
    framed = rows.framed(BOS, EOS)
    ends = np.flatnonzero(framed.positions() >= order - 1)
    ids = np.stack([framed.values[ends - back] for back in reversed(range(order))])
    return _sum_equal(ids, np.ones(len(ends), np.int64))


def merge_counts(parts: Sequence[NgramCounts]) -> NgramCounts:
    ids = np.concatenate([part.ids for part in parts], axis=1)
    return _sum_equal(ids, np.concatenate([part.counts for part in parts]))
