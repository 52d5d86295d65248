"""Which training rows share a side with a row of a valid or test set, and the reverse."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from seqcore.text.words import Words
from seqmill.engine.runner import Step
from seqmill.engine.tables import read_table, side_columns, write_table
from seqmill.stages.filter.seen_rows import SeenRows, seen_by_any
from seqmill.stages.filter.text_hashes import MatchRule
from seqmill.store import Stored, UnitMetadata

SETS = "sets.arrow"
HITS = "hits.arrow"


def side_hashes(hashes: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """Return 64 bits for each side. Text in one language is its own source and target."""
    return dict(zip(MatchRule.EXACT.value, (hashes[0][0], hashes[-1][0]), strict=True))


def set_keys(part: Stored, texts: int) -> pa.Table:
    """Hash the first `texts` sides of a set's rows. Any after those are labels."""
    sides = map(Words.split, side_columns(read_table(part.path), "text")[:texts])
    return pa.table(side_hashes([side.hashes() for side in sides]))


def hash_sets(folder: Path, parts: Sequence[tuple[Stored, bool]], texts: int) -> None:
    """Each part comes with whether it was held out."""
    tables = []
    for index, (file, is_held_out) in enumerate(parts):
        keys, about = set_keys(file, texts), {"part": index, "is_held_out": is_held_out}
        columns = {name: np.full(len(keys), value) for name, value in about.items()}
        tables.append(pa.table(columns | {name: keys[name] for name in keys.column_names}))
    write_table(folder / SETS, pa.concat_tables(tables))


def write_hits(folder: Path, sets: pa.Table, offered: pa.Table, kept: pa.Table) -> None:
    """Record the sets' rows that a chunk has too, and whether it still has them once filtered."""
    rows = np.flatnonzero(MatchRule.EXACT.between(sets, offered))
    is_kept = MatchRule.EXACT.between(sets.take(rows), kept)
    write_table(folder / HITS, pa.table({"row": rows, "is_kept": is_kept}))


def count_seen(rows: pa.Table, ancestors: Sequence[SeenRows]) -> int:
    """Count the rows that trained them, less as many as Bloom filters would claim by chance."""
    recorded = [each for each in ancestors if each.bits]
    claimed = int(seen_by_any(recorded, rows, MatchRule.EXACT).sum())
    chance = 1 - math.prod((1 - each.bloom.error_rate) ** 2 for each in recorded)
    expected = chance * len(rows)
    is_clear = claimed > expected + 4 * math.sqrt(expected)
    return round((claimed - expected) / (1 - chance)) if is_clear else 0


def count_overlap(
    folder: Path, sets: Stored, hits: Sequence[Stored], ancestors: Sequence[SeenRows]
) -> UnitMetadata:
    """A row that trained one of the `ancestors` counts as one that this job has kept."""
    parts = (rows := read_table(sets.path))["part"].to_numpy()
    found = np.zeros((2, len(parts)), bool)
    for table in (read_table(file.path) for file in hits):
        found[0, table["row"].to_numpy()] = True
        found[1, table["row"].filter(table["is_kept"]).to_numpy()] = True
    in_part = [parts == part for part in range(parts.max(initial=0) + 1)]
    return {
        name: [
            int(np.sum(is_own & each)) + count_seen(rows.filter(~is_own & each), ancestors)
            for each in in_part
        ]
        for name, is_own in zip(("overlap", "overlap_kept"), found, strict=True)
    }


def by_set(metadata: UnitMetadata, owners: Sequence[Sequence[str]]) -> dict[str, dict[str, int]]:
    """`owners` names the sets that each part belongs to."""
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for measure, counts in metadata.items():
        for names, count in zip(owners, counts, strict=False):
            for name in names:
                totals[name][measure] += count
    return {name: dict(each) for name, each in totals.items()}


HASH_SETS = Step("filter.sets", 1, hash_sets)
COUNT_OVERLAP = Step("filter.overlap", 1, count_overlap)
