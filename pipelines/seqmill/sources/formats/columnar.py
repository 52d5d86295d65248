"""Parquet and Arrow: flat columns, or a `translation` struct. A row's number is its line."""

from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from seqcore.text.words import text_array
from seqmill.sources.columns import find_score, find_sides, mismatch
from seqmill.sources.records import Reading, as_words, record_table
from seqmill.sources.text import MAX_CHUNK_BYTES, MAX_ROW_BYTES, FormatError, row_too_large

_ROWS_AT_ONCE = 8192
_ARROW_FILE_MARK = b"ARROW1"


def _wanted(schema: pa.Schema, reading: Reading) -> list[str]:
    """Return the dotted name of each side's column, and of the score's if there is one."""
    paths = schema.empty_table().flatten().column_names
    names = [path.removeprefix("translation.") for path in paths]
    scores = [find_score(names, reading, 1)] if reading.score_column else []
    places = [*find_sides(names, reading, 1), *scores]
    if None in places:
        raise mismatch(1, names, reading)
    wanted = [paths[place] for place in places if place is not None]
    if any(paths.count(name) > 1 for name in wanted):
        raise FormatError(1, f"two columns have one name among {names}. Rename one.")
    return wanted


def _as_text(column: pa.ChunkedArray, name: str, first: int, is_tagged: bool) -> pa.Array:
    column.validate(full=True)
    values = column.combine_chunks()
    if is_tagged and (pa.types.is_list(values.type) or pa.types.is_large_list(values.type)):
        return text_array([as_words(row or ()) for row in values.to_pylist()])
    if pa.types.is_dictionary(values.type):
        # One long entry that many rows repeat is small until it is spelled out.
        entries = values.dictionary.cast(pa.large_string())
        sizes = pc.binary_length(entries).take(values.indices).fill_null(0).to_numpy()
        if sizes.max(initial=0) > MAX_ROW_BYTES:
            raise row_too_large(first + int(sizes.argmax()))
        if sizes.sum() > MAX_CHUNK_BYTES:
            raise FormatError(first, f"{len(sizes)} rows take {sizes.sum() >> 20} MiB. Split them.")
        values = entries.take(values.indices)
    if pa.types.is_nested(values.type):
        raise FormatError(1, f'the column "{name}" is not text. Name another in `columns`.')
    text = values.cast(pa.large_string()).fill_null("")
    text.validate(full=True)
    return text


def _tables(
    batches: Iterable[pa.RecordBatch], wanted: list[str], reading: Reading
) -> Iterator[pa.Table]:
    first, sides = 1, len(reading.languages)
    for batch in batches:
        batch.validate()  # Arrow trusts a file's lengths and offsets, and crashes on wrong ones.
        for start in range(0, len(batch), _ROWS_AT_ONCE):
            table = pa.table(batch[start : start + _ROWS_AT_ONCE]).flatten()
            texts = [_as_text(table[name], name, first, reading.is_tagged) for name in wanted]
            blank = pa.repeat(pa.scalar("", pa.large_string()), len(table))
            lines, reasons = first + np.arange(len(table)), np.zeros(len(table), np.uint8)
            yield record_table(lines, lines, reasons, [*texts, blank][sides], blank, texts[:sides])
            first += len(table)


def _batches(
    stream: IO[bytes], metadata: pq.FileMetaData, wanted: list[str]
) -> Iterator[pa.RecordBatch]:
    first = 1
    for index in range(metadata.num_row_groups):
        group = metadata.row_group(index)
        columns = (
            c
            for c in map(group.column, range(group.num_columns))
            if c.path_in_schema.partition(".list.")[0] in wanted
        )
        sizes = {each.path_in_schema: each.total_uncompressed_size for each in columns}
        size = sum(sizes.values())
        if size / max(group.num_rows, 1) > MAX_ROW_BYTES:
            raise row_too_large(first)
        if size / max(group.num_rows / _ROWS_AT_ONCE, 1) > MAX_CHUNK_BYTES:
            raise FormatError(first, f"{group.num_rows} rows take {size >> 20} MiB. Split them.")
        # A dictionary shows long repeats before they are spelled out, but grows with its group.
        coded = [name for name in sizes if name in wanted and sizes[name] < 2 * MAX_ROW_BYTES]
        file = pq.ParquetFile(
            stream, metadata=metadata, read_dictionary=coded, buffer_size=1 << 20, pre_buffer=False
        )
        yield from file.iter_batches(_ROWS_AT_ONCE, [index], wanted, use_threads=False)
        first += group.num_rows


def read_parquet(stream: IO[bytes], reading: Reading) -> Iterator[pa.Table]:
    file = pq.ParquetFile(stream)
    wanted = _wanted(file.schema_arrow, reading)
    return _tables(_batches(stream, file.metadata, wanted), wanted, reading)


def read_arrow(stream: IO[bytes], reading: Reading) -> Iterator[pa.Table]:
    is_file = stream.read(len(_ARROW_FILE_MARK)) == _ARROW_FILE_MARK
    stream.seek(0)
    try:
        reader = pa.ipc.open_file(stream) if is_file else pa.ipc.open_stream(stream)
        batches = map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader
        yield from _tables(batches, _wanted(reader.schema, reading), reading)
    except MemoryError:
        raise FormatError(1, "a batch claims more bytes than memory has. Write it anew.") from None
