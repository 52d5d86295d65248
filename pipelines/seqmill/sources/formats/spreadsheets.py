"""CSV and XLSX, as spreadsheets save them: any usual separator, a title, empty rows."""

import csv
import logging
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import IO, Any

import pyarrow as pa

from seqcore.text.filters import Reason
from seqmill.sources.columns import OPENING_ROWS, Header, find_header, without_header
from seqmill.sources.records import Reading, Record, as_text, in_tables
from seqmill.sources.text import MAX_ROW_BYTES, FormatError, row_too_large, text_lines

log = logging.getLogger(__name__)

_SEPARATORS = ",;\t|"
_OPENING_LINES = 200
MAX_WORKBOOK_BYTES = 1 << 30
MAX_WORKBOOK_EXPANSION = 100

Row = tuple[int, int, Sequence[str]]  # The first line, the last, and the cells.


def _opening(rows: Iterable[Row]) -> list[tuple[int, Sequence[str]]]:
    return [(line, cells) for line, _, cells in islice(rows, OPENING_ROWS)]


def _records(rows: Iterable[Row], header: Header, is_ragged: bool) -> Iterator[Record]:
    """Only where rows can be ragged does a cell too many or too few mean a broken row."""
    needed = max(*header.sides, header.score or 0) + 1
    for line, last, cells in rows:
        if line <= header.line:
            continue
        has_more = any(map(str.strip, cells[header.width :]))
        if is_ragged and (has_more or len(cells) <= max(header.sides)):
            texts = [" ".join(cells), *[""] * (len(header.sides) - 1)]
            yield Record(line, last, texts, Reason.MALFORMED)
            continue
        cells = [*cells, *[""] * (needed - len(cells))]
        score = "" if header.score is None else cells[header.score]
        yield Record(line, last, [cells[side] for side in header.sides], score=score)


def _csv_rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    last = size = 0

    def bounded() -> Iterator[str]:
        nonlocal size
        for line in lines:
            if (size := size + len(line) + 1) > MAX_ROW_BYTES:
                raise row_too_large(last + 1)
            yield line + "\n"

    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    reader = csv.reader(bounded(), delimiter=separator, strict=True)
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield last + 1, reader.line_num, cells
            last, size = reader.line_num, 0
    except csv.Error as error:
        raise FormatError(
            last + 1,
            f"a quoted cell is not closed properly ({error}). Double each quote inside quotes, or "
            "set the source's `separator`.",
        ) from None


def _layout(lines: Sequence[str], reading: Reading) -> tuple[str, Header]:
    """Return the separator that shows a header, or else the one that splits rows most evenly."""
    samples, evenness = {}, {}
    for separator in reading.separator or _SEPARATORS:
        rows: list[Row] = []
        with suppress(FormatError):  # The sample may end inside a cell.
            rows.extend(islice(_csv_rows(lines, separator), OPENING_ROWS))
        samples[separator] = opening = _opening(rows)
        widths = Counter(len(cells) for _, cells in opening if len(cells) > 1)
        evenness[separator] = max(widths.values(), default=0)
    ranked = sorted(samples, key=lambda each: -evenness[each])
    for separator in ranked:
        if header := find_header(samples[separator], reading):
            return separator, header
    best, *others = ranked
    if not evenness[best] and len(reading.languages) > 1 and samples[best]:
        raise FormatError(1, "no row has two columns. Set the source's `separator` or `format`.")
    header = without_header(samples[best], reading, expects_header=True)
    if others and 0 < evenness[best] == evenness[others[0]]:
        raise FormatError(
            1, f"both {best!r} and {others[0]!r} make columns. Set the source's `separator`."
        )
    return best, header


def read_csv(stream: IO[bytes], reading: Reading) -> Iterator[pa.Table]:
    lines = text_lines(stream, reading.encoding)
    opening, size = [], 0
    for line in lines:
        opening.append(line)
        if (size := size + len(line)) > MAX_ROW_BYTES or len(opening) == _OPENING_LINES:
            break
    separator, header = _layout(opening, reading)
    records = _records(_csv_rows(chain(opening, lines), separator), header, is_ragged=True)
    first = list(islice(records, _OPENING_LINES))
    broken = [each.line for each in first if each.reason == Reason.MALFORMED]
    if len(broken) > max(len(first) / 2, 2):
        raise FormatError(
            broken[0],
            f"most rows do not have {header.width} cells split by {separator!r}. Use one "
            "separator throughout, and quote the cells that hold it.",
        )
    return in_tables(chain(first, records))


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    from openpyxl.cell.cell import ERROR_CODES
    from openpyxl.utils.escape import unescape

    sheet.reset_dimensions()  # Some programs record too small a range.
    for line, values in enumerate(sheet.iter_rows(values_only=True), start=1):
        cells = ["" if value in ERROR_CODES else unescape(as_text(value)) for value in values]
        if any(map(str.strip, cells)):
            yield line, line, cells


def _check_size(stream: IO[bytes]) -> None:
    """A workbook's strings are all in memory at once."""
    parts = zipfile.ZipFile(stream).infolist()
    packed, size = sum(each.compress_size for each in parts), sum(each.file_size for each in parts)
    if size > min(MAX_WORKBOOK_BYTES, max(MAX_ROW_BYTES, MAX_WORKBOOK_EXPANSION * packed)):
        raise FormatError(1, f"the workbook unpacks to {size >> 20} MiB. Save it as CSV.")


def _choose_sheet(workbook: Any, reading: Reading) -> tuple[Any, Header]:
    wanted = (reading.sheet or "").casefold()
    sheets = [each for each in workbook.worksheets if wanted in ("", each.title.casefold())]
    openings = {each: rows for each in sheets if (rows := _opening(_sheet_rows(each)))}
    headers = {each: found for each in openings if (found := find_header(openings[each], reading))}
    candidates = list(headers or openings)
    if len(candidates) != 1:
        names = ", ".join(f'"{each.title}"' for each in candidates or workbook.worksheets)
        raise FormatError(1, f"set the source's `sheet` to the one that has the text: {names}.")
    [sheet] = candidates
    if len(openings) > 1:
        log.warning('Only the sheet "%s" names the languages, so it alone is read.', sheet.title)
    return sheet, headers.get(sheet) or without_header(openings[sheet], reading, True)


def read_xlsx(stream: IO[bytes], reading: Reading) -> Iterator[pa.Table]:
    import openpyxl

    _check_size(stream)
    warnings.filterwarnings("ignore", module="openpyxl")  # About styles, which are not read.
    try:
        workbook = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
        sheet, header = _choose_sheet(workbook, reading)
        yield from in_tables(_records(_sheet_rows(sheet), header, is_ragged=False))
    except (KeyError, IndexError, TypeError, ValueError, SyntaxError) as error:
        raise FormatError(1, f"the workbook is damaged ({error}). Save it again.") from error
