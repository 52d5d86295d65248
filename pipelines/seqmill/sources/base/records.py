"""Records as Arrow tables, and those tables as the raw chunks that the store keeps."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from seqcore.text.columns import text_array
from seqcore.text.filters.reasons import Reason
from seqmill.sources.base.interface import (
    MAX_ROW_BYTES,
    CorpusRecord,
    check_chunk_size,
    check_row_size,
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
    return pa.table(typed | {f"text_{index}": side for index, side in enumerate(sides)})


def _without_surrogates(record: CorpusRecord) -> CorpusRecord:
    """Replace the surrogates that stand for undecodable bytes, and mark the record."""
    texts = [text.encode(errors="replace").decode() for text in record.texts]
    reason = record.reason if texts == list(record.texts) else Reason.UNDECODABLE
    return record._replace(texts=texts, reason=reason, score=ascii(record.score)[1:-1])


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
        return _table(list(map(_without_surrogates, records)))


def records_to_tables(records: Iterable[CorpusRecord]) -> Iterator[pa.Table]:
    batch, size = [], 0
    for record in records:
        batch.append(record)
        size += sum(map(len, record.texts))
        if len(batch) == _RECORDS_AT_ONCE or size > MAX_ROW_BYTES:
            yield _table(batch)
            batch, size = [], 0
    if batch:
        yield _table(batch)


def regroup_into_chunks(tables: Iterable[pa.Table], rows: int) -> Iterator[pa.Table]:
    pending: list[pa.Table] = []
    count = size = 0
    for table in filter(len, tables):
        sides = (table[name] for name in table.column_names if name.startswith("text_"))
        sizes = sum(pc.binary_length(side).to_numpy() for side in sides)
        check_row_size(np.max(sizes), table["line"][int(np.argmax(sizes))].as_py())
        pending.append(table)
        count, size = count + len(table), size + table.nbytes
        while count >= rows:
            whole = pa.concat_tables(pending)
            yield whole[:rows]
            pending, count, size = [whole[rows:]], count - rows, whole[rows:].nbytes
        check_chunk_size(size, count, table["line"][-1].as_py())
    if count:
        yield pa.concat_tables(pending)


def serialize_records(chunk: pa.Table) -> tuple[int, bytes]:
    """Return a chunk's first line, and the raw chunk, whose line numbers count from that line."""
    first = pc.min(chunk["line"]).as_py()
    for index, name in enumerate(("line", "last_line")):
        chunk = chunk.set_column(index, name, pc.subtract(chunk[name], first))
    # `take` copies the rows. An Arrow slice would keep neighbouring bytes, and change the digest.
    chunk = chunk.drop_columns("key").take(np.arange(len(chunk))).combine_chunks()
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, chunk.schema) as writer:
        writer.write_table(chunk)
    return first, sink.getvalue().to_pybytes()


def deserialize_records(raw_chunk: bytes) -> pa.Table:
    return pa.ipc.open_stream(raw_chunk).read_all()
