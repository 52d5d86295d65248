"""CSV and quoted TSV, as spreadsheets save them: any usual separator, a title, empty rows."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import IO, NamedTuple

import pyarrow as pa

from seqcore.text.filters.config import Reason
from seqmill.sources.columns.direction import in_job_order
from seqmill.sources.columns.header import Header, find_header, without_header
from seqmill.sources.columns.matching import OPENING_ROWS
from seqmill.sources.columns.sample import SAMPLE_ROWS, Row
from seqmill.sources.decoding import MAX_ROW_BYTES, FormatError, row_too_large, text_lines
from seqmill.sources.formats.cells import Cells, as_records, as_sample, take_opening
from seqmill.sources.records import ReadOptions, in_tables

_SEPARATORS = ",;\t|"
_OPENING_LINES = 2 * SAMPLE_ROWS


class _Dialect(NamedTuple):
    separator: str
    skips_spaces: bool  # So that a quote after `, ` opens a cell.


def _rows(lines: Iterable[str], dialect: _Dialect) -> Iterator[Cells]:
    last = size = 0

    def bounded() -> Iterator[str]:
        nonlocal size
        for line in lines:
            if (size := size + len(line) + 1) > MAX_ROW_BYTES:
                raise row_too_large(last + 1)
            yield line + "\n"

    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    reader = csv.reader(
        bounded(), delimiter=dialect.separator, skipinitialspace=dialect.skips_spaces, strict=True
    )
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield last + 1, reader.line_num, cells
            last, size = reader.line_num, 0
    except csv.Error as error:
        raise FormatError(
            last + 1,
            f"a quoted cell is not closed properly ({error}). Double each quote inside quotes"
            + ("." if dialect.separator == "\t" else ", or set the source's `separator`."),
        ) from None


def _parsed(lines: Sequence[str], dialect: _Dialect) -> tuple[list[Cells], bool]:
    """Return the rows up to the first fault, and whether there is none."""
    rows: list[Cells] = []
    with suppress(FormatError):  # The sample may end inside a cell.
        rows.extend(_rows(lines, dialect))
        return rows, True
    return rows, False


def _sample(lines: Sequence[str], separator: str) -> tuple[_Dialect, list[Row]]:
    """A quote after a space opens a cell, unless that breaks a row such as `a, "Go," I said`."""
    rows, is_sound = _parsed(lines, dialect := _Dialect(separator, separator != " "))
    if not is_sound:
        others, _ = _parsed(lines, other := _Dialect(separator, False))
        if sum(last - first + 1 for first, last, _ in others) > sum(b - a + 1 for a, b, _ in rows):
            dialect, rows = other, others
    return dialect, as_sample(take_opening(iter(rows)))


def _layout(lines: Sequence[str], reading: ReadOptions) -> tuple[_Dialect, Header]:
    """Return the dialect that shows a header, or else the one that splits rows most evenly."""
    samples = dict(_sample(lines, each) for each in reading.separator or _SEPARATORS)
    evenness = {}
    for dialect, rows in samples.items():
        widths = Counter(len(cells) for _, cells in rows[:OPENING_ROWS] if len(cells) > 1)
        evenness[dialect] = max(widths.values(), default=0)
    ranked = sorted(samples, key=lambda each: -evenness[each])
    for dialect in ranked:
        if header := find_header(samples[dialect], reading):
            return dialect, header
    best, *others = ranked
    if not evenness[best] and len(reading.languages) > 1 and samples[best]:
        raise FormatError(1, "no row has two columns. Set the source's `separator` or `format`.")
    header = without_header(samples[best], reading, expects_header=True)
    if others and 0 < evenness[best] == evenness[others[0]]:
        both = f"{best.separator!r} and {others[0].separator!r}"
        raise FormatError(1, f"both {both} make columns. Set the source's `separator`.")
    return best, header


def _tables(rows: Iterable[Cells], header: Header, separator: str) -> Iterator[pa.Table]:
    records = as_records(rows, header, is_ragged=True)
    first = list(islice(records, SAMPLE_ROWS))
    broken = [each.line for each in first if each.reason == Reason.MALFORMED]
    if len(broken) > max(len(first) / 2, 2):
        raise FormatError(
            broken[0],
            f"most rows do not have {header.width} cells split by {separator!r}. Use one "
            "separator throughout, and quote the cells that hold it.",
        )
    return in_job_order(in_tables(chain(first, records)), header.fields)


def read_csv(stream: IO[bytes], reading: ReadOptions) -> Iterator[pa.Table]:
    lines = text_lines(stream, reading.encoding)
    opening, size = [], 0
    for line in lines:
        opening.append(line)
        if (size := size + len(line)) > MAX_ROW_BYTES or len(opening) == _OPENING_LINES:
            break
    dialect, header = _layout(opening, reading)
    return _tables(_rows(chain(opening, lines), dialect), header, dialect.separator)


def read_quoted_tsv(stream: IO[bytes], reading: ReadOptions) -> Iterator[pa.Table]:
    rows = _rows(text_lines(stream, reading.encoding), _Dialect("\t", False))
    sample = as_sample(opening := take_opening(rows))
    header = find_header(sample, reading) or without_header(sample, reading, expects_header=False)
    # A last column of comments is empty in most rows, and may be so in the first.
    usual = Counter(len(cells) for _, cells in sample).most_common(1)
    header = replace(header, width=max(header.width, *(width for width, _ in usual), 0))
    return _tables(chain(opening, rows), header, "\t")
