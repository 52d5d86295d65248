"""Rows of cells as records, for the readers of CSV, XLSX and JSON arrays."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import TypeVar

import pyarrow as pa

from seqmill.engine.tables import side_columns
from seqmill.sources.base.interface import MAX_ROW_BYTES, CorpusRecord, without_surrogates
from seqmill.sources.base.records import records_to_tables, with_sides
from seqmill.sources.columns.language_fields import in_job_order
from seqmill.sources.columns.sample import SAMPLE_ROWS, SampleRow
from seqmill.sources.columns.table_layout import TableLayout

CellRow = tuple[int, int, Sequence[str]]  # A row's first line, last line and cells.
_T = TypeVar("_T")


def take_opening(
    items: Iterator[_T], size_of: Callable[[_T], int], count: int = SAMPLE_ROWS
) -> list[_T]:
    """Take the first `count` items for a sample, or fewer if they are large."""
    taken, size = [], 0
    for item in items:
        taken.append(item)
        size += size_of(item)
        if len(taken) == count or size > MAX_ROW_BYTES:
            break
    return taken


def peek_sample(rows: Iterator[CellRow]) -> tuple[list[SampleRow], Iterator[CellRow]]:
    """Return a sample of the first rows, and an iterator that still has all rows."""
    opening = take_opening(rows, lambda row: len(row[2]) + sum(map(len, row[2])))
    sample: list[SampleRow] = [(n, [*map(without_surrogates, cells)]) for n, _, cells in opening]
    return sample, chain(opening, rows)


def _with_every_language(table: pa.Table, has_language: Sequence[bool]) -> pa.Table:
    """Give the table an empty side for each of the job's languages that it lacks."""
    own = iter(side_columns(table, "text"))
    blank = pa.repeat(pa.scalar("", pa.large_string()), len(table))
    return with_sides(table, [next(own) if has else blank for has in has_language])


def with_job_sides(tables: Iterable[pa.Table], layout: TableLayout | None) -> Iterator[pa.Table]:
    """Turn the columns that the layout picks into a side for each of the job's languages."""
    tables = in_job_order(tables, layout.fields if layout else None)
    if not layout or all(layout.has_language):
        return tables
    return (_with_every_language(each, layout.has_language) for each in tables)


def as_tables(records: Iterable[CorpusRecord], layout: TableLayout | None) -> Iterator[pa.Table]:
    return with_job_sides(records_to_tables(records), layout)


def as_records(
    rows: Iterable[CellRow], layout: TableLayout, is_ragged: bool
) -> Iterator[CorpusRecord]:
    """Yield the rows below the header. If `is_ragged`, a row of the wrong width is malformed."""
    picked, needed = layout.picked, layout.needed
    for line, last, cells in rows:
        if line <= layout.line:
            continue
        if is_ragged and (any(map(str.strip, cells[layout.width :])) or len(cells) <= max(picked)):
            yield CorpusRecord.malformed(line, last, " ".join(cells), len(picked))
            continue
        cells = [*cells, *[""] * (needed - len(cells))]
        score = "" if layout.score is None else cells[layout.score]
        yield CorpusRecord(line, last, [cells[col] for col in picked], score=score)


def under_names(records: Iterator[Mapping[str, str]]) -> Iterator[Sequence[str]]:
    """Yield the names that the first records have, and then each record's cells."""
    opening = take_opening(records, lambda record: sum(map(len, record.values())))
    yield (names := list(dict.fromkeys(name for record in opening for name in record)))
    for record in chain(opening, records):
        yield [record.get(name, "") for name in names]
