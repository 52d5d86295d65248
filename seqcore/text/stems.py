"""The stems of a text, which stand for its words in any language without a tokenizer."""

from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.hashing import hash_together
from seqcore.base.ragged import Ragged, offsets_of
from seqcore.text.characters import code_points
from seqcore.text.columns import Words, matches
from seqcore.text.scripts import SCRIPTS, script_class

_PREFIX = 5  # Most inflections leave this many letters as they are.
MAX_STEMS = 150  # A pair's cost grows with the product of its sides' lengths.


@cache
def _character_kinds() -> list[tuple[str, int]]:
    """Return a pattern for each kind, and the length of its n-grams, or 0 if it has spaces."""
    unspaced = [
        (f"[{script_class([each.name])}{'ー' * (each.name == 'Katakana')}]", min(per_word, 3))
        for each in SCRIPTS.values()
        if (per_word := each.chars_per_word)
    ]
    return [(r"[\pL\pM]", 0), *unspaced, (r"\pN", 0), ("[?!]", 0)]


def _kinds_of(characters: np.ndarray) -> np.ndarray:
    """Return each character's last matching kind, or -1 for one that only separates stems."""
    present = np.flatnonzero(table := np.bincount(characters))
    texts = pa.array(map(chr, present.tolist()), pa.string())
    table[present] = -1
    for kind, (pattern, _) in enumerate(_character_kinds()):
        table[present[matches(texts, pattern)]] = kind
    return table[characters]


def _stems_of_words(words: pa.Array) -> Ragged:
    """A run of one kind of character gives its first letters or, if unspaced, all its n-grams."""
    rows = code_points(pc.utf8_lower(pc.utf8_normalize(words, "NFKC")))
    characters, kinds = rows.values, _kinds_of(rows.values)
    is_first = (rows.positions() == 0) | (np.diff(kinds, prepend=-2) != 0)
    run_starts = np.flatnonzero(is_first)
    run_ends = np.append(run_starts[1:], len(characters))
    left = run_ends[np.cumsum(is_first) - 1] - np.arange(len(characters))
    orders = np.array([order for _, order in _character_kinds()])[kinds]
    is_start = (kinds >= 0) & (is_first | ((orders > 0) & (left >= orders)))
    starts = np.flatnonzero(is_start)
    lengths = np.minimum(left, np.where(orders, orders, _PREFIX))[starts]
    letters = [characters.take(starts + at, mode="clip") * (at < lengths) for at in range(_PREFIX)]
    hashes = (hash_together(letters) >> np.uint64(33)).astype(np.int32)
    return Ragged(hashes, offsets_of(is_start)[rows.offsets])


def stems(side: Words) -> Ragged:
    """Return the hashes of each row's distinct stems, in ascending order."""
    rows = side.expand(_stems_of_words(side.dictionary)).truncated(MAX_STEMS)
    keys = np.sort(rows.rows_of_values() << 32 | rows.values)
    keys = keys[np.diff(keys, prepend=-1) != 0]
    return Ragged(keys.astype(np.int32), np.searchsorted(keys, np.arange(len(rows) + 1) << 32))
