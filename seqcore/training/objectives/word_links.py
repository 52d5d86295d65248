"""Finds the words in rows of ids, and links each to its translation in the other side's row.

Two words are linked if each is the other's best match in the row, by the Dice coefficient of a
sample of the corpus. That misses many links, but makes few wrong ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from seqcore.base.hashing import splitmix64
from seqcore.base.ragged import Ragged
from seqcore.tokenizers.slot_ids import SlotIds

_MAX_WORDS = 48  # A longer row's other words get no link.
_MAX_PAIRS = 4_000_000  # Of words, in the sample.
_LEAST_COUNT, _LEAST_DICE = 3, 0.15


@dataclass(frozen=True)
class RowWords:
    """Each array is (rows, words), and is 0 after a row's last word."""

    hashes: np.ndarray
    starts: np.ndarray  # Places in the rows' flat values.
    ends: np.ndarray


def find_words(rows: Ragged, tokens: SlotIds) -> RowWords:
    ids, is_letters = rows.values, tokens.is_letters[rows.values]
    is_break = (rows.positions() == 0) | tokens.has_space[ids] | tokens.stands_alone[ids]
    goes_on = is_letters & np.roll(is_letters, 1) & ~is_break
    starts = np.flatnonzero(is_letters & ~goes_on)
    ends = np.flatnonzero(is_letters & ~np.append(goes_on[1:], False)) + 1
    sums = np.append(np.uint64(0), splitmix64(ids.astype(np.uint64)).cumsum())
    hashes = ((sums[ends] - sums[starts]) >> np.uint64(33)).astype(np.int64) + 1
    offsets = np.searchsorted(starts, rows.offsets)
    columns = (Ragged(each, offsets) for each in (hashes, starts, ends))
    return RowWords(*(each.truncated(_MAX_WORDS).padded(0, 1) for each in columns))


def _distinct(hashes: np.ndarray) -> np.ndarray:
    """Return the rows with 0 in place of each word's repeats."""
    ordered = np.sort(hashes, axis=1)
    ordered[:, 1:][np.diff(ordered, axis=1) == 0] = 0
    return ordered


def _pair_keys(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    return source << 31 ^ target


@dataclass(frozen=True)
class _Table:
    keys: np.ndarray  # Sorted.
    values: np.ndarray

    def __getitem__(self, wanted: np.ndarray) -> np.ndarray:
        """Return each key's value, or 0."""
        places = np.searchsorted(self.keys, wanted)
        return np.append(self.values, 0)[places] * (np.append(self.keys, -1)[places] == wanted)


@dataclass(frozen=True)
class WordLinker:
    dice: _Table
    source_counts: _Table

    @classmethod
    def learn(cls, source: np.ndarray, target: np.ndarray) -> "WordLinker":
        """Learn from the words' hashes, (rows, words) for each side."""
        sides = [_distinct(source), _distinct(target)]
        rows = (
            np.cumsum(np.prod([np.count_nonzero(x, axis=1) for x in sides], axis=0)) <= _MAX_PAIRS
        )
        left, right = (
            Ragged(x[rows].ravel(), np.arange(rows.sum() + 1) * x.shape[1]) for x in sides
        )
        left, right = (each.values_where(each.values > 0) for each in (left, right))
        partners = right.take(left.rows_of_values())
        firsts = np.repeat(left.values, partners.lengths)
        keys, at, together = np.unique(
            _pair_keys(firsts, partners.values), return_index=True, return_counts=True
        )
        counts = [_Table(*np.unique(each.values, return_counts=True)) for each in (left, right)]
        dice = 2 * together / (counts[0][firsts[at]] + counts[1][partners.values[at]])
        is_likely = (together >= _LEAST_COUNT) & (dice >= _LEAST_DICE)
        return cls(_Table(keys[is_likely], dice[is_likely]), counts[0])

    def links(self, source: np.ndarray, target: np.ndarray, shares_ids: bool) -> np.ndarray:
        """Return the index of each source word's translation, or -1: (rows, source words)."""
        left, right = np.broadcast_arrays(source[:, :, None], target[:, None, :])
        is_real, scores = (left > 0) & (right > 0), np.zeros(left.shape)
        scores[is_real] = self.dice[_pair_keys(left[is_real], right[is_real])]
        if shares_ids:  # A name or a number that is too rare for the sample matches itself.
            scores[is_real & (left == right) & (self.source_counts[source] < 10)[..., None]] = 1
        # Where a word occurs twice, the nearer one wins.
        places: Sequence[np.ndarray] = [
            np.arange(x.shape[1]) / np.count_nonzero(x, axis=1).clip(1)[:, None]
            for x in (source, target)
        ]
        scores *= 1 - 0.2 * np.abs(places[0][:, :, None] - places[1][:, None, :]).clip(max=1)
        best = scores.argmax(2)
        is_mutual = np.take_along_axis(scores.argmax(1), best, 1) == np.arange(source.shape[1])
        return np.where(is_mutual & (scores.max(2) > 0), best, -1)
