"""What the columns of a tab-separated file are, judged from its scan."""

from itertools import islice

from seqmill.sources.columns.header import find_header, without_header
from seqmill.sources.columns.matching import OPENING_ROWS
from seqmill.sources.columns.sample import SAMPLE_ROWS, Row
from seqmill.sources.decoding import FormatError
from seqmill.sources.records import ReadOptions
from seqmill.sources.rows import Columns
from seqmill.sources.scan import Scan

# With this share of rows of one width, a wider row has a stray tab.
_EVEN_SHARE = 0.95


def _looks_like(opening: str) -> str:
    if "\0" in opening:
        return 'UTF-16 or binary; for UTF-16, set the source\'s encoding = "utf-16-le"'
    for start, kind, name in (("<", "XML", "xml"), ("{", "JSON", "jsonl"), ("msgid", "PO", "po")):
        if opening.startswith(start):
            return f'{kind}; set the source\'s format = "{name}"'
    lines = opening.split("\n")[:OPENING_ROWS]
    for separator in ("|||", ";", ",", "|"):
        if sum(separator in line for line in lines) > len(lines) / 2:
            fix = 'set the source\'s format = "csv"' if len(separator) == 1 else "use tabs instead"
            return f'columns separated by "{separator}"; {fix}'
    return 'text in one language; give one file per language, as path = ["a.en", "a.de"]'


def opening_rows(found: Scan) -> list[Row]:
    lines = enumerate(found.opening.split("\n"), start=1)
    return list(islice(((n, line.split("\t")) for n, line in lines if line.strip()), SAMPLE_ROWS))


def _require_columns(found: Scan, needed: int, header_line: int) -> None:
    widths = {int(width): count for width, count in found.lines_by_columns.items()}
    total = sum(widths.values())
    too_few = sum(count for width, count in widths.items() if width < needed)
    if too_few > total / 2 + header_line:
        usual, opening = max(widths, key=widths.__getitem__), found.opening.strip()
        cause = f"It looks like {_looks_like(opening)}."
        raise FormatError(
            1,
            f"{too_few} of {total} lines have fewer than {needed} tab-separated columns. "
            f"{cause if usual == 1 else f'Most have {usual}; correct `columns`.'} "
            f"It starts with {opening[:60]!r}.",
        )


def find_columns(found: Scan, reading: ReadOptions) -> Columns:
    rows = opening_rows(found)
    header = find_header(rows, reading)
    if not header:
        _require_columns(found, len(reading.languages), 0)
        header = without_header(rows, reading, expects_header=False)
    _require_columns(found, header.needed, header.line)
    widths = {int(width): count for width, count in found.lines_by_columns.items()}
    total, fields = sum(widths.values()), header.fields
    is_exact = widths.get(header.needed, 0) > total / 2
    has_more = header.width > header.needed if header.line else not is_exact
    even = [width for width, count in widths.items() if count >= _EVEN_SHARE * total]
    width = even[0] if has_more and even and not reading.columns else 0
    allows_more = bool(reading.columns) or (has_more and not width)
    return Columns(header.sides, allows_more, header.score, header.line, fields, width)
