"""Columns of text: Arrow arrays of strings, and `Words`, which holds each distinct word once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.hashing import splitmix64
from seqcore.base.ragged import Ragged
from seqcore.text import word_kernels
from seqcore.text.byte_kernels import hash_strings


def text_array(strings: Sequence[str]) -> pa.Array:
    return pa.array(strings, pa.large_string())


def matches(strings: pa.Array, pattern: str) -> np.ndarray:
    """Say for each string whether the RE2 pattern occurs in it."""
    return np.asarray(pc.match_substring_regex(strings, pattern))


def check_lines(lines: Sequence[str]) -> None:
    if isinstance(lines, str):
        raise TypeError("give a list of lines; put a single line in a list")
    for index, line in enumerate(lines):
        if not isinstance(line, str):
            raise TypeError(f"give each line as one str; entry {index} is {line!r:.40}")


def line_array(lines: Sequence[str]) -> pa.Array:
    """Return a user's lines as an array, or raise a TypeError if they are not a list of str."""
    check_lines(lines)
    return text_array(lines)


def lists_to_arrow(rows: Ragged, values: pa.Array | None = None) -> pa.Array:
    """Return the rows as Arrow lists, holding `values` in place of their own if given."""
    return pa.LargeListArray.from_arrays(rows.offsets, rows.values if values is None else values)


def _offsets(lists: pa.Array) -> np.ndarray:
    offsets = lists.offsets.to_numpy().astype(np.int64, copy=False)
    return offsets - offsets[0]


def lists_from_arrow(lists: pa.Array) -> Ragged:
    return Ragged(lists.flatten().to_numpy(), _offsets(lists))


@dataclass(frozen=True)
class Words:
    """Rows of words, as indices into a dictionary of distinct strings. Entries may be unused.

    A rule runs once for each dictionary entry, and reaches the rows by a table look-up.
    """

    rows: Ragged
    dictionary: pa.Array

    @classmethod
    def from_arrow(cls, lists: pa.Array) -> "Words":
        """Read lists of strings, dictionary-encoded or not."""
        encoded = pc.dictionary_encode(lists.flatten())
        rows = Ragged(encoded.indices.to_numpy(), _offsets(lists))
        return cls(rows, encoded.dictionary.cast(pa.large_string()))

    @classmethod
    def split(cls, lines: pa.Array) -> "Words":
        """Split at runs of ASCII white space."""
        return cls(*word_kernels.split_words(lines))

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: np.ndarray) -> "Words":
        return Words(self.rows.take(rows), self.dictionary)

    def expand(self, table: Ragged) -> Ragged:
        """Replace each dictionary entry by its row of `table`."""
        return word_kernels.expand_rows(self.rows, table)

    def replace(self, parts: "Words") -> "Words":
        """Replace each dictionary entry by the words in its row of `parts`."""
        return Words(self.expand(parts.rows), parts.dictionary)

    def counts(self, row_weights: np.ndarray | None = None) -> np.ndarray:
        """Return how often each dictionary entry occurs, if each row occurs `row_weights` times."""
        if row_weights is None:
            return np.bincount(self.rows.values, minlength=len(self.dictionary))
        counts = np.zeros(len(self.dictionary), np.int64)
        np.add.at(counts, self.rows.values, np.repeat(row_weights, self.rows.lengths))
        return counts

    def total(self, per_entry: np.ndarray) -> np.ndarray:
        """Sum `per_entry`, an integer for each dictionary entry, over each row's words."""
        ones = np.ones(self.rows.lengths.max(initial=0), np.uint64)
        sums = word_kernels.weighted_sums(self.rows, per_entry.astype(np.uint64), ones)
        return sums if per_entry.dtype == np.uint64 else sums.view(np.int64)

    def hashes(self) -> np.ndarray:
        """Return 128 bits for each row's text, as uint64 of shape (2, rows).

        A row's hash is the sum of its words' hashes, each times an odd number for its position.
        Stores and model folders hold these hashes, so the formula must never change.
        """
        longest = int(self.rows.lengths.max(initial=0))
        factors = splitmix64(np.arange(2 * longest, dtype=np.uint64)) | np.uint64(1)
        halves = [
            word_kernels.weighted_sums(self.rows, word_hashes, factors[half::2])
            for half, word_hashes in enumerate(hash_strings(self.dictionary))
        ]
        return splitmix64(np.stack(halves))

    def to_arrow(self) -> pa.Array:
        entries = pa.DictionaryArray.from_arrays(self.rows.values, self.dictionary)
        return lists_to_arrow(self.rows, entries)

    def to_lists(self) -> pa.Array:
        return lists_to_arrow(self.rows, self.dictionary.take(self.rows.values))

    def text(self, separator: str = " ") -> pa.Array:
        return word_kernels.join_rows(self.rows, self.dictionary, separator)
