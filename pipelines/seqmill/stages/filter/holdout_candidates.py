"""Finds the rows that may be held out, and counts the source's rows that share a text with each.

Both passes over the source are merge trees. They keep only hashes, and no row's position, so an
edit elsewhere in the source leaves the shortlist as it is.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.hashing import hash_together
from seqmill.engine.exchange import Parts, merge_down
from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import read_table, write_table
from seqmill.stages.clean.results import ANCHOR
from seqmill.stages.filter.seen_rows import SeenRows, seen_by_any
from seqmill.stages.filter.text_hashes import MatchRule
from seqmill.store import StoredPath

_SHORTLIST, _COUNTS = "shortlist.arrow", "counts.npz"
_HASHES = [*MatchRule.EXACT.value, *MatchRule.LETTERS.value]


def anchors(rows: pa.Table) -> np.ndarray:
    """Return the hashes that rank the rows and decide their split.

    They are the sources' hashes, unless the rows share another language with more of the pairs.
    """
    hashes: np.ndarray = rows[ANCHOR if ANCHOR in rows.column_names else "source"].to_numpy()
    return hashes


def _joined_in_order(tables: Sequence[pa.Table]) -> pa.Table:
    has_anchors = any(ANCHOR in each.column_names for each in tables)
    parts = [each.select(_HASHES) for each in tables]
    if has_anchors:
        parts = [x.append_column(ANCHOR, [anchors(t)]) for x, t in zip(parts, tables, strict=True)]
    order = [*[ANCHOR] * has_anchors, *MatchRule.EXACT.value]
    return pa.concat_tables(parts).sort_by([(name, "ascending") for name in order])


def key_columns(rows: pa.Table, match: MatchRule) -> list[np.ndarray]:
    """Return the keys of the source, of the target, and of the two together."""
    sides = [rows[match.value[side]].to_numpy() for side in (0, -1)]
    return [*sides, hash_together(sides)]


def _lowest_rows(parts: Parts, length: int, avoided: Sequence[SeenRows]) -> pa.Table:
    """Return the `length` rows with the lowest hashes, and as many unseen ones by each rule."""
    lowest: list[pa.Table] = []
    limit = np.iinfo(np.uint64).max  # No row with a higher anchor can be among them.
    for path in parts.paths():
        new = read_table(path)
        rows = _joined_in_order([*lowest, new.filter(anchors(new) <= limit)])
        unseen = (~seen_by_any(avoided, rows, match) for match in MatchRule)
        kinds = np.stack([np.ones(len(rows), bool), *unseen])
        lowest = [rows.filter(np.any(kinds & (kinds.cumsum(axis=1) <= length), axis=0))]
        if kinds.sum(axis=1).min() >= length:
            limit = anchors(lowest[0])[-1]
    return lowest[0]


def write_shortlist(folder: Path, parts: Parts, length: int, avoided: Sequence[SeenRows]) -> None:
    write_table(folder / _SHORTLIST, _lowest_rows(parts, length, avoided))


@dataclass(frozen=True)
class SourceCounts:
    rows: int
    # The rows that have each of a shortlisted row's `key_columns`: (match rules, 3, shortlist).
    sharing: np.ndarray

    def sharing_by(self, match: MatchRule) -> np.ndarray:
        return self.sharing[list(MatchRule).index(match)]


def _all_key_columns(rows: pa.Table) -> list[np.ndarray]:
    return [column for match in MatchRule for column in key_columns(rows, match)]


def _counts_in_chunks(keys: Parts, shortlist: pa.Table) -> Iterator[SourceCounts]:
    wanted = list(map(np.unique_inverse, _all_key_columns(shortlist)))
    for table in map(read_table, keys.paths()):
        counts = []
        for column, (values, places) in zip(_all_key_columns(table), wanted, strict=True):
            hits = pc.index_in(column, value_set=pa.array(values)).drop_null().to_numpy()
            counts.append(np.bincount(hits, minlength=len(values))[places])
        yield SourceCounts(len(table), np.reshape(counts, (len(MatchRule), 3, len(shortlist))))


def _read_counts(path: Path) -> SourceCounts:
    with np.load(path) as arrays:
        return SourceCounts(int(arrays["rows"]), arrays["sharing"])


def _total(parts: Parts, shortlist: pa.Table) -> SourceCounts:
    """Count in the chunks' own keys, or add up what earlier tasks counted in them."""
    are_keys = parts.span == 1
    counts = _counts_in_chunks(parts, shortlist) if are_keys else map(_read_counts, parts.paths())
    return reduce(lambda a, b: SourceCounts(a.rows + b.rows, a.sharing + b.sharing), counts)


def write_counts(folder: Path, parts: Parts, shortlist: StoredPath) -> None:
    total = _total(parts, read_table(shortlist.path))
    # Nearly every count is 0 or 1, so compression leaves a small share of the bytes.
    np.savez_compressed(folder / _COUNTS, rows=total.rows, sharing=total.sharing)


SHORTLIST = Step("filter.holdout_shortlist", 1, write_shortlist)
COUNT_SHARING = Step("filter.holdout_counts", 1, write_counts)


@dataclass(frozen=True)
class ShortlistedRows:
    """The rows with the lowest hashes, and the counts of the rows that share their texts."""

    rows: pa.Table
    counts: SourceCounts
    length: int

    def unseen(self, avoided: Sequence[SeenRows], match: MatchRule) -> np.ndarray:
        """Return the places of the unseen rows, without a last sentence that may be cut short."""
        places = np.flatnonzero(~seen_by_any(avoided, self.rows, match))
        sources = anchors(self.rows)[places]
        return places[sources < sources[self.length - 1]] if len(places) >= self.length else places


@dataclass(frozen=True)
class ShortlistFiles:
    """Few enough files for one task to finish both passes."""

    rows: Parts
    counts: Parts
    length: int
    avoided: Sequence[SeenRows]

    def read(self) -> ShortlistedRows:
        rows = _lowest_rows(self.rows, self.length, self.avoided)
        return ShortlistedRows(rows, _total(self.counts, rows), self.length)


def make_shortlist(
    runner: Runner, keys: Sequence[StoredPath], length: int, avoided: Sequence[SeenRows]
) -> ShortlistFiles:
    lowest = merge_down(runner, SHORTLIST, keys, _SHORTLIST, length=length, avoided=avoided)
    if lowest.span == 1:  # One task can read every chunk's keys.
        return ShortlistFiles(lowest, lowest, length, avoided)
    rows = runner.one(SHORTLIST, parts=lowest, length=length, avoided=avoided).file(_SHORTLIST)
    counts = merge_down(runner, COUNT_SHARING, keys, _COUNTS, shortlist=rows)
    return ShortlistFiles(Parts([rows]), counts, length, avoided)
