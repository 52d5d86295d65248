"""Counts the valid and test rows that share a side with a training row."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, starmap
from pathlib import Path

import numpy as np
import pyarrow as pa

from seqcore.text.columns import Words
from seqmill.engine.exchange import Parts, merge_chunks, merge_down
from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import read_table, side_columns, write_table
from seqmill.stages.clean.results import EvalSet
from seqmill.stages.filter.merging import CONCATENATE, MERGED
from seqmill.stages.filter.seen_rows import SeenRows, seen_by_any
from seqmill.stages.filter.text_hashes import MatchRule, exact_keys
from seqmill.store import StoredFolder, StoredPath, UnitMetadata

_HITS = "hits.arrow"


def hash_set_rows(part: StoredPath, texts: int) -> pa.Table:
    """Hash the first `texts` sides of a set's rows. Any further sides are labels."""
    sides = map(Words.split, side_columns(read_table(part.path), "text")[:texts])
    return pa.table(exact_keys([side.hashes() for side in sides]))


@dataclass(frozen=True)
class _SetHashes:
    """The hashes of one part of a set."""

    rows: StoredPath
    part: int  # Its index among the parts of all sets.
    is_held_out: bool
    texts: int

    def read(self) -> pa.Table:
        keys = hash_set_rows(self.rows, self.texts)
        about = {"part": self.part, "is_held_out": self.is_held_out}
        columns = {name: np.full(len(keys), value) for name, value in about.items()}
        return pa.table(columns | {name: keys[name] for name in keys.column_names})


def write_hits(folder: Path, sets: pa.Table, offered: pa.Table, kept: pa.Table) -> None:
    """Record which of the sets' rows match a chunk's `offered` rows, and which its `kept` ones.

    `offered` has the rows that passed the per-row rules, except duplicates and held-out rows.
    """
    rows = np.flatnonzero(MatchRule.EXACT.between(sets, offered))
    is_kept = MatchRule.EXACT.between(sets.take(rows), kept)
    write_table(folder / _HITS, pa.table({"row": rows, "is_kept": is_kept}))


def _all_hits(parts: Parts) -> tuple[np.ndarray, np.ndarray]:
    """Return the sets' rows that match an offered row, and those that match a kept one."""
    offered = kept = np.empty(0, np.int64)
    for table in map(read_table, parts.paths()):
        offered = np.union1d(offered, table["row"].to_numpy())
        kept = np.union1d(kept, table["row"].filter(table["is_kept"]).to_numpy())
    return offered, kept


def merge_hits(folder: Path, parts: Parts) -> None:
    offered, kept = _all_hits(parts)
    write_table(folder / _HITS, pa.table({"row": offered, "is_kept": np.isin(offered, kept)}))


def count_seen(rows: pa.Table, ancestors: Sequence[SeenRows]) -> int:
    """Estimate how many rows the ancestors trained on, allowing for false Bloom filter hits."""
    recorded = [each for each in ancestors if each.bits]
    claimed = int(seen_by_any(recorded, rows, MatchRule.EXACT).sum())
    chance = 1 - math.prod((1 - each.bloom.error_rate) ** 2 for each in recorded)
    expected = chance * len(rows)
    is_clear = claimed > expected + 4 * math.sqrt(expected)
    return round((claimed - expected) / (1 - chance)) if is_clear else 0


def count_overlap(
    folder: Path, sets: StoredPath, hits: Parts, ancestors: Sequence[SeenRows]
) -> UnitMetadata:
    """Count the overlap of each part. A row that an ancestor trained on counts as a kept one."""
    rows = read_table(sets.path)
    parts = rows["part"].to_numpy()
    starts = np.searchsorted(parts, np.arange(parts.max(initial=0) + 2)).tolist()
    counts = {}
    for name, matched in zip(("overlap", "overlap_kept"), _all_hits(hits), strict=True):
        is_hit = np.isin(np.arange(len(rows)), matched)
        counts[name] = [
            int(is_hit[part].sum()) + count_seen(rows[part].filter(~is_hit[part]), ancestors)
            for part in starmap(slice, pairwise(starts))
        ]
    return counts


MERGE_HITS = Step("filter.hits", 1, merge_hits)
COUNT_OVERLAP = Step("filter.overlap", 1, count_overlap)


def hash_sets(
    runner: Runner, given: Sequence[EvalSet], held_out: Sequence[EvalSet], texts: int
) -> StoredPath | None:
    groups = (given, False), (held_out, True)
    parts = [(part.rows, is_held) for sets, is_held in groups for x in sets for part in x.parts]
    if not parts:
        return None
    hashes = [
        _SetHashes(rows, index, is_held, texts) for index, (rows, is_held) in enumerate(parts)
    ]
    merged = merge_chunks(runner, CONCATENATE, hashes, MERGED)
    return runner.one(CONCATENATE, parts=merged).file(MERGED)


def count(
    runner: Runner,
    sets: Sequence[EvalSet],
    set_hashes: StoredPath | None,
    masks: Sequence[StoredFolder],
    ancestors: Sequence[SeenRows],
) -> dict[str, dict[str, int]]:
    """Return the overlap of each set by name. "valid" stands for all validation sets together."""
    if not set_hashes:
        return {}
    hits = merge_down(runner, MERGE_HITS, [mask.file(_HITS) for mask in masks], _HITS)
    counted = runner.one(COUNT_OVERLAP, sets=set_hashes, hits=hits, ancestors=ancestors)
    set_of_part = [each for each in sets for _ in each.parts]
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for measure, counts in counted.metadata.items():
        for each, rows in zip(set_of_part, counts, strict=False):
            for name in sorted({each.name, "valid"} if each.split == "valid" else {each.name}):
                totals[name][measure] += rows
    return {name: dict(total) for name, total in totals.items()}
