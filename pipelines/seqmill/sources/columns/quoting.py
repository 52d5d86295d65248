"""Whether the quotes in a tab-separated file are text, or were added as in CSV.

pandas and Excel quote only the cells that need it, so the first such cell may come late. A file is
therefore judged by its first lines that have a quote, wherever they are.
"""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from statistics import mode

from seqmill.sources.columns.cell_kinds import Kind, filled, kind_of

_CELL = rb'(?:"(?:[^"]++|"")*+"|[^"\t\n]*+)'
_RECORD = re.compile(rb"(?:\xef\xbb\xbf)?+%s(?:\t%s)*+\r?(?:\n|\Z)" % (_CELL, _CELL))
_QUOTED = re.compile(rb'"((?:[^"]++|"")*+)"')
_MOST_LINES = 1000
_FEWEST_WITH_COMMAS = 5
_FEWEST_UNDER_A_BARE_HEADER = 10

# What a line shows. One whose quotes hide tabs or line ends is counted under its number of cells.
_PLAIN, _DOUBLED, _COMMA, _NEEDLESS = "plain", "doubled", "comma", "needless"


def _sign(record: bytes) -> str:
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


def counting_quotes(blocks: Iterable[bytes], signs: Counter[str]) -> Iterator[bytes]:
    """Pass the blocks through, and count what their lines with quotes show."""
    for block in blocks:
        end = 0
        while signs.total() < _MOST_LINES and (quote := block.find(b'"', end)) >= 0:
            if record := _RECORD.match(block, block.rfind(b"\n", 0, quote) + 1):
                signs[_sign(record[0])] += 1
                end = record.end()
            else:
                signs[_PLAIN] += 1
                end = block.find(b"\n", quote) + 1 or len(block)
        yield block


def _is_in_quotes(cell: str) -> bool:
    return len(cell) > 1 and cell[0] == cell[-1] == '"'


def _usual_width(opening: str) -> int:
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows.extend(csv.reader(io.StringIO(opening), delimiter="\t"))
    return mode([len(cells) for cells in rows if cells] or [0])


def is_quoted(signs: Mapping[str, int], opening: str, sides: int, encoding: str) -> bool:
    if not signs:
        return False
    counts, width = Counter(signs), _usual_width(opening)
    needed = counts[_DOUBLED] + (counts[str(width)] if width >= sides else 0)
    against = counts.total() - needed - counts[_COMMA] - counts[_NEEDLESS]
    if needed or against:
        return needed >= against
    lines = [line for line in opening.split("\n") if line.strip()]
    body = lines[1:] if len(lines) > _FEWEST_UNDER_A_BARE_HEADER else lines
    cells = [cell.strip() for line in body for cell in line.split("\t")]
    bare = filled([cell for cell in cells if not _is_in_quotes(cell)])
    if len(lines) > 1 and all(kind_of([cell], ()) in (Kind.NUMBER, Kind.DATE) for cell in bare):
        return True  # All text is in quotes, as R writes it.
    # Excel also quotes each cell that has a comma, and saves "Unicode Text" as UTF-16.
    is_by_commas = not counts[_NEEDLESS] and not any("," in cell for cell in bare)
    is_utf16 = codecs.lookup(encoding).name.startswith("utf-16")
    return is_by_commas and (is_utf16 or counts[_COMMA] >= _FEWEST_WITH_COMMAS)
