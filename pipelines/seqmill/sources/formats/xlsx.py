"""XLSX: one sheet of a workbook, with the saved values of its formulas."""

import logging
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

import openpyxl
import pyarrow as pa
from openpyxl.cell.cell import ERROR_CODES
from openpyxl.utils.escape import unescape

from seqmill.sources.base.interface import MAX_ROW_BYTES, FormatError, ReadOptions, as_text
from seqmill.sources.columns.many_languages import narrowed
from seqmill.sources.columns.table_layout import TableLayout, find_header, infer_layout
from seqmill.sources.formats.table_rows import CellRow, as_records, as_tables, peek_sample

log = logging.getLogger(__name__)

MAX_WORKBOOK_BYTES = 1 << 30
MAX_WORKBOOK_EXPANSION = 100
MAX_ROWS, MAX_COLUMNS = 1 << 20, 1 << 14  # Excel's own limits.
# openpyxl spells out every empty row and cell, so a tiny file could keep it busy for hours.
_FREE_CELLS, _CELLS_PER_BYTE, _CELLS_PER_ROW = 32 << 20, 4, 8


class _SheetReader:
    """Reads the rows of a workbook's sheets, within one limit on cells for all of them."""

    def __init__(self, unpacked_bytes: int) -> None:
        self._cells_left = _FREE_CELLS + _CELLS_PER_BYTE * unpacked_bytes

    def rows(self, sheet: Any, columns: int | None = None) -> Iterator[CellRow]:
        sheet.reset_dimensions()  # Some programs record too small a range.
        for line, values in enumerate(sheet.iter_rows(max_col=columns, values_only=True), start=1):
            self._cells_left -= len(values) + _CELLS_PER_ROW
            if line > MAX_ROWS or len(values) > MAX_COLUMNS:
                raise FormatError(
                    line,
                    f'the sheet "{sheet.title}" has a cell past Excel\'s {MAX_ROWS:,} rows or '
                    f"{MAX_COLUMNS:,} columns. Save it again, or as CSV.",
                )
            if self._cells_left < 0:
                raise FormatError(
                    line,
                    f'the sheet "{sheet.title}" is almost all empty cells. Delete its empty rows '
                    "and columns, or save it as CSV.",
                )
            if values.count(None) < len(values):
                cells = ["" if v in ERROR_CODES else unescape(as_text(v)) for v in values]
                if any(map(str.strip, cells)):
                    yield line, line, cells


def _unpacked_bytes(stream: IO[bytes]) -> int:
    """Return the unpacked size. It is limited, since all strings are in memory at once."""
    parts = zipfile.ZipFile(stream).infolist()
    packed, size = sum(each.compress_size for each in parts), sum(each.file_size for each in parts)
    if size > min(MAX_WORKBOOK_BYTES, max(MAX_ROW_BYTES, MAX_WORKBOOK_EXPANSION * packed)):
        raise FormatError(1, f"the workbook unpacks to {size >> 20} MiB. Save it as CSV.")
    return size


def _choose_sheet(
    workbook: Any, sheets: _SheetReader, options: ReadOptions
) -> tuple[Any, TableLayout]:
    wanted = (options.sheet or "").casefold()
    named = [each for each in workbook.worksheets if wanted in ("", each.title.casefold())]
    samples = {sheet: rows for sheet in named if (rows := peek_sample(sheets.rows(sheet))[0])}
    own = {sheet: narrowed(rows, options) for sheet, rows in samples.items()}
    headers = {sheet: find_header(rows, own[sheet]) for sheet, rows in samples.items()}
    candidates = [sheet for sheet in samples if headers[sheet]] or list(samples)
    if len(candidates) != 1:
        names = ", ".join(f'"{each.title}"' for each in candidates or workbook.worksheets)
        fix = f"set the source's `sheet` to the one that has the text: {names}."
        raise FormatError(1, fix + " To read several, list the file once for each." * bool(samples))
    [sheet] = candidates
    if len(samples) > 1:
        log.warning('Only the sheet "%s" names the languages, so it alone is read.', sheet.title)
    return sheet, headers[sheet] or infer_layout(samples[sheet], own[sheet], expects_header=True)


@contextmanager
def _open_workbook(stream: IO[bytes]) -> Iterator[tuple[Any, _SheetReader]]:
    sheets = _SheetReader(_unpacked_bytes(stream))
    warnings.filterwarnings("ignore", module="openpyxl")  # It warns of styles, which are unused.
    try:
        yield (
            openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False),
            sheets,
        )
    except (KeyError, IndexError, TypeError, ValueError, SyntaxError) as error:
        raise FormatError(1, f"the workbook is damaged ({error}). Save it again.") from error


def read(stream: IO[bytes], options: ReadOptions) -> Iterator[pa.Table]:
    with _open_workbook(stream) as (workbook, sheets):
        sheet, layout = _choose_sheet(workbook, sheets, options)
        rows = sheets.rows(sheet, layout.needed)
        yield from as_tables(as_records(rows, layout, is_ragged=False), layout)


def cells(stream: IO[bytes], options: ReadOptions) -> Iterator[Sequence[str]]:
    """Yield the rows of the sheet whose first rows have most text."""

    def characters(sheet: Any) -> int:
        return sum(len(cell) for _, row in peek_sample(sheets.rows(sheet))[0] for cell in row)

    with _open_workbook(stream) as (workbook, sheets):
        yield from (row for _, _, row in sheets.rows(max(workbook.worksheets, key=characters)))
