"""The hashes by which rows are compared, for duplicates, held-out sets and overlap."""

from collections.abc import Sequence
from enum import Enum
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.hashing import hash_together, splitmix64
from seqcore.base.ragged import Ragged
from seqcore.text.cleaning import NOT_LETTERS
from seqcore.text.columns import Words
from seqcore.text.filters.reasons import Reason
from seqmill.engine.exchange import sorted_by_bucket
from seqmill.engine.tables import write_table

HASHES = "hashes.arrow"
_BASE = np.uint64(0x9E3779B97F4A7C15)  # Model folders store these hashes, so it must never change.


class MatchRule(Enum):
    """Two rows match if they agree in any of these columns. The loosest rule comes first."""

    LETTERS = "source_letters", "target_letters"  # Ignores case, spaces, digits and punctuation.
    EXACT = "source", "target"
    SOURCE = ("source",)

    def between(self, rows: pa.Table, others: pa.Table) -> np.ndarray:
        """Say for each of `rows` whether it matches one of `others`."""
        hits = [pc.is_in(rows[name], others[name].combine_chunks()) for name in self.value]
        return np.any([each.to_numpy() for each in hits], axis=0)


def in_both_orders(rows: pa.Table) -> pa.Table:
    """Return the rows' keys and then those of their reverses, so that either side can match."""
    rules = (MatchRule.EXACT, MatchRule.LETTERS)
    pairs = [rule.value for rule in rules if rule.value[0] in rows.column_names]
    keys = rows.select([name for pair in pairs for name in pair])
    swapped = keys.rename_columns([name for pair in pairs for name in pair[::-1]])
    return pa.concat_tables([keys, swapped.select(keys.column_names)])


def _polynomial(parts: Ragged, widths: np.ndarray) -> np.ndarray:
    """Combine each row's polynomial hashes of its parts, which are `widths` bytes long."""
    ends = np.append(0, np.cumsum(widths))
    places = ends[:-1] - np.repeat(ends[parts.offsets[:-1]], parts.lengths)
    powers = np.append(np.uint64(1), np.cumprod(np.full(places.max(initial=0), _BASE)))
    return parts.with_values(parts.values * powers[places]).sums()


def _letter_keys(side: Words, exact: np.ndarray) -> np.ndarray:
    """Hash each row's letters. A polynomial hash ignores spaces, yet can be built from words."""
    letters = pc.replace_substring_regex(side.dictionary, NOT_LETTERS, "").to_pylist()
    encoded = list(map(str.encode, map(str.casefold, letters)))
    sizes = np.fromiter(map(len, encoded), np.int64, len(encoded))
    characters = splitmix64(np.frombuffer(b"".join(encoded), np.uint8).astype(np.uint64))
    by_word = Ragged(characters, np.append(0, np.cumsum(sizes)))
    hashes, words = _polynomial(by_word, np.ones(len(characters), np.int64)), side.rows.values
    keys = _polynomial(side.rows.with_values(hashes[words]), sizes[words])
    # Text with no letters keeps its exact key, or "12:30" and "§ 4" would be the same text.
    return np.where(keys == 0, exact, splitmix64(keys))


def exact_keys(hashes: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """Return `MatchRule.EXACT`'s columns. A row's only text is both its source and its target."""
    return {"source": hashes[0][0], "target": hashes[-1][0]}


def match_keys(texts: Sequence[Words]) -> pa.Table:
    """Return the columns of every `MatchRule`."""
    hashes = [side.hashes() for side in texts]
    letters = [_letter_keys(side, exact[0]) for side, exact in zip(texts, hashes, strict=True)]
    letter_keys = {"source_letters": letters[0], "target_letters": letters[-1]}
    return pa.table(exact_keys(hashes) | letter_keys)


def write_row_hashes(
    folder: Path, sides: Sequence[np.ndarray], reasons: np.ndarray, texts: int = 2
) -> None:
    """Write each kept row's 128-bit hash, and the exact keys of its first `texts` sides.

    Any further sides are labels or tags. They count for duplicates, but not for overlap.
    """
    rows = np.flatnonzero(reasons == Reason.KEPT).astype(np.int32)
    hashes = [side[:, rows] for side in sides]
    high, low = hash_together(hashes)
    table = pa.table({"row": rows, "high": high, "low": low, **exact_keys(hashes[:texts])})
    write_table(folder / HASHES, sorted_by_bucket(table, high))
