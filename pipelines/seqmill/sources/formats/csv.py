"""CSV and quoted TSV as spreadsheets save them: any usual separator, a title, empty rows."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import IO, NamedTuple

import pyarrow as pa

from seqcore.text.filters.reasons import Reason
from seqmill.sources.base.interface import MAX_ROW_BYTES, FormatError, ReadOptions, check_row_size
from seqmill.sources.base.lines import text_lines
from seqmill.sources.columns.by_name import OPENING_ROWS
from seqmill.sources.columns.many_languages import narrowed
from seqmill.sources.columns.sample import SAMPLE_LINES, SAMPLE_ROWS, SampleRow
from seqmill.sources.columns.table_layout import TableLayout, find_header, find_layout, infer_layout
from seqmill.sources.formats.table_rows import (
    CellRow,
    as_records,
    as_tables,
    peek_sample,
    take_opening,
)

_SEPARATORS = ",;\t|"


class _Dialect(NamedTuple):
    separator: str
    skips_spaces: bool  # If set, a quote after `, ` opens a cell.


def _rows(lines: Iterable[str], dialect: _Dialect) -> Iterator[CellRow]:
    last = size = 0

    def bounded() -> Iterator[str]:
        nonlocal size
        for line in lines:
            size += len(line) + 1
            check_row_size(size, last + 1)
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


def _parse_sample(lines: Sequence[str], dialect: _Dialect) -> tuple[list[CellRow], bool]:
    """Return the rows before the first fault, and whether all lines could be parsed."""
    rows: list[CellRow] = []
    with suppress(FormatError):  # The sample may end inside a cell.
        rows.extend(_rows(lines, dialect))
        return rows, True
    return rows, False


def _try_separator(lines: Sequence[str], separator: str) -> tuple[_Dialect, list[SampleRow]]:
    """Parse a sample, skipping spaces before quotes unless that breaks `a, "Go," I said`."""
    dialect, literal = _Dialect(separator, separator != " "), _Dialect(separator, False)
    rows, is_sound = _parse_sample(lines, dialect)
    if not is_sound:
        others, _ = _parse_sample(lines, literal)
        if sum(last - first + 1 for first, last, _ in others) > sum(b - a + 1 for a, b, _ in rows):
            dialect, rows = literal, others
    return dialect, peek_sample(iter(rows))[0]


def _evenness(rows: Sequence[SampleRow]) -> int:
    widths = Counter(len(cells) for _, cells in rows[:OPENING_ROWS] if len(cells) > 1)
    return max(widths.values(), default=0)


def _detect_dialect(lines: Sequence[str], options: ReadOptions) -> tuple[_Dialect, TableLayout]:
    """Return the dialect that shows a header, or else the one that splits rows most evenly."""
    samples = dict(_try_separator(lines, each) for each in options.separator or _SEPARATORS)
    evenness = {dialect: _evenness(rows) for dialect, rows in samples.items()}
    ranked = sorted(samples, key=lambda each: -evenness[each])
    own_options = {}
    for dialect in ranked:
        own_options[dialect] = narrowed(samples[dialect], options)
        if layout := find_header(samples[dialect], own_options[dialect]):
            return dialect, layout
    best, *others = ranked
    if not evenness[best] and len(options.languages) > 1 and samples[best]:
        raise FormatError(1, "no row has two columns. Set the source's `separator` or `format`.")
    layout = infer_layout(samples[best], own_options[best], expects_header=True)
    if others and 0 < evenness[best] == evenness[others[0]]:
        both = f"{best.separator!r} and {others[0].separator!r}"
        raise FormatError(1, f"both {both} make columns. Set the source's `separator`.")
    return best, layout


def _tables(rows: Iterable[CellRow], layout: TableLayout, separator: str) -> Iterator[pa.Table]:
    records = as_records(rows, layout, is_ragged=True)
    first = list(islice(records, SAMPLE_ROWS))
    broken = [each.line for each in first if each.reason == Reason.MALFORMED]
    if len(broken) > max(len(first) / 2, 2):
        raise FormatError(
            broken[0],
            f"most rows do not have {layout.width} cells split by {separator!r}. Use one "
            "separator throughout, and quote the cells that hold it.",
        )
    return as_tables(chain(first, records), layout)


def read(stream: IO[bytes], options: ReadOptions) -> Iterator[pa.Table]:
    lines = text_lines(stream, options.encoding)
    opening = take_opening(lines, len, SAMPLE_LINES)
    dialect, layout = _detect_dialect(opening, options)
    return _tables(_rows(chain(opening, lines), dialect), layout, dialect.separator)


def read_quoted_tsv(stream: IO[bytes], options: ReadOptions) -> Iterator[pa.Table]:
    sample, rows = peek_sample(_rows(text_lines(stream, options.encoding), _Dialect("\t", False)))
    layout = find_layout(sample, options, expects_header=False)
    # A last column of comments may be empty in the first row, so allow the most common width.
    usual = Counter(len(cells) for _, cells in sample).most_common(1)
    layout = replace(layout, width=max(layout.width, *(width for width, _ in usual), 0))
    return _tables(rows, layout, "\t")


def cells(stream: IO[bytes], options: ReadOptions) -> Iterator[Sequence[str]]:
    lines = text_lines(stream, options.encoding)
    opening = take_opening(lines, len, SAMPLE_LINES)
    tried = (_try_separator(opening, each) for each in _SEPARATORS)
    dialect, _ = max(tried, key=lambda each: _evenness(each[1]))
    return (row for _, _, row in _rows(chain(opening, lines), dialect))
