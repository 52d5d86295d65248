"""Rows of unequal length, stored as one flat array of values and the offsets of the rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    """Return 0 and then the running sums of the lengths."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


@dataclass(frozen=True)
class Ragged:
    """Row i is values[offsets[i] : offsets[i + 1]]. The offsets span all of the values."""

    values: np.ndarray
    offsets: np.ndarray

    @classmethod
    def from_lists(cls, rows: Sequence[Sequence[int]]) -> "Ragged":
        lengths = np.fromiter(map(len, rows), np.int64, len(rows))
        return cls(np.fromiter(chain.from_iterable(rows), np.int32), offsets_of(lengths))

    @classmethod
    def concatenate(cls, parts: Sequence["Ragged"]) -> "Ragged":
        lengths = np.concatenate([part.lengths for part in parts])
        return cls(np.concatenate([part.values for part in parts]), offsets_of(lengths))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    def positions(self) -> np.ndarray:
        """Return each value's index within its row."""
        return np.arange(len(self.values)) - np.repeat(self.offsets[:-1], self.lengths)

    def rows_of_values(self) -> np.ndarray:
        """Return the index of each value's row."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def with_values(self, values: np.ndarray) -> "Ragged":
        return Ragged(values, self.offsets)

    def take(self, rows: np.ndarray) -> "Ragged":
        starts = self.offsets[rows]
        lengths = self.offsets[1:][rows] - starts
        offsets = offsets_of(lengths)
        index = np.repeat(starts - offsets[:-1], lengths)
        index += np.arange(len(index))
        return Ragged(self.values[index], offsets)

    def in_batches_of(self, size: int) -> Iterator["Ragged"]:
        """Yield the rows in order, in batches of about `size` values. There is always one batch."""
        cuts = np.searchsorted(self.offsets, np.arange(size, len(self.values), size)).tolist()
        for start, end in pairwise([0, *sorted({*cuts, len(self)})]):
            offsets = self.offsets[start : end + 1]
            yield Ragged(self.values[offsets[0] : offsets[-1]], offsets - offsets[0])

    def where(self, is_kept: np.ndarray) -> "Ragged":
        if is_kept.all():
            return self
        lengths = self.lengths
        return Ragged(self.values[np.repeat(is_kept, lengths)], offsets_of(lengths[is_kept]))

    def values_where(self, is_kept: np.ndarray) -> "Ragged":
        """Keep every row, with only those of its values that the mask marks."""
        return Ragged(self.values[is_kept], offsets_of(is_kept)[self.offsets])

    def expand(self, table: "Ragged") -> "Ragged":
        """Replace each value v by the whole of the table's row v."""
        expanded = table.take(self.values)
        return Ragged(expanded.values, expanded.offsets[self.offsets])

    def framed(self, first: int | None = None, last: int | None = None) -> "Ragged":
        """Put `first` before each row and `last` after it."""
        return self.surrounded([] if first is None else [first], [] if last is None else [last])

    def surrounded(self, before: Sequence[int], after: Sequence[int]) -> "Ragged":
        """Put the values `before` in front of each row, and those `after` behind it."""
        if not (len(before) or len(after)):
            return self
        offsets = offsets_of(self.lengths + len(before) + len(after))
        values = np.empty(offsets[-1], self.values.dtype)
        is_old = np.ones(len(values), bool)
        for added, starts in ((before, offsets[:-1]), (after, offsets[1:] - len(after))):
            for shift, value in enumerate(added):
                values[starts + shift] = value
                is_old[starts + shift] = False
        values[is_old] = self.values
        return Ragged(values, offsets)

    def without_first(self) -> "Ragged":
        """Drop the first value of every row that has one."""
        lengths = self.lengths
        values = np.delete(self.values, self.offsets[:-1][lengths > 0])
        return Ragged(values, offsets_of(np.maximum(lengths - 1, 0)))

    def truncated(self, length: int | np.ndarray) -> "Ragged":
        """Keep the first `length` values of each row."""
        if (self.lengths <= length).all():
            return self
        lengths = self.lengths.clip(max=length)
        kept = self.values[self.positions() < np.repeat(lengths, self.lengths)]
        return Ragged(kept, offsets_of(lengths))

    def split_long_rows(self, length: int) -> tuple["Ragged", np.ndarray]:
        """Split rows into parts of at most `length`. Return those, and each row's first part."""
        starts = np.flatnonzero(self.positions() % length == 0)
        parts = Ragged(self.values, np.append(starts, len(self.values)))
        return parts, offsets_of(-(-self.lengths // length))

    def append_rows(self, other: "Ragged") -> "Ragged":
        """Return each row with the same row of `other` appended."""
        order = np.arange(2 * len(self)).reshape(2, -1).T.ravel()
        both = Ragged.concatenate([self, other]).take(order)
        return Ragged(both.values, both.offsets[::2])

    def sums(self) -> np.ndarray:
        running = np.zeros(len(self.values) + 1, self.values.dtype)
        np.cumsum(self.values, out=running[1:])
        return running[self.offsets[1:]] - running[self.offsets[:-1]]

    def padded(self, fill: int, width: int = 0) -> np.ndarray:
        """Return an int64 matrix of shape (rows, longest row), or `width` wide if that is more."""
        lengths = self.lengths
        matrix = np.full((len(self), lengths.max(initial=width)), fill, np.int64)
        matrix[np.arange(matrix.shape[1]) < lengths[:, None]] = self.values
        return matrix

    def to_lists(self) -> list[list[int]]:
        values = self.values.tolist()
        return [values[start:end] for start, end in pairwise(self.offsets.tolist())]
