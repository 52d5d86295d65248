"""A column of text as words, dictionary-encoded so that rules run once per distinct word."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.hashing import hash_strings, scramble
from seqcore.base.ragged import Ragged
from seqcore.text import native


def text_array(strings: Sequence[str]) -> pa.Array:
    return pa.array(strings, pa.large_string())


def check_lines(lines: Sequence[str]) -> None:
    if isinstance(lines, str):
        raise TypeError("give a list of lines; put a single line in a list")
    for index, line in enumerate(lines):
        if not isinstance(line, str):
            raise TypeError(f"give each line as one str; entry {index} is {line!r:.40}")


def line_array(lines: Sequence[str]) -> pa.Array:
    """Take the lines that a caller gave to a model."""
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
    """Rows of indexes into a dictionary of distinct strings. Some entries may be unused."""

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
        if found := native.split_words(lines):
            return cls(*found)
        words = cls.from_arrow(pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines)))
        # Arrow splits an empty string into one empty word.
        empty = pc.index(words.dictionary, "").as_py()
        if empty < 0:
            return words
        is_word = words.rows.values != empty
        blanks_before = np.searchsorted(np.flatnonzero(~is_word), words.rows.offsets)
        values = words.rows.values[is_word]
        values -= values > empty
        dictionary = pa.concat_arrays([words.dictionary[:empty], words.dictionary[empty + 1 :]])
        return cls(Ragged(values, words.rows.offsets - blanks_before), dictionary)

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: np.ndarray) -> "Words":
        return Words(self.rows.take(rows), self.dictionary)

    def expand(self, table: Ragged) -> Ragged:
        """Replace each dictionary entry by its row of `table`."""
        rows = native.expand_rows(self.rows, table)
        return self.rows.expand(table) if rows is None else rows

    def replace(self, parts: "Words") -> "Words":
        """Replace each dictionary entry by the words in its row of `parts`."""
        return Words(self.expand(parts.rows), parts.dictionary)

    def counts(self) -> np.ndarray:
        """Return how often each dictionary entry occurs."""
        return np.bincount(self.rows.values, minlength=len(self.dictionary))

    def total(self, per_entry: np.ndarray) -> np.ndarray:
        """Sum a number given for each dictionary entry over each row."""
        return self.rows.with_values(per_entry[self.rows.values]).sums()

    def hashes(self) -> np.ndarray:
        """Return 128 bits for each row's text, as uint64 of shape (2, rows).

        A row's hash is the sum of its words' hashes, each times an odd number for its position.
        Stored data rests on it, so it never changes.
        """
        longest = int(self.rows.lengths.max(initial=0))
        factors = scramble(np.arange(2 * longest, dtype=np.uint64)) | np.uint64(1)
        halves = enumerate(hash_strings(self.dictionary.to_pylist()))
        return scramble(np.stack([self._weigh(each, factors[half::2]) for half, each in halves]))

    def _weigh(self, per_entry: np.ndarray, per_position: np.ndarray) -> np.ndarray:
        rows = self.rows
        if (sums := native.weigh_rows(rows, per_entry, per_position)) is not None:
            return sums
        return rows.with_values(per_entry[rows.values] * per_position[rows.positions()]).sums()

    def to_arrow(self) -> pa.Array:
        entries = pa.DictionaryArray.from_arrays(self.rows.values, self.dictionary)
        return lists_to_arrow(self.rows, entries)

    def to_lists(self) -> pa.Array:
        return lists_to_arrow(self.rows, self.dictionary.take(self.rows.values))

    def text(self, separator: str = " ") -> pa.Array:
        return pc.binary_join(self.to_lists(), pa.scalar(separator, pa.large_string()))
