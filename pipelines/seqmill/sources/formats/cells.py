"""Rows of cells as records, for the readers of CSV, workbooks and JSON arrays."""

from collections.abc import Iterable, Iterator, Sequence

from seqcore.text.filters.config import Reason
from seqmill.sources.columns.header import Header
from seqmill.sources.columns.sample import SAMPLE_ROWS, Row
from seqmill.sources.decoding import MAX_ROW_BYTES
from seqmill.sources.records import Record

Cells = tuple[int, int, Sequence[str]]  # The first line, the last, and the cells.


def take_opening(rows: Iterator[Cells]) -> list[Cells]:
    """Take as many rows as a sample needs, and fewer if they are large."""
    taken, size = [], 0
    for row in rows:
        taken.append(row)
        size += len(row[2]) + sum(map(len, row[2]))
        if len(taken) == SAMPLE_ROWS or size > MAX_ROW_BYTES:
            break
    return taken


def as_sample(rows: Iterable[Cells]) -> list[Row]:
    return [(line, cells) for line, _, cells in rows]


def as_records(rows: Iterable[Cells], header: Header, is_ragged: bool) -> Iterator[Record]:
    """Only where rows can be ragged does a cell too many or too few mean a broken row."""
    picked, needed = header.picked, header.needed
    for line, last, cells in rows:
        if line <= header.line:
            continue
        if is_ragged and (any(map(str.strip, cells[header.width :])) or len(cells) <= max(picked)):
            yield Record(line, last, [" ".join(cells), *[""] * (len(picked) - 1)], Reason.MALFORMED)
            continue
        cells = [*cells, *[""] * (needed - len(cells))]
        score = "" if header.score is None else cells[header.score]
        yield Record(line, last, [cells[place] for place in picked], score=score)
