"""Parquet and Arrow files, with flat columns or a `translation` struct. Lines are row numbers."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from seqcore.text.columns import text_array
from seqcore.text.filters.reasons import Reason
from seqmill.sources.base.interface import (
    MAX_CHUNK_BYTES,
    MAX_ROW_BYTES,
    FormatError,
    ReadOptions,
    as_words,
    check_row_size,
)
from seqmill.sources.base.records import record_table
from seqmill.sources.columns.sample import SAMPLE_ROWS
from seqmill.sources.columns.table_layout import TableLayout, layout_of_records
from seqmill.sources.formats.table_rows import under_names, with_job_sides

_ROWS_AT_ONCE = 8192
_ARROW_FILE_MARK = b"ARROW1"
_SAMPLED_CHARACTERS = 2000
_MAX_SAMPLED_BYTES_PER_ROW = 64 << 10
_NOT_SAMPLED = "(too long, or not one value)"  # It counts as text, so it can be a side.

SampleRecords = list[dict[str, str]]


@dataclass(frozen=True)
class _Selection:
    """The columns to read, by their dotted names."""

    layout: TableLayout
    texts: list[str]  # The sides, and then the language fields.
    score: str | None
    class_names: Mapping[str, Sequence[str]]
    is_tagged: bool

    @property
    def paths(self) -> list[str]:
        return list(dict.fromkeys([*self.texts, *filter(None, [self.score])]))


def _class_names(features: Any, path: str = "") -> dict[str, list[str]]:
    """Find each ClassLabel, alone or in a list, among the features that `datasets` records."""
    if isinstance(features, list) and features:
        return _class_names(features[0], path)
    if not isinstance(features, dict):
        return {}
    if features.get("_type") == "ClassLabel":
        names = features.get("names")
        return {path: list(map(str, names))} if isinstance(names, list) else {}
    if "_type" in features:
        return _class_names(features.get("feature"), path)
    inner = (_class_names(each, f"{path}.{name}".lstrip(".")) for name, each in features.items())
    return {name: names for each in inner for name, names in each.items()}


def _recorded_class_names(schema: pa.Schema) -> dict[str, list[str]]:
    if not (recorded := (schema.metadata or {}).get(b"huggingface")):
        return {}
    try:
        return _class_names(json.loads(recorded).get("info", {}).get("features"))
    except (ValueError, AttributeError, RecursionError):
        raise FormatError(1, "the features that it records are damaged. Write it anew.") from None


def _validated(column: pa.ChunkedArray) -> pa.Array:
    column.validate(full=True)
    return column.combine_chunks()


def _is_list(values: pa.Array) -> bool:
    return bool(pa.types.is_list(values.type) or pa.types.is_large_list(values.type))


def _sampled_cells(column: pa.ChunkedArray) -> list[str]:
    values = _validated(column)
    is_coded = pa.types.is_dictionary(values.type)
    entries = values.dictionary if is_coded else values
    try:
        texts = pc.utf8_slice_codeunits(entries.cast(pa.large_string()), 0, _SAMPLED_CHARACTERS)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return [_NOT_SAMPLED] * len(values)
    cells: list[str] = (texts.take(values.indices) if is_coded else texts).fill_null("").to_pylist()
    return cells


def _sample_records(batch: pa.RecordBatch) -> SampleRecords:
    batch.validate()
    table = pa.table(batch[:SAMPLE_ROWS]).flatten()
    rows = zip(*map(_sampled_cells, table.columns), strict=True)
    return [dict(zip(table.column_names, cells, strict=True)) for cells in rows]


def _select_columns(schema: pa.Schema, sample: SampleRecords, options: ReadOptions) -> _Selection:
    paths = schema.empty_table().flatten().column_names
    names = [path.removeprefix("translation.") for path in paths]
    records = [
        (line, {name: row.get(path, _NOT_SAMPLED) for name, path in zip(names, paths, strict=True)})
        for line, row in enumerate(sample[:SAMPLE_ROWS], start=1)
    ]
    layout = layout_of_records(records, names, options)
    score = None if layout.score is None else paths[layout.score]
    texts = [paths[col] for col in layout.picked]
    selection = _Selection(layout, texts, score, _recorded_class_names(schema), options.is_tagged)
    if any(paths.count(name) > 1 for name in selection.paths):
        raise FormatError(1, f"two columns have one name among {names}. Rename one.")
    return selection


def _with_class_names(
    column: pa.ChunkedArray, names: Sequence[str], first: int
) -> tuple[pa.ChunkedArray, np.ndarray]:
    """Replace class numbers with their names. Also return a mask of the rows with no label."""
    values = _validated(column)
    is_list = _is_list(values)
    flat = values.flatten() if is_list else values
    if not pa.types.is_integer(flat.type):
        return column, np.zeros(len(values), bool)
    lengths = pc.list_value_length(values).fill_null(0) if is_list else np.ones(len(values), int)
    rows = np.repeat(np.arange(len(values)), lengths)
    numbers = flat.cast(pa.int64()).fill_null(-1).to_numpy()
    if (unnamed := np.flatnonzero(numbers >= len(names))).size:
        raise FormatError(
            first + rows[unnamed[0]],
            f"the label {numbers[unnamed[0]]} is past the {len(names)} names of its ClassLabel. "
            "Mend the label, or the column's names.",
        )
    named = text_array(names).take(pa.array(numbers, mask=numbers < 0))
    if is_list:
        named = pa.LargeListArray.from_arrays(np.append(0, np.cumsum(lengths)), named)
    return pa.chunked_array([named]), np.isin(np.arange(len(values)), rows[numbers < 0])


def _as_text(column: pa.ChunkedArray, name: str, first: int, is_tagged: bool) -> pa.Array:
    values = _validated(column)
    if is_tagged and _is_list(values):
        return text_array([as_words(row or ()) for row in values.to_pylist()])
    if pa.types.is_dictionary(values.type):
        # Check the sizes first: a long entry that many rows repeat grows when it is decoded.
        entries = values.dictionary.cast(pa.large_string())
        sizes = pc.binary_length(entries).take(values.indices).fill_null(0).to_numpy()
        check_row_size(sizes.max(), first + int(sizes.argmax()))
        if sizes.sum() > MAX_CHUNK_BYTES:
            raise FormatError(first, f"{len(sizes)} rows take {sizes.sum() >> 20} MiB. Split them.")
        values = entries.take(values.indices)
    if pa.types.is_nested(values.type):
        raise FormatError(1, f'the column "{name}" is not text. Name another in `columns`.')
    text = values.cast(pa.large_string()).fill_null("")
    text.validate(full=True)
    return text


def _record_table(table: pa.Table, selection: _Selection, first: int) -> pa.Table:
    texts, reasons = [], np.zeros(len(table), np.uint8)
    for name in selection.texts:
        column = table[name]
        if name in selection.class_names:
            column, is_unlabelled = _with_class_names(column, selection.class_names[name], first)
            reasons[is_unlabelled] = Reason.EMPTY
        texts.append(_as_text(column, name, first, selection.is_tagged))
    scores = blank = pa.repeat(pa.scalar("", pa.large_string()), len(table))
    if selection.score:
        scores = _as_text(table[selection.score], selection.score, first, is_tagged=False)
    lines = first + np.arange(len(table))
    return record_table(texts, line=lines, last_line=lines, reason=reasons, score=scores, key=blank)


def _tables(batches: Iterable[pa.RecordBatch], selection: _Selection) -> Iterator[pa.Table]:
    first_line = 1
    for batch in batches:
        batch.validate()  # Arrow trusts a file's lengths and offsets, and crashes on bad ones.
        for start in range(0, len(batch), _ROWS_AT_ONCE):
            table = pa.table(batch[start : start + _ROWS_AT_ONCE]).flatten()
            yield _record_table(table, selection, first_line)
            first_line += len(table)


def _open_parquet(stream: IO[bytes], metadata: pq.FileMetaData, coded: list[str]) -> pq.ParquetFile:
    """Open the file for streaming, with the `coded` columns left dictionary-encoded."""
    return pq.ParquetFile(
        stream, metadata=metadata, read_dictionary=coded, buffer_size=1 << 20, pre_buffer=False
    )


def _parquet_batches(
    stream: IO[bytes], metadata: pq.FileMetaData, paths: list[str]
) -> Iterator[pa.RecordBatch]:
    first = 1
    for index in range(metadata.num_row_groups):
        group = metadata.row_group(index)
        columns = map(group.column, range(group.num_columns))
        sizes = {each.path_in_schema: each.total_uncompressed_size for each in columns}
        size = sum(sizes[path] for path in sizes if path.partition(".list.")[0] in paths)
        check_row_size(size / max(group.num_rows, 1), first)
        if size / max(group.num_rows / _ROWS_AT_ONCE, 1) > MAX_CHUNK_BYTES:
            raise FormatError(first, f"{group.num_rows} rows take {size >> 20} MiB. Split them.")
        # Dictionaries let `_as_text` check sizes before decoding, but grow with the row group.
        coded = [name for name in sizes if name in paths and sizes[name] < 2 * MAX_ROW_BYTES]
        file = _open_parquet(stream, metadata, coded)
        yield from file.iter_batches(_ROWS_AT_ONCE, [index], paths, use_threads=False)
        first += group.num_rows


def _parquet_sample(stream: IO[bytes], metadata: pq.FileMetaData) -> SampleRecords:
    """Sample the first rows, without lists and without columns of large values such as images."""
    sample: SampleRecords = []
    for index in range(min(metadata.num_row_groups, SAMPLE_ROWS)):
        group = metadata.row_group(index)
        sizes = {
            column.path_in_schema: column.total_uncompressed_size
            for col, column in enumerate(map(group.column, range(group.num_columns)))
            if not metadata.schema.column(col).max_repetition_level
        }
        paths = [p for p in sizes if sizes[p] <= group.num_rows * _MAX_SAMPLED_BYTES_PER_ROW]
        file = _open_parquet(stream, metadata, paths)
        if paths and (batch := next(file.iter_batches(SAMPLE_ROWS, [index], paths, False), None)):
            sample += _sample_records(batch)
        if len(sample) >= SAMPLE_ROWS:
            break
    return sample


def read_parquet(stream: IO[bytes], options: ReadOptions) -> Iterator[pa.Table]:
    file = pq.ParquetFile(stream)
    selection = _select_columns(file.schema_arrow, _parquet_sample(stream, file.metadata), options)
    batches = _parquet_batches(stream, file.metadata, selection.paths)
    return with_job_sides(_tables(batches, selection), selection.layout)


@contextmanager
def _open_arrow(stream: IO[bytes]) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
    is_file = stream.read(len(_ARROW_FILE_MARK)) == _ARROW_FILE_MARK
    stream.seek(0)
    try:
        reader = pa.ipc.open_file(stream) if is_file else pa.ipc.open_stream(stream)
        batches = map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader
        yield reader.schema, iter(batches)
    except MemoryError:
        raise FormatError(1, "a batch claims more bytes than memory has. Write it anew.") from None


def read_arrow(stream: IO[bytes], options: ReadOptions) -> Iterator[pa.Table]:
    with _open_arrow(stream) as (schema, batches):
        opening, sample = [], []
        for batch in batches:
            opening.append(batch)
            sample += _sample_records(batch)
            if max(len(sample), len(opening)) >= SAMPLE_ROWS or batch.nbytes > MAX_ROW_BYTES:
                break
        selection = _select_columns(schema, sample, options)
        yield from with_job_sides(_tables(chain(opening, batches), selection), selection.layout)


def _as_cells(records: Iterable[Mapping[str, str]]) -> Iterator[Sequence[str]]:
    return under_names({k.removeprefix("translation."): v for k, v in x.items()} for x in records)


def parquet_cells(stream: IO[bytes], options: ReadOptions) -> Iterator[Sequence[str]]:
    """Yield only the first rows, since `count_parquet` gives the number of all."""
    return _as_cells(_parquet_sample(stream, pq.ParquetFile(stream).metadata))


def count_parquet(stream: IO[bytes]) -> int:
    return 1 + int(pq.ParquetFile(stream).metadata.num_rows)  # The names are a row of cells too.


def arrow_cells(stream: IO[bytes], options: ReadOptions) -> Iterator[Sequence[str]]:
    with _open_arrow(stream) as (_, batches):
        parts = (each[at:] for each in batches for at in range(0, len(each), SAMPLE_ROWS))
        yield from _as_cells(record for part in parts for record in _sample_records(part))
