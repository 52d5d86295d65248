"""A lexicon that is counted from sentence pairs, and how well a pair's words align under it.

Two stems are tied by the correlation of the rows that they occur in, the phi coefficient. Each
count is lowered by one, so that no pair vouches for itself. Without that, a rare word would seem to
translate whatever stands across from it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from seqcore.base.ragged import Ragged, offsets_of

_MIN_CORRELATION = 0.04
_SAME_SPELLING = 0.8  # The tie of a name or number that is as common on one side as on the other.
# Each pair starts with this much evidence, so one with no known word scores 0.3 and not 0.
_PRIOR_FOUND, _PRIOR_EXPECTED = 0.6, 2.0
_CELLS_AT_ONCE = 1 << 18  # Small enough for the processor's cache.


def _incidence(rows: Ragged) -> tuple[csr_array, np.ndarray]:
    """Return a matrix of rows by stems, and the stem of each column."""
    encoded = pc.dictionary_encode(pa.array(rows.values))
    ones, shape = np.ones(len(rows.values), np.int32), (len(rows), len(encoded.dictionary))
    matrix = csr_array((ones, encoded.indices.to_numpy(), rows.offsets), shape)
    return matrix, encoded.dictionary.to_numpy()


def count_lexicon(sources: Ragged, targets: Ragged, part: int = 0, parts: int = 1) -> pa.Table:
    """Return the entries of one part of the source stems. The parts together are the lexicon."""
    own = sources.values_where(sources.values % parts == part)
    (left, left_stems), (right, right_stems) = _incidence(own), _incidence(targets)
    left_rows, right_rows, total = left.sum(axis=0), right.sum(axis=0), len(sources)

    together = (left.T.tocsr() @ right).tocoo()
    is_repeated = together.data > 1
    first, second = together.row[is_repeated], together.col[is_repeated]
    with_first, with_second = left_rows[first] - 1.0, right_rows[second] - 1.0
    excess = together.data[is_repeated] - 1 - with_first * with_second / total
    variances = ((each + 1) * (1 - each / (total + 1)) for each in (with_first, with_second))
    correlations = excess / np.sqrt(np.multiply(*variances))
    is_tied = correlations > _MIN_CORRELATION

    same, on_left, on_right = np.intersect1d(left_stems, right_stems, True, return_indices=True)
    counts = np.sort([left_rows[on_left], right_rows[on_right]], axis=0)
    entries = pa.table(
        {
            "source": np.append(left_stems[first[is_tied]], same),
            "target": np.append(right_stems[second[is_tied]], same),
            "tie": np.append(correlations[is_tied], _SAME_SPELLING * counts[0] / counts[1]),
        }
    )
    strongest = entries.group_by(["source", "target"]).aggregate([("tie", "max")])
    return strongest.sort_by([("source", "ascending"), ("target", "ascending")])


def _strongest(places: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    strongest = np.zeros(size, weights.dtype)
    np.maximum.at(strongest, places, weights)
    return strongest


def _row_sums(rows: Ragged, values: np.ndarray) -> np.ndarray:
    return np.bincount(rows.rows_of_values(), values, len(rows))


@dataclass(frozen=True)
class Lexicon:
    stems: Sequence[pa.Array]  # Those of each side that have an entry.
    weights: csr_array  # By source and target stem.
    best: Sequence[np.ndarray]  # For each side, each stem's greatest weight.

    @classmethod
    def of(cls, entries: pa.Table) -> "Lexicon":
        sides = [pc.dictionary_encode(entries[x].combine_chunks()) for x in ("source", "target")]
        places, sizes = [x.indices.to_numpy() for x in sides], [len(x.dictionary) for x in sides]
        # The root lets the weak ties of function words count beside the strong ones of names.
        weights = np.sqrt(entries["tie_max"].to_numpy()).astype(np.float32)
        best = [_strongest(x, weights, size) for x, size in zip(places, sizes, strict=True)]
        return cls([x.dictionary for x in sides], csr_array((weights, places), sizes), best)

    def _known(self, rows: Ragged, side: int) -> Ragged:
        places = pc.index_in(rows.values, self.stems[side]).fill_null(-1).to_numpy()
        return rows.with_values(places).values_where(places >= 0)

    def _linked_weight(self, sources: Ragged, targets: Ragged) -> np.ndarray:
        """Sum each row's links: the pairs of stems of which each is the other's best there."""
        if not (partners := np.repeat(targets.lengths, sources.lengths)).any():
            return np.zeros(len(sources))
        first = np.repeat(np.arange(len(sources.values)), partners)
        starts = np.repeat(targets.offsets[:-1], sources.lengths) - offsets_of(partners)[:-1]
        second = np.arange(len(first)) + np.repeat(starts, partners)
        weights = self.weights[sources.values[first], targets.values[second]]
        tied = np.flatnonzero(weights)
        first, second, weights = first[tied], second[tied], weights[tied]
        best_of_first = _strongest(first, weights, len(sources.values))
        best_of_second = _strongest(second, weights, len(targets.values))
        is_link = (weights == best_of_first[first]) & (weights == best_of_second[second])
        # Where ties are equal, a stem has several links, so each side's stems are counted once.
        sums = [
            _row_sums(rows, _strongest(places[is_link], weights[is_link], len(rows.values)))
            for rows, places in ((sources, first), (targets, second))
        ]
        return np.sqrt(sums[0] * sums[1])

    def scores(self, sources: Ragged, targets: Ragged) -> np.ndarray:
        """Return, from 0 to 1, the share of the links that each pair's stems could have had."""
        sides = self._known(sources, 0), self._known(targets, 1)
        expected = [_row_sums(x, best[x.values]) for x, best in zip(sides, self.best, strict=True)]
        batches = np.cumsum(sides[0].lengths * sides[1].lengths) // _CELLS_AT_ONCE
        edges = [0, *(np.flatnonzero(np.diff(batches)) + 1), len(sources)]
        found = [
            self._linked_weight(*(side.take(np.arange(start, end)) for side in sides))
            for start, end in pairwise(edges)
        ]
        possible = np.sqrt(expected[0] * expected[1])
        return (np.concatenate(found) + _PRIOR_FOUND) / (possible + _PRIOR_EXPECTED)
