"""When two rows count as the same text: the one rule behind held-out sets and what a model saw."""

from collections.abc import Sequence
from enum import Enum
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.hashing import scramble
from seqcore.base.ragged import Ragged
from seqcore.text.cleaning import NOT_LETTERS
from seqcore.text.words import Words
from seqmill.engine.runner import Step
from seqmill.engine.tables import read_table, read_words, write_table
from seqmill.stages.filter.duplicates import Repeats
from seqmill.store import Stored

KEYS = "keys.arrow"
_BASE = np.uint64(0x9E3779B97F4A7C15)  # Model folders store keys, so it never changes.


class MatchRule(Enum):
    """Two rows match if they have the same key in one of these columns. The widest is first."""

    LETTERS = "source_letters", "target_letters"  # Blind to case, spaces, digits and punctuation.
    EXACT = "source", "target"
    SOURCE = ("source",)

    def between(self, rows: pa.Table, others: pa.Table) -> np.ndarray:
        """Say for each of `rows` whether it matches one of `others`."""
        found = [pc.is_in(rows[name], others[name].combine_chunks()) for name in self.value]
        matched: np.ndarray = np.any([each.to_numpy() for each in found], axis=0)
        return matched


def _polynomial(parts: Ragged, widths: np.ndarray) -> np.ndarray:
    """Hash each row from its parts' hashes, where a part covers `widths` places of the text."""
    ends = np.append(0, np.cumsum(widths))
    places = ends[:-1] - np.repeat(ends[parts.offsets[:-1]], parts.lengths)
    powers = np.append(np.uint64(1), np.cumprod(np.full(places.max(initial=0), _BASE)))
    return parts.with_values(parts.values * powers[places]).sums()


def _letter_keys(side: Words, exact: np.ndarray) -> np.ndarray:
    """A polynomial hash is the same wherever the spaces fall, and needs each distinct word once."""
    letters = pc.replace_substring_regex(side.dictionary, NOT_LETTERS, "").to_pylist()
    encoded = list(map(str.encode, map(str.casefold, letters)))
    sizes = np.fromiter(map(len, encoded), np.int64, len(encoded))
    characters = scramble(np.frombuffer(b"".join(encoded), np.uint8).astype(np.uint64))
    by_word = Ragged(characters, np.append(0, np.cumsum(sizes)))
    hashes, words = _polynomial(by_word, np.ones(len(characters), np.int64)), side.rows.values
    keys = _polynomial(side.rows.with_values(hashes[words]), sizes[words])
    # Text with no letters keeps its exact key, or "12:30" and "§ 4" would be the same text.
    return np.where(keys == 0, exact, scramble(keys))


def side_keys(texts: Sequence[Words]) -> pa.Table:
    """Return the columns that `MatchRule` names. Monolingual text is both source and target."""
    exact = [side.hashes()[0] for side in texts]
    letters = list(map(_letter_keys, texts, exact))
    names = *MatchRule.EXACT.value, *MatchRule.LETTERS.value
    return pa.table([exact[0], exact[-1], letters[0], letters[-1]], names)


def write_keys(
    folder: Path, shard: Stored, passed: Stored, duplicates: Repeats | None, texts: int
) -> None:
    """Cover the rows that passed the rules and repeat no earlier row."""
    is_wanted = np.zeros(len(table := read_table(shard.path)), bool)
    is_wanted[read_table(passed.path)["row"].to_numpy()] = True
    if duplicates:
        is_wanted[duplicates.rows()] = False
    rows = np.flatnonzero(is_wanted).astype(np.int32)
    keys = side_keys(read_words(table)[:texts]).take(rows)
    write_table(folder / KEYS, keys.append_column("row", pa.array(rows)))


WRITE_KEYS = Step("filter.keys", 1, write_keys)
