"""Inferring the columns of a tab-separated file from its scan."""

from collections import Counter
from itertools import islice

from seqmill.sources.base.interface import FormatError, ReadOptions
from seqmill.sources.columns.by_name import OPENING_ROWS
from seqmill.sources.columns.sample import SAMPLE_ROWS, SampleRow
from seqmill.sources.columns.table_layout import find_header, infer_layout
from seqmill.sources.rows import TsvLayout
from seqmill.sources.scanning.scan import Scan

# If this share of the rows has one width, any wider row has a stray tab.
_EVEN_SHARE = 0.95


def _guess_format(opening: str) -> str:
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


def opening_rows(scan: Scan) -> list[SampleRow]:
    lines = enumerate(scan.opening.split("\n"), start=1)
    return list(islice(((n, line.split("\t")) for n, line in lines if line.strip()), SAMPLE_ROWS))


def _require_columns(widths: Counter[int], opening: str, needed: int, header_line: int) -> None:
    too_few = sum(count for width, count in widths.items() if width < needed)
    if too_few > widths.total() / 2 + header_line:
        usual = max(widths, key=widths.__getitem__)
        cause = f"It looks like {_guess_format(opening)}."
        raise FormatError(
            1,
            f"{too_few} of {widths.total()} lines have fewer than {needed} tab-separated columns. "
            f"{cause if usual == 1 else f'Most have {usual}; correct `columns`.'} "
            f"It starts with {opening[:60]!r}.",
        )


def find_tsv_layout(scan: Scan, options: ReadOptions) -> tuple[TsvLayout, tuple[str, ...]]:
    """Return the layout, and the languages of its sides. `options` must be `narrowed` already."""
    rows, opening = opening_rows(scan), scan.opening.strip()
    widths = Counter({int(width): lines for width, lines in scan.lines_by_columns.items()})
    if not (table := find_header(rows, options)):
        _require_columns(widths, opening, len(options.languages), 0)
        table = infer_layout(rows, options, expects_header=False)
    _require_columns(widths, opening, table.needed, table.line)
    is_exact = widths[table.needed] > widths.total() / 2
    has_unread_fields = table.width > table.needed if table.line else not is_exact
    even = [width for width, lines in widths.items() if lines >= _EVEN_SHARE * widths.total()]
    width = even[0] if has_unread_fields and even and not options.columns else 0
    allows_more = bool(options.columns) or (has_unread_fields and not width)
    layout = TsvLayout(table.sides, allows_more, table.score, table.line, table.fields, width)
    return layout, table.fields.languages if table.fields else options.languages
