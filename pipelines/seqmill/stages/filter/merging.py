"""The tables that the filter's merge trees read, and a step that joins them end to end."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

import pyarrow as pa

from seqcore.base.prefetch import run_prefetched
from seqmill.engine.exchange import Parts
from seqmill.engine.runner import Step
from seqmill.engine.tables import read_table, write_table

MERGED = "merged.arrow"
CHUNKS_AHEAD = 2  # How many chunks a task reads while it works on an earlier one.


class ChunkTable(Protocol):
    """A dataclass of one chunk's stored files, from which a task makes a table."""

    def read(self) -> pa.Table: ...


# What one task reads: the tables of a few chunks, or a few files that were merged from many.
Tables = Sequence[ChunkTable] | Parts


def read_tables(parts: Tables) -> Iterator[pa.Table]:
    if isinstance(parts, Parts):
        return map(read_table, parts.paths())
    return run_prefetched((part.read for part in parts), CHUNKS_AHEAD)


def concatenated(parts: Tables) -> pa.Table:
    """Join the tables end to end. A table with no rows may lack columns."""
    return pa.concat_tables(read_tables(parts), promote_options="default")


def concatenate(folder: Path, parts: Tables) -> None:
    write_table(folder / MERGED, concatenated(parts), compression="zstd")


CONCATENATE = Step("filter.concatenate", 1, concatenate)
