"""Reads and writes the store's Arrow files.

Every file is an Arrow stream. One that is not compressed, such as a shard, is read by mapping it
into memory, and `datasets.Dataset.from_file` opens it as it is.
"""

import mmap
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa

from seqcore.text.columns import Words

T = TypeVar("T")


def write_table(path: Path, table: pa.Table, compression: str | None = None) -> None:
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with (
        pa.OSFile(str(path), "wb") as file,
        pa.ipc.new_stream(file, table.schema, options=options) as writer,
    ):
        writer.write_table(table.combine_chunks())


def read_table(path: Path) -> pa.Table:
    with pa.memory_map(str(path)) as file:
        return pa.ipc.open_stream(file).read_all()


def memory_map(path: Path) -> mmap.mmap:
    """Map a file with Python's `mmap`, which unlike Arrow's can drop the pages that were read."""
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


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


def as_side_columns(prefix: str, sides: Iterable[pa.Array]) -> dict[str, pa.Array]:
    """Name the sides as `side_columns` finds them."""
    return {f"{prefix}_{index}": side for index, side in enumerate(sides)}


def read_words(table: pa.Table) -> list[Words]:
    return [Words.from_arrow(column) for column in side_columns(table, "words")]
