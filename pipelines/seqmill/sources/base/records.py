"""Records as Arrow tables, and those tables as the raw chunks that the store keeps."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from seqcore.text.columns import text_array
from seqcore.text.filters.reasons import Reason
from seqmill.engine.tables import as_side_columns, side_columns
from seqmill.sources.base.cutting import Batch, Cutter
from seqmill.sources.base.interface import (
    MAX_ROW_BYTES,
    CorpusRecord,
    FormatError,
    check_row_size,
    without_surrogates,
)

_RECORDS_AT_ONCE = 4096
_COLUMN_TYPES = {
    "line": pa.int64(),
    "last_line": pa.int64(),
    "reason": pa.uint8(),
    "score": pa.large_string(),
    "key": pa.large_string(),
}


def record_table(sides: Sequence[pa.Array], **columns: ArrayLike) -> pa.Table:
    """Build a table of records from their texts and the columns in `_COLUMN_TYPES`."""
    typed = {name: pa.array(columns[name], type_) for name, type_ in _COLUMN_TYPES.items()}
    return pa.table(typed | as_side_columns("text", sides))


def with_sides(table: pa.Table, sides: Sequence[pa.Array]) -> pa.Table:
    rest = {name: table[name] for name in table.column_names if not name.startswith("text_")}
    return pa.table(rest | as_side_columns("text", sides))


def _places_with_text(sides: Sequence[pa.Array]) -> list[int]:
    return [at for at, side in enumerate(sides) if pc.max(pc.binary_length(side)).as_py()] or [0]


def without_empty_sides(chunk: pa.Table) -> tuple[pa.Table, list[int]]:
    """Return the chunk with just the sides that have text, and their places among all."""
    places = _places_with_text(sides := side_columns(chunk, "text"))
    return with_sides(chunk, [sides[place] for place in places]), places


def _marked_if_undecodable(record: CorpusRecord) -> CorpusRecord:
    *texts, score = map(without_surrogates, (*record.texts, record.score))
    reason = record.reason if texts == list(record.texts) else Reason.UNDECODABLE
    return record._replace(texts=texts, reason=reason, score=score)


def _table(records: Sequence[CorpusRecord]) -> pa.Table:
    lines, last_lines, texts, reasons, scores, keys = zip(*records, strict=True)
    try:
        sides = [text_array(side) for side in zip(*texts, strict=True)]
        return record_table(
            sides,
            line=lines,
            last_line=last_lines,
            reason=np.array(reasons),
            score=scores,
            key=keys,
        )
    except UnicodeEncodeError:
        return _table(list(map(_marked_if_undecodable, records)))


def records_to_tables(records: Iterable[CorpusRecord]) -> Iterator[pa.Table]:
    """The records before a fault are yielded too, so that a file's start can be read by itself."""
    batch, size = [], 0
    try:
        for record in records:
            batch.append(record)
            size += sum(map(len, record.texts))
            if len(batch) == _RECORDS_AT_ONCE or size > MAX_ROW_BYTES:
                yield _table(batch)
                batch, size = [], 0
    except FormatError:
        if batch:
            yield _table(batch)
        raise
    if batch:
        yield _table(batch)


def _batch(table: pa.Table) -> Batch:
    sides = side_columns(table, "text")
    if len(sides) > 2:  # A language that the file lacks must move no cut.
        sides = [sides[place] for place in _places_with_text(sides)]
    lines = table["line"].to_numpy()
    sizes = np.sum([pc.binary_length(side).to_numpy() for side in sides], axis=0)
    check_row_size(sizes.max(), int(lines[sizes.argmax()]))
    sizes += sum(pc.binary_length(table[name]).to_numpy() for name in ("score", "key"))

    def texts() -> pa.Array:
        *columns, tab = (each.cast(pa.large_binary()) for each in (*sides, pa.scalar("\t")))
        return pc.binary_join_element_wise(*columns, tab)

    return Batch(lines, sizes, texts)


def regroup_into_chunks(tables: Iterable[pa.Table], cutter: Cutter) -> Iterator[pa.Table]:
    pending: list[pa.Table] = []

    def take(is_last: bool) -> Iterator[pa.Table]:
        for cut in cutter.cuts(is_last):
            whole = pa.concat_tables(pending)
            pending[:] = [whole[cut.rows :]]
            yield whole[: cut.rows]

    for table in filter(len, tables):
        pending.append(table)
        cutter.add(_batch(table))
        yield from take(is_last=False)
    yield from take(is_last=True)


def last_line_of(table: pa.Table) -> int:
    return int(table["last_line"][-1].as_py())


def with_lines_moved(table: pa.Table, shift: int) -> pa.Table:
    for index, name in enumerate(("line", "last_line")):
        table = table.set_column(index, name, pc.add(table[name], shift))
    return table


def serialize_records(chunk: pa.Table) -> tuple[int, bytes]:
    """Return a chunk's first line, and the raw chunk, whose line numbers count from that line."""
    first = pc.min(chunk["line"]).as_py()
    chunk = with_lines_moved(chunk, -first)
    # `take` copies the rows. An Arrow slice would keep neighbouring bytes, and change the digest.
    chunk = chunk.drop_columns("key").take(np.arange(len(chunk))).combine_chunks()
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, chunk.schema) as writer:
        writer.write_table(chunk)
    return first, sink.getvalue().to_pybytes()


def deserialize_records(raw_chunk: bytes) -> pa.Table:
    return pa.ipc.open_stream(raw_chunk).read_all()
