"""A first look at a file whose languages are not known yet: its opening cells and its size."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import IO, NamedTuple

from seqmill.sources.base.interface import ReadOptions, naming_file, without_surrogates
from seqmill.sources.base.lines import text_lines
from seqmill.sources.columns.sample import SAMPLE_ROWS
from seqmill.sources.files.location import Location
from seqmill.sources.files.streams import open_start
from seqmill.sources.formats import READERS, format_of, suffix_of
from seqmill.sources.formats.table_rows import take_opening
from seqmill.sources.scanning.format_choice import check_supported

_COUNTED_ROWS = 100_000  # The rest of a longer file is estimated from the share of bytes read.
_ROWS_BETWEEN_LOOKS = 100


@dataclass(frozen=True)
class Survey:
    location: Location
    format: str
    opening: Sequence[Sequence[str]]  # The first rows that have text. Some formats add names above.
    rows: int
    is_estimate: bool
    growth: float  # How much longer its usual row is than its first ones, as in a sorted file.


class _Count(NamedTuple):
    rows: int
    is_estimate: bool
    mean_characters: float


def _lines_as_cells(stream: IO[bytes], encoding: str) -> Iterator[Sequence[str]]:
    return (line.split("\t") for line in text_lines(stream, encoding))


def _characters(cells: Sequence[str]) -> int:
    return sum(map(len, cells))


def _count(rows: Iterable[Sequence[str]], share_read: Callable[[], float | None]) -> _Count:
    """Readers take a file in large blocks, so rows match bytes only just as the next is taken."""
    share, count, characters = share_read(), 0, 0
    for count, cells in enumerate(rows, start=1):
        characters += _characters(cells)
        if count % _ROWS_BETWEEN_LOOKS == 0:
            before, share = share, share_read()
            if count >= _COUNTED_ROWS and (share != before or share is None):
                return _Count(round(count / (before or 1)), True, characters / count)
    return _Count(count, False, characters / max(count, 1))


def survey(location: Location, encoding: str, stated_format: str | None = None) -> Survey:
    check_supported(location, ())
    name = stated_format or format_of(location.name)
    reader = READERS[name] if name else None
    seeks = bool(reader and reader.must_seek)
    with naming_file(location), open_start(location, seeks) as (stream, share_read):
        options = ReadOptions(name or "text", encoding)
        rows = reader.cells(stream, options) if reader else _lines_as_cells(stream, encoding)
        filled = (cells for cells in rows if any(map(str.strip, cells)))
        opening = take_opening(filled, _characters, SAMPLE_ROWS)
        count = _count(chain(opening, filled), share_read)
        stated = reader.stated_rows(stream) if reader else None
    growth = count.mean_characters * len(opening) / max(sum(map(_characters, opening)), 1)
    opening = [[without_surrogates(cell).strip() for cell in cells] for cells in opening]
    if not name:
        has_tabs = sum(len(cells) > 1 for cells in opening) > len(opening) / 2
        name = "tsv" if has_tabs or suffix_of(location.name) == ".tsv" else "text"
        opening = opening if name == "tsv" else [[" ".join(cells)] for cells in opening]
    return Survey(location, name, opening, stated or count.rows, count.is_estimate, growth)
