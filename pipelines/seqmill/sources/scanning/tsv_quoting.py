"""Deciding whether the quotes in a tab-separated file are text, or CSV-style quoting.

pandas and Excel quote only the cells that need it, so the first such cell may come late. The
evidence is therefore the first lines that have a quote, wherever they are in the file.
"""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from statistics import mode

from seqmill.sources.columns.cell_kinds import CellKind, filled_cells, kind_of

_CELL = rb'(?:"(?:[^"]++|"")*+"|[^"\t\n]*+)'
_RECORD = re.compile(rb"(?:\xef\xbb\xbf)?+%s(?:\t%s)*+\r?(?:\n|\Z)" % (_CELL, _CELL))
_QUOTED = re.compile(rb'"((?:[^"]++|"")*+)"')
QUOTED_LINES = 1000  # How many lines with quotes are the evidence.
_FEWEST_WITH_COMMAS = 5
_FEWEST_UNDER_A_BARE_HEADER = 10

# The kinds of line with quotes. If the quotes enclose tabs or line ends, the kind is the number
# of cells instead.
_PLAIN, _DOUBLED, _COMMA, _NEEDLESS = "plain", "doubled", "comma", "needless"


def _kind_of_quoting(record: bytes) -> str:
    contents = _QUOTED.findall(record)
    if any(b'""' in each for each in contents):
        return _DOUBLED
    if any(b"\t" in each or b"\n" in each for each in contents):
        # Two lone quotes can enclose lines that are whole rows by themselves.
        tabs = _QUOTED.sub(b"", record).count(b"\t")
        lines = [line for line in record.split(b"\n") if line.strip()]
        broken = sum(line.count(b"\t") != tabs for line in lines)
        return str(tabs + 1) if broken >= len(lines) / 2 else _PLAIN
    return _COMMA if all(b"," in each or b";" in each for each in contents) else _NEEDLESS


def kinds_of_quoted_lines(text: bytes) -> Iterator[str]:
    """Yield the kind of each line that has a quote."""
    end = 0
    while (quote := text.find(b'"', end)) >= 0:
        if record := _RECORD.match(text, text.rfind(b"\n", 0, quote) + 1):
            yield _kind_of_quoting(record[0])
            end = record.end()
        else:
            yield _PLAIN
            end = text.find(b"\n", quote) + 1 or len(text)


def _is_in_quotes(cell: str) -> bool:
    return len(cell) > 1 and cell[0] == cell[-1] == '"'


def _usual_width(opening: str) -> int:
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows.extend(csv.reader(io.StringIO(opening), delimiter="\t"))
    return mode([len(cells) for cells in rows if cells] or [0])


def is_quoted(line_kinds: Mapping[str, int], opening: str, sides: int, encoding: str) -> bool:
    """Say whether the counts of the kinds of quoted lines show that a program quoted the cells."""
    if not line_kinds:
        return False
    counts, width = Counter(line_kinds), _usual_width(opening)
    in_favour = counts[_DOUBLED] + (counts[str(width)] if width >= sides else 0)
    against = counts.total() - in_favour - counts[_COMMA] - counts[_NEEDLESS]
    if in_favour or against:
        return in_favour >= against
    lines = [line for line in opening.split("\n") if line.strip()]
    body = lines[1:] if len(lines) > _FEWEST_UNDER_A_BARE_HEADER else lines
    cells = [cell.strip() for line in body for cell in line.split("\t")]
    unquoted = filled_cells([cell for cell in cells if not _is_in_quotes(cell)])
    if len(lines) > 1 and all(
        kind_of([cell], ()) in (CellKind.NUMBER, CellKind.DATE) for cell in unquoted
    ):
        return True  # All text is in quotes, as R writes it.
    # Excel also quotes each cell that has a comma, and saves "Unicode Text" as UTF-16.
    only_for_commas = not counts[_NEEDLESS] and not any("," in cell for cell in unquoted)
    is_utf16 = codecs.lookup(encoding).name.startswith("utf-16")
    return only_for_commas and (is_utf16 or counts[_COMMA] >= _FEWEST_WITH_COMMAS)
