"""When two rows count as the same text: the one rule behind held-out sets and what a model saw."""

from collections.abc import Sequence
from enum import Enum
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.hashing import hash_strings
from seqcore.text.measures import bare_hashes
from seqcore.text.words import Words
from seqmill.runner import Step
from seqmill.stages.duplicates import Repeats
from seqmill.store import Stored
from seqmill.tables import read_table, read_words, write_table

KEYS = "keys.arrow"
_NO_LETTERS = hash_strings([""])[0, 0]


class Match(Enum):
    """Two rows match if they have the same key in one of these columns. The widest is first."""

    LETTERS = "source_letters", "target_letters"  # Blind to case, spaces, digits and punctuation.
    EXACT = "source", "target"
    SOURCE = ("source",)

    def between(self, rows: pa.Table, others: pa.Table) -> np.ndarray:
        """Say for each of `rows` whether it matches one of `others`."""
        found = [pc.is_in(rows[name], others[name].combine_chunks()) for name in self.value]
        matched: np.ndarray = np.any([each.to_numpy() for each in found], axis=0)
        return matched


def side_keys(texts: Sequence[Words]) -> pa.Table:
    """Return the columns that `Match` names. Text in one language is its own source and target."""
    exact = [side.hashes()[0] for side in texts]
    letters = [bare_hashes(side)[0] for side in texts]
    # Otherwise "12:30" and "§ 4" would be the same text.
    letters = [np.where(k == _NO_LETTERS, own, k) for k, own in zip(letters, exact, strict=True)]
    names = *Match.EXACT.value, *Match.LETTERS.value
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
    keys = side_keys([side.take(rows) for side in read_words(table)[:texts]])
    write_table(folder / KEYS, keys.append_column("row", pa.array(rows)))


WRITE_KEYS = Step("filter.keys", 1, write_keys)
