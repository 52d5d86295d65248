"""The map step of n-gram counting.

A window is the longest n-gram that starts at a token, together with the token before it. One sorted
table of windows covers every order, since each shorter n-gram is a prefix. Kneser-Ney's adjusted
counts need the token before.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from seqcore.base.ragged import Ragged, offsets_of
from seqcore.tokenizers.special_tokens import BOS, EOS

TokenPair = tuple[int, int]

_TOKENS_AT_ONCE = 4_000_000
_SAMPLE_SIZE = 1024
# Shards are alike, so their samples fall on nearly the same keys. To cut a corpus into thousands of
# ranges, each large shard's sample must therefore be finer than that by itself.
_MAX_SAMPLE_STEP = 128


def smallest_uint(numbers: np.ndarray) -> np.ndarray:
    """Return non-negative integers in the smallest dtype that holds them."""
    return numbers.astype(np.min_scalar_type(int(numbers.max(initial=0))), copy=False)


def sort_order(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Return the indices that stably sort rows of unsigned ids, by the first column first.

    NumPy sorts plain integers with SIMD instructions, many times faster than `lexsort`. So each
    pass packs as many columns as fit, and the row's index, into one integer.
    """
    indices = np.arange(len(columns[0]), dtype=np.uint64)
    index_bits = len(indices).bit_length()
    id_bits = max(int(column.max(initial=1)) for column in columns).bit_length()
    per_pass = (64 - index_bits) // id_bits
    order = None
    for end in range(len(columns), 0, -per_pass):
        first, *rest = columns[max(end - per_pass, 0) : end]
        keys = first.astype(np.uint64)
        for column in rest:
            keys <<= id_bits
            keys |= column
        if order is not None:
            keys = keys.take(order)
        keys <<= index_bits
        keys |= indices
        keys.sort()
        keys &= (1 << index_bits) - 1
        order = keys.view(np.int64) if order is None else order.take(keys.view(np.int64))
    assert order is not None
    return order


def run_starts(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Return a mask of the rows that differ from the row before."""
    is_new = np.zeros(len(columns[0]), bool)
    is_new[:1] = True
    for column in columns:
        is_new[1:] |= column[1:] != column[:-1]
    return is_new


@dataclass(frozen=True)
class Windows:
    """Distinct windows in sorted order, with their counts.

    `ids` has a column for each token of the n-gram, with <pad> past its row's <eos>, and then one
    for the token before.
    """

    ids: list[np.ndarray]
    counts: np.ndarray

    @classmethod
    def summed(cls, ids: Sequence[np.ndarray], counts: np.ndarray | None = None) -> "Windows":
        """Sort the windows, and add up the counts of equal ones. Without `counts`, each is 1."""
        order = sort_order(ids)
        ids = [column.take(order) for column in ids]
        firsts = np.flatnonzero(run_starts(ids))
        edges = np.append(firsts, len(order))
        totals = np.diff(edges if counts is None else offsets_of(counts.take(order)).take(edges))
        return cls([column.take(firsts) for column in ids], smallest_uint(totals))

    @classmethod
    def merge(cls, parts: Sequence["Windows"]) -> "Windows":
        ids = [np.concatenate(each) for each in zip(*(part.ids for part in parts), strict=True)]
        return cls.summed(ids, np.concatenate([part.counts for part in parts]))

    def __len__(self) -> int:
        return len(self.counts)

    def sample(self) -> tuple[np.ndarray, np.ndarray]:
        """Return evenly spaced keys, and how many windows each stands for.

        A key packs the first two tokens, which decide a window's partition.
        """
        step = min(len(self) // _SAMPLE_SIZE + 1, _MAX_SAMPLE_STEP)
        keys = self.ids[0][::step].astype(np.int64) << 32
        if len(self.ids) > 2:
            keys |= self.ids[1][::step].astype(np.int64)
        return keys, np.full(len(keys), step)


def _windows_of(framed: np.ndarray, order: int) -> Windows:
    # Every <bos> follows an <eos>, so a row's windows do not depend on the row before it.
    stream = np.concatenate([[EOS], framed, [EOS] * order], dtype=framed.dtype, casting="unsafe")
    ids, is_inside = [framed], framed != EOS
    for ahead in range(2, order + 1):
        column = stream[ahead : ahead + len(framed)]
        ids.append(column * is_inside)
        is_inside &= column != EOS
    return Windows.summed([*ids, stream[: len(framed)]])


def count_windows(rows: Ragged, order: int) -> Iterator[Windows]:
    """Yield at least one table of windows, each for a batch of rows with <bos> and <eos>."""
    for batch in rows.in_batches_of(_TOKENS_AT_ONCE):
        yield _windows_of(smallest_uint(batch.framed(BOS, EOS).values), order)


def _keys_at(keys: np.ndarray, weights: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Return the keys at which the running weight of the sorted keys reaches each place."""
    order = np.argsort(keys, kind="stable")
    return np.append(keys[order], 0)[np.searchsorted(np.cumsum(weights[order]), places)]


def thin_sample(keys: np.ndarray, weights: np.ndarray, step: int) -> np.ndarray:
    """Return a sample whose keys each stand for `step` windows."""
    total = int(weights.sum())
    # From a fixed start, the samples of similar text would all keep the same few keys.
    start = np.random.default_rng(total).integers(1, step, endpoint=True)
    return _keys_at(keys, weights, np.arange(start, total + 1, step))


def partition_bounds(keys: np.ndarray, weights: np.ndarray, partitions: int) -> list[TokenPair]:
    """Cut the keys into ranges of about equal weight. A frequent word can span several."""
    inner = _keys_at(keys, weights, weights.sum() * np.arange(1, partitions) / partitions)
    return [divmod(key, 2**32) for key in (0, *inner.tolist(), 2**63 - 1)]
