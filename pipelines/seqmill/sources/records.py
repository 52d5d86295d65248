"""What the readers of structured formats yield, and how the store keeps it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.text.filters.config import Reason
from seqcore.text.words import text_array
from seqmill.config.data import LABEL, TAGS, Column
from seqmill.sources.decoding import MAX_CHUNK_BYTES, MAX_ROW_BYTES, chunk_too_large, row_too_large

_RECORDS_AT_ONCE = 4096


@dataclass(frozen=True)
class ReadOptions:
    """All that decides the rows of a file, besides its bytes."""

    format: str
    encoding: str = "utf-8"
    chunk_lines: int = 100_000
    languages: tuple[str, ...] = ()
    columns: tuple[Column, ...] | None = None
    score_column: Column | None = None
    separator: str | None = None
    sheet: str | None = None

    @property
    def is_tagged(self) -> bool:
        return self.languages[-1:] == (TAGS,)

    @property
    def is_labelled(self) -> bool:
        return self.languages[-1:] == (LABEL,)

    @property
    def text_languages(self) -> tuple[str, ...]:
        return self.languages[:-1] if self.is_tagged or self.is_labelled else self.languages


class Record(NamedTuple):
    line: int
    last_line: int
    texts: Sequence[str]
    reason: Reason = Reason.KEPT
    score: str = ""
    key: str = ""  # Files that give one side each must agree on it.


def as_text(value: Any) -> str:
    return "" if value is None else str(value)


def as_words(values: Iterable[Any]) -> str:
    """Join words or tags, so that each stays one."""
    return " ".join("_".join(as_text(each).split()) or "_" for each in values)


def record_table(
    lines: Any, last_lines: Any, reasons: Any, scores: Any, keys: Any, sides: Sequence[pa.Array]
) -> pa.Table:
    columns = {
        "line": pa.array(lines, pa.int64()),
        "last_line": pa.array(last_lines, pa.int64()),
        "reason": pa.array(reasons, pa.uint8()),
        "score": pa.array(scores, pa.large_string()),
        "key": pa.array(keys, pa.large_string()),
    }
    return pa.table(columns | {f"text_{index}": side for index, side in enumerate(sides)})


def _encodable(record: Record) -> Record:
    texts = [text.encode(errors="replace").decode() for text in record.texts]
    reason = record.reason if texts == list(record.texts) else Reason.UNDECODABLE
    return record._replace(texts=texts, reason=reason, score=ascii(record.score)[1:-1])


def _table(records: Sequence[Record]) -> pa.Table:
    lines, last_lines, texts, reasons, scores, keys = zip(*records, strict=True)
    try:
        sides = [text_array(side) for side in zip(*texts, strict=True)]
        return record_table(lines, last_lines, np.array(reasons), scores, keys, sides)
    except UnicodeEncodeError:
        return _table(list(map(_encodable, records)))


def in_tables(records: Iterable[Record]) -> Iterator[pa.Table]:
    batch, size = [], 0
    for record in records:
        batch.append(record)
        size += sum(map(len, record.texts))
        if len(batch) == _RECORDS_AT_ONCE or size > MAX_ROW_BYTES:
            yield _table(batch)
            batch, size = [], 0
    if batch:
        yield _table(batch)


def in_chunks(tables: Iterable[pa.Table], rows: int) -> Iterator[pa.Table]:
    held: list[pa.Table] = []
    count = size = 0
    for table in filter(len, tables):
        sides = (table[name] for name in table.column_names if name.startswith("text_"))
        sizes = sum(pc.binary_length(side).to_numpy() for side in sides)
        if np.max(sizes) > MAX_ROW_BYTES:
            raise row_too_large(table["line"][int(np.argmax(sizes))].as_py())
        held.append(table)
        count, size = count + len(table), size + table.nbytes
        while count >= rows:
            whole = pa.concat_tables(held)
            yield whole[:rows]
            held, count, size = [whole[rows:]], count - rows, whole[rows:].nbytes
        if size > MAX_CHUNK_BYTES:
            raise chunk_too_large(table["line"][-1].as_py(), count)
    if count:
        yield pa.concat_tables(held)


def to_piece(chunk: pa.Table) -> tuple[int, bytes]:
    """Return the first line, and the rows with lines counted from it."""
    first = pc.min(chunk["line"]).as_py()
    for index, name in enumerate(("line", "last_line")):
        chunk = chunk.set_column(index, name, pc.subtract(chunk[name], first))
    # A slice would bring along bytes of its neighbours, and with them another digest.
    chunk = chunk.drop_columns("key").take(np.arange(len(chunk))).combine_chunks()
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, chunk.schema) as writer:
        writer.write_table(chunk)
    return first, sink.getvalue().to_pybytes()


def from_piece(piece: bytes) -> pa.Table:
    return pa.ipc.open_stream(piece).read_all()
