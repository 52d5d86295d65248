"""Which training rows share a side with a row of a valid or test set, and the reverse."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.text.words import Words
from seqmill.runner import Step
from seqmill.store import Facts, Stored
from seqmill.tables import read_table, side_columns, write_table

SETS = "sets.arrow"
HITS = "hits.arrow"
_SIDES = ("source", "target")


def side_hashes(hashes: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """Return 64 bits for each side. Text in one language is its own source and target."""
    return dict(zip(_SIDES, (hashes[0][0], hashes[-1][0]), strict=True))


def hash_sets(folder: Path, parts: Sequence[tuple[Stored, bool]], texts: int) -> None:
    """Each part comes with whether it was held out. The first `texts` sides are not tags."""
    tables = []
    for index, (file, is_held_out) in enumerate(parts):
        sides = list(map(Words.split, side_columns(read_table(file.path), "text")[:texts]))
        about = {"part": index, "is_held_out": is_held_out}
        columns = {name: np.full(len(sides[0]), value) for name, value in about.items()}
        tables.append(pa.table(columns | side_hashes([side.hashes() for side in sides])))
    write_table(folder / SETS, pa.concat_tables(tables))


def shares_a_side(rows: pa.Table, others: pa.Table) -> np.ndarray:
    found = (pc.is_in(rows[side], value_set=others[side].combine_chunks()) for side in _SIDES)
    shared: np.ndarray = pc.or_(*found).to_numpy()
    return shared


def write_hits(folder: Path, sets: pa.Table, offered: pa.Table, kept: pa.Table) -> None:
    """Record the sets' rows that a chunk has too, and whether it still has them once filtered."""
    rows = np.flatnonzero(shares_a_side(sets, offered))
    is_kept = shares_a_side(sets.take(rows), kept)
    write_table(folder / HITS, pa.table({"row": rows, "is_kept": is_kept}))


def count_overlap(folder: Path, sets: Stored, hits: Sequence[Stored]) -> Facts:
    parts = read_table(sets.path)["part"].to_numpy()
    found = np.zeros((2, len(parts)), bool)
    for table in (read_table(file.path) for file in hits):
        found[0, table["row"].to_numpy()] = True
        found[1, table["row"].filter(table["is_kept"]).to_numpy()] = True
    counts = (np.bincount(parts[rows], minlength=parts.max(initial=0) + 1) for rows in found)
    return dict(zip(("overlap", "overlap_kept"), (each.tolist() for each in counts), strict=True))


def by_set(facts: Facts, owners: Sequence[Sequence[str]]) -> dict[str, dict[str, int]]:
    """`owners` names the sets that each part belongs to."""
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for measure, counts in facts.items():
        for names, count in zip(owners, counts, strict=False):
            for name in names:
                totals[name][measure] += count
    return {name: dict(each) for name, each in totals.items()}


HASH_SETS = Step("filter.sets", 1, hash_sets)
COUNT_OVERLAP = Step("filter.overlap", 1, count_overlap)
