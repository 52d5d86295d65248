"""Reads and writes the store's Arrow files, including those that map tasks pass to reducers.

Every file is an uncompressed Arrow stream, which can be memory-mapped and which
`datasets.Dataset.from_file` opens as it is.
"""

import math
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from seqcore.text.columns import Words

T = TypeVar("T")

_BUCKETS = 2**16


def write_table(path: Path, table: pa.Table) -> None:
    with pa.OSFile(str(path), "wb") as file, pa.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table.combine_chunks())


def read_table(path: Path) -> pa.Table:
    with pa.memory_map(str(path)) as file:
        return pa.ipc.open_stream(file).read_all()


def write_fields(path: Path, arrays: Any) -> None:
    """Write a dataclass of NumPy arrays of one length."""
    write_table(path, pa.table(vars(arrays)))


def read_fields(path: Path, kind: type[T]) -> T:
    table = read_table(path)
    return kind(**{name: table[name].to_numpy() for name in table.column_names})


def array(table: pa.Table, name: str) -> pa.Array:
    column = table[name]
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def side_columns(table: pa.Table, prefix: str) -> list[pa.Array]:
    """Return the columns `prefix_0`, `prefix_1` and so on."""
    return [array(table, name) for name in table.column_names if name.startswith(f"{prefix}_")]


def read_words(table: pa.Table) -> list[Words]:
    return [Words.from_arrow(column) for column in side_columns(table, "words")]


def write_for_reducers(path: Path, table: pa.Table, hashes: np.ndarray) -> None:
    """Sort a map task's rows by hash bucket, so that one file serves any number of reducers."""
    buckets = (hashes >> np.uint64(48)).astype(np.uint16)
    order = np.argsort(buckets, kind="stable")
    write_table(path, table.take(order).append_column("bucket", pa.array(buckets[order])))


def rows_between(table: pa.Table, sorted_column: str, start: int, end: int) -> pa.Table:
    first, last = np.searchsorted(table[sorted_column].to_numpy(), [start, end])
    return table[first:last].drop_columns(sorted_column)


def read_partition(path: Path, partition: int, partitions: int) -> pa.Table:
    """Return one reducer's rows of a file that `write_for_reducers` wrote."""
    start, end = (_BUCKETS * edge // partitions for edge in (partition, partition + 1))
    rows = rows_between(read_table(path), "bucket", start, end)
    # Copy the rows, as a memory-mapped file takes disk space even after the cache has deleted it.
    return rows.take(np.arange(len(rows)))


def count_partitions(chosen: int | None, rows: int, rows_per_partition: int) -> int:
    """Return the number of reducers. It is in their keys, so it must not depend on the cluster."""
    return chosen or max(2, math.ceil(rows / rows_per_partition))
