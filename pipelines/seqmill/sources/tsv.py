"""What the columns of a tab-separated file are, judged from its scan."""

from itertools import islice

from seqmill.sources.columns import OPENING_ROWS, find_header, without_header
from seqmill.sources.records import Reading
from seqmill.sources.rows import Columns
from seqmill.sources.scan import Scan
from seqmill.sources.text import FormatError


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


def find_columns(found: Scan, reading: Reading) -> Columns:
    lines = enumerate(found.opening.split("\n"), start=1)
    rows = list(islice(((n, line.split("\t")) for n, line in lines if line.strip()), OPENING_ROWS))
    unquoted = [(line, [cell.strip().strip('"') for cell in cells]) for line, cells in rows[:1]]
    if find_header(unquoted, reading) and not find_header(rows[:1], reading):
        raise FormatError(rows[0][0], 'the cells are quoted. Set the source\'s format = "csv".')
    header = find_header(rows, reading) or without_header(rows, reading, expects_header=False)
    needed = max(*header.sides, header.score or 0) + 1
    widths = {int(width): count for width, count in found.lines_by_columns.items()}
    total = sum(widths.values())
    too_few = sum(count for width, count in widths.items() if width < needed)
    if too_few > total / 2 + header.line:
        usual, opening = max(widths, key=widths.__getitem__), found.opening.strip()
        cause = f"It looks like {_looks_like(opening)}."
        raise FormatError(
            1,
            f"{too_few} of {total} lines have fewer than {needed} tab-separated columns. "
            f"{cause if usual == 1 else f'Most have {usual}; correct `columns`.'} "
            f"It starts with {opening[:60]!r}.",
        )
    has_more = header.width > needed if header.line else widths.get(needed, 0) <= total / 2
    return Columns(header.sides, bool(reading.columns) or has_more, header.score, header.line)
