"""Deciding where chunks end: by the rows' content, or where another file's chunks end.

A chunk ends with the first row whose hash is the lowest of the `usual` rows around it. One row in
`usual` is such a row, and two of them are at least `usual` / 2 rows apart. An edit can therefore
move only the two cuts nearest to it, which changes at most three chunks. A chunk that would be too
long gets a forced cut, and an edit beside it can change a fourth.

Each cut depends only on the rows after the previous cut, so a scan can start again at any cut.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.text.byte_kernels import hash_64
from seqmill.sources.base.interface import MAX_CHUNK_BYTES, FormatError

_LONGEST = 2.5  # Times the usual length. About one chunk in 400 would be longer.
_TIE_BITS = np.uint64(24)
_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Batch(NamedTuple):
    """Consecutive rows of a file."""

    lines: np.ndarray
    sizes: np.ndarray  # In bytes.
    texts: Callable[[], pa.Array]  # It is called only if the content decides the cuts.


class Cut(NamedTuple):
    """A chunk's length."""

    rows: int
    size: int


class Cutter(ABC):
    """Takes a file's rows in batches. The cuts are the same however the rows are batched."""

    def __init__(self, usual: int) -> None:
        self.usual = usual
        # These describe the rows since the last cut.
        self._lines, self._sizes = np.zeros(0, np.int64), np.zeros(0, np.int64)
        self._needed = 1  # How many of them the search for the next cut has asked for.

    def add(self, batch: Batch) -> None:
        self._lines = np.append(self._lines, batch.lines)
        self._sizes = np.append(self._sizes, batch.sizes)

    @abstractmethod
    def _next_length(self, is_last: bool) -> int | None:
        """Set `_needed`, and return the next chunk's rows, or None if it takes more to tell."""

    def _drop(self, rows: int) -> None:
        self._lines, self._sizes, self._needed = self._lines[rows:], self._sizes[rows:], 1

    def _check_size(self) -> None:
        sizes = self._sizes[: self._needed]
        if sizes.sum() <= MAX_CHUNK_BYTES:
            return
        for start in range(0, len(sizes), self.usual):
            totals = np.cumsum(sizes[start : start + self.usual])
            if (fitting := int(np.searchsorted(totals, MAX_CHUNK_BYTES, "right"))) < len(totals):
                raise FormatError(
                    int(self._lines[start + fitting]),
                    f"{fitting + 1} rows take over {MAX_CHUNK_BYTES >> 20} MiB. Lower "
                    "data.chunk_lines.",
                )

    def cuts(self, is_last: bool) -> Iterator[Cut]:
        """Yield the chunks that later rows cannot change. With `is_last`, that is all of them."""
        while count := len(self._sizes):
            rows = self._next_length(is_last) if is_last or count >= self._needed else None
            self._check_size()
            if rows is None:
                return
            cut = Cut(rows, int(self._sizes[:rows].sum()))
            self._drop(rows)
            yield cut


class GivenCutter(Cutter):
    """Cuts chunks of the given lengths, and after those, chunks of the usual length."""

    def __init__(self, usual: int, lengths: Iterable[int] = ()) -> None:
        super().__init__(usual)
        self._lengths = iter(lengths)
        self._length = next(self._lengths, usual)

    def _next_length(self, is_last: bool) -> int | None:
        self._needed, count = self._length, len(self._sizes)
        return min(self._length, count) if is_last or count >= self._length else None

    def _drop(self, rows: int) -> None:
        super()._drop(rows)
        self._length = next(self._lengths, self.usual)


def fewest_rows(usual: int) -> int:
    """Return the length of the shortest chunk that `ContentCutter` cuts from a longer file."""
    return (usual + 1) // 2


def most_rows(usual: int) -> int:
    return int(_LONGEST * usual)


class ContentCutter(Cutter):
    def __init__(self, usual: int) -> None:
        super().__init__(usual)
        # A row is compared with this many rows before it and after it.
        self._before, self._after = fewest_rows(usual) - 1, usual // 2
        self._context = self._after.bit_length()
        self._hashes, self._ranks = np.zeros(0, np.uint64), np.zeros(0, np.uint64)

    def add(self, batch: Batch) -> None:
        """Rank each row by its hash, and equal rows by the few rows that follow them.

        Otherwise, a very common line with a low hash would leave no row that is the lowest.
        """
        super().add(batch)
        new = hash_64(batch.texts())
        settled = max(len(self._hashes) - self._context, 0)
        self._hashes = np.append(self._hashes, new)
        hashes = self._hashes[settled:]
        following = np.zeros_like(hashes)
        for distance in range(1, self._context + 1):
            following[:-distance] += hashes[distance:]
            following *= _ODD_MULTIPLIER
        ranks = (hashes >> _TIE_BITS << _TIE_BITS) | (following >> (np.uint64(64) - _TIE_BITS))
        self._ranks = np.append(self._ranks[:settled], ranks)

    def _drop(self, rows: int) -> None:
        super()._drop(rows)
        self._hashes, self._ranks = self._hashes[rows:], self._ranks[rows:]

    def _most_rows_that_fit(self) -> int:
        most = most_rows(self.usual)
        totals = np.cumsum(self._sizes[:most])
        if totals[-1] <= MAX_CHUNK_BYTES:
            return most
        return max(int(np.searchsorted(totals, MAX_CHUNK_BYTES, "right")), self.usual)

    def _next_length(self, is_last: bool) -> int | None:
        ranks, before, after = self._ranks, self._before, self._after
        most = self._most_rows_that_fit()
        row = before
        while row < most:
            self._needed = row + after + self._context + 2
            if len(ranks) < self._needed and not is_last:
                return None
            if row + after + 1 >= len(ranks):  # So a file of up to `usual` rows is one chunk.
                break
            if ahead := int(ranks[row : row + after + 1].argmin()):
                row += ahead
            elif (ranks[row - before : row] > ranks[row]).all():
                return row + 1
            else:
                row += before + 1
        return len(ranks) if len(ranks) <= most else self._forced_length(most)

    def _forced_length(self, most: int) -> int:
        """Cut after the lowest row that leaves room for any cut which lies beyond `most` rows."""
        candidates = self._ranks[self._before : most - self._before]
        lengths = np.flatnonzero(candidates == candidates.min()) + self._before + 1
        return int(lengths[np.abs(lengths - self.usual).argmin()])


def make_cutter(usual: int, lengths: Iterable[int] | None) -> Cutter:
    return ContentCutter(usual) if lengths is None else GivenCutter(usual, lengths)


def cut_by_content(texts: pa.Array, usual: int) -> Iterator[np.ndarray]:
    """Yield the rows of each part. Use `take`, as an Arrow slice stores its neighbours' bytes."""
    rows, cutter, start = np.arange(len(texts)), ContentCutter(usual), 0
    cutter.add(Batch(rows, pc.binary_length(texts).to_numpy(), lambda: texts))
    for cut in cutter.cuts(is_last=True):
        yield rows[start : start + cut.rows]
        start += cut.rows
