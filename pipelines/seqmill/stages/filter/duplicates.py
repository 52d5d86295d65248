"""Repeated rows, found by hash partition. The first in job order is not a repeat."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import (
    count_partitions,
    read_partition,
    read_table,
    rows_between,
    write_table,
)
from seqmill.store import Stored, Unkeyed, key_of

_DUPLICATES = "duplicates.arrow"
_ROWS_PER_PARTITION = 2_000_000


def find_duplicates(folder: Path, hashes: Sequence[Stored], partition: int, of: int) -> None:
    parts = [read_partition(file.path, partition, of) for file in hashes]
    chunks = np.repeat(np.arange(len(parts), dtype=np.int32), [len(part) for part in parts])
    high, low, rows = (pa.concat_tables(parts)[name].to_numpy() for name in ("high", "low", "row"))
    # One quick sort of half the bits clears most rows.
    ranked = np.sort(high)
    suspects = pc.is_in(high, value_set=pa.array(ranked[1:][np.diff(ranked) == 0]))
    order = np.flatnonzero(suspects)
    # This sort is stable, so the first of each run of equal rows is the first in job order.
    order = order[np.lexsort((low[order], high[order]))]
    repeats = np.sort(order[1:][(np.diff(high[order]) == 0) & (np.diff(low[order]) == 0)])
    write_table(folder / _DUPLICATES, pa.table({"chunk": chunks[repeats], "row": rows[repeats]}))


FIND_DUPLICATES = Step("filter.duplicates", 1, find_duplicates)


@dataclass(frozen=True)
class Repeats:
    """One chunk's repeats. They depend on it and the chunks before, so only those are in a key."""

    rows_so_far: Stored
    chunk: Unkeyed
    partitions: Unkeyed

    def rows(self) -> np.ndarray:
        tables = (read_table(file.path) for file in self.partitions.value)
        own = (rows_between(t, "chunk", self.chunk.value, self.chunk.value + 1) for t in tables)
        return np.concatenate([table["row"].to_numpy().copy() for table in own])


def find_repeats(
    runner: Runner, hashes: Sequence[Stored], partitions: int | None, rows: int
) -> list[Repeats]:
    """`hashes` has a file for each chunk, sorted for reducers."""
    of = count_partitions(partitions, rows, _ROWS_PER_PARTITION) if hashes else 0
    calls = [{"hashes": hashes, "partition": partition, "of": of} for partition in range(of)]
    files = Unkeyed([output.file(_DUPLICATES) for output in runner.map(FIND_DUPLICATES, calls)])
    found, so_far = [], None
    for index, file in enumerate(hashes):
        so_far = Stored(file.where, key_of([so_far, file]))
        found.append(Repeats(so_far, Unkeyed(index), files))
    return found
