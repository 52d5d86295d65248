"""Counts the valid and test rows that share a side with a training row."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from seqcore.text.columns import Words
from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import read_table, side_columns, write_table
from seqmill.stages.clean import EvalSet
from seqmill.stages.filter.seen_rows import SeenRows, seen_by_any
from seqmill.stages.filter.text_hashes import MatchRule, exact_keys
from seqmill.store import StoredFolder, StoredPath, UnitMetadata

_SETS, _HITS = "sets.arrow", "hits.arrow"


def hash_set_rows(part: StoredPath, texts: int) -> pa.Table:
    """Hash the first `texts` sides of a set's rows. Any further sides are labels."""
    sides = map(Words.split, side_columns(read_table(part.path), "text")[:texts])
    return pa.table(exact_keys([side.hashes() for side in sides]))


def write_set_hashes(folder: Path, parts: Sequence[tuple[StoredPath, bool]], texts: int) -> None:
    """Hash the rows of all sets into one table. A part is its file, and whether it was held out."""
    tables = []
    for index, (file, is_held_out) in enumerate(parts):
        keys, about = hash_set_rows(file, texts), {"part": index, "is_held_out": is_held_out}
        columns = {name: np.full(len(keys), value) for name, value in about.items()}
        tables.append(pa.table(columns | {name: keys[name] for name in keys.column_names}))
    write_table(folder / _SETS, pa.concat_tables(tables))


def write_hits(folder: Path, sets: pa.Table, offered: pa.Table, kept: pa.Table) -> None:
    """Record which of the sets' rows match a chunk's `offered` rows, and which its `kept` ones.

    `offered` has the rows that passed the per-row rules, except duplicates and held-out rows.
    """
    rows = np.flatnonzero(MatchRule.EXACT.between(sets, offered))
    is_kept = MatchRule.EXACT.between(sets.take(rows), kept)
    write_table(folder / _HITS, pa.table({"row": rows, "is_kept": is_kept}))


def count_seen(rows: pa.Table, ancestors: Sequence[SeenRows]) -> int:
    """Estimate how many rows the ancestors trained on, allowing for false Bloom filter hits."""
    recorded = [each for each in ancestors if each.bits]
    claimed = int(seen_by_any(recorded, rows, MatchRule.EXACT).sum())
    chance = 1 - math.prod((1 - each.bloom.error_rate) ** 2 for each in recorded)
    expected = chance * len(rows)
    is_clear = claimed > expected + 4 * math.sqrt(expected)
    return round((claimed - expected) / (1 - chance)) if is_clear else 0


def count_overlap(
    folder: Path, sets: StoredPath, hits: Sequence[StoredPath], ancestors: Sequence[SeenRows]
) -> UnitMetadata:
    """Count the overlap of each part. A row that an ancestor trained on counts as a kept one."""
    rows = read_table(sets.path)
    parts = rows["part"].to_numpy()
    is_offered, is_kept = np.zeros((2, len(rows)), bool)
    for table in (read_table(file.path) for file in hits):
        is_offered[table["row"].to_numpy()] = True
        is_kept[table["row"].filter(table["is_kept"]).to_numpy()] = True
    part_masks = [parts == part for part in range(parts.max(initial=0) + 1)]
    return {
        name: [
            int(np.sum(is_hit & in_part)) + count_seen(rows.filter(~is_hit & in_part), ancestors)
            for in_part in part_masks
        ]
        for name, is_hit in (("overlap", is_offered), ("overlap_kept", is_kept))
    }


HASH_SETS = Step("filter.sets", 1, write_set_hashes)
COUNT_OVERLAP = Step("filter.overlap", 1, count_overlap)


def hash_sets(
    runner: Runner, given: Sequence[EvalSet], held_out: Sequence[EvalSet], texts: int
) -> StoredPath | None:
    parts = [(part.rows, each in held_out) for each in (*given, *held_out) for part in each.parts]
    return runner.one(HASH_SETS, parts=parts, texts=texts).file(_SETS) if parts else None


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
    hits = [mask.file(_HITS) for mask in masks]
    counted = runner.one(COUNT_OVERLAP, sets=set_hashes, hits=hits, ancestors=ancestors)
    set_of_part = [each for each in sets for _ in each.parts]
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for measure, counts in counted.metadata.items():
        for each, rows in zip(set_of_part, counts, strict=False):
            for name in sorted({each.name, "valid"} if each.split == "valid" else {each.name}):
                totals[name][measure] += rows
    return {name: dict(total) for name, total in totals.items()}
