"""A first look at a file whose languages are not known yet: its opening cells and its size."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import IO, NamedTuple

from seqmill.sources.base.interface import ReadOptions, naming_file, without_surrogates
from seqmill.sources.base.lines import BLOCK_BYTES, is_valid_utf8, text_lines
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
    encoding: str
    opening: Sequence[Sequence[str]]  # The first rows that have text. Some formats add names above.
    rows: int
    is_estimate: bool
    # Its mean row's length over that of `opening`. A sorted file's is far from 1.
    length_ratio: float
    filled_shares: Mapping[int, float]  # By column from 1, the share of rows that have text there.


class _Count(NamedTuple):
    rows: int
    is_estimate: bool
    mean_characters: float
    filled_shares: Mapping[int, float]


def _lines_as_cells(stream: IO[bytes], encoding: str) -> Iterator[Sequence[str]]:
    return (line.split("\t") for line in text_lines(stream, encoding))


def _characters(cells: Sequence[str]) -> int:
    return sum(map(len, cells))


def _count(rows: Iterable[Sequence[str]], share_read: Callable[[], float | None]) -> _Count:
    """Count the rows, or estimate them from the share of the file that holds the first ones.

    A reader takes a large block at a time, so the estimate is made just as it takes a new one.
    """
    share, count, characters, estimate = share_read(), 0, 0, 0
    filled: Counter[int] = Counter()
    for count, cells in enumerate(rows, start=1):
        characters += _characters(cells)
        filled.update(number for number, cell in enumerate(cells, start=1) if cell.strip())
        if count % _ROWS_BETWEEN_LOOKS == 0:
            before, share = share, share_read()
            if count >= _COUNTED_ROWS and (share != before or share is None):
                estimate = round(count / (before or 1))
                break
    shares = {number: rows / count for number, rows in filled.items()}
    return _Count(estimate or count, bool(estimate), characters / max(count, 1), shares)


def starts_with_utf8(location: Location) -> bool:
    """Say whether the first lines have letters beyond ASCII, and are valid UTF-8."""
    with open_start(location, must_seek=False) as (stream, _):
        lines = stream.read(BLOCK_BYTES).rpartition(b"\n")[0]
    return not lines.isascii() and is_valid_utf8(lines)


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
    length_ratio = count.mean_characters * len(opening) / max(sum(map(_characters, opening)), 1)
    opening = [[without_surrogates(cell).strip() for cell in cells] for cells in opening]
    if not name:
        has_tabs = sum(len(cells) > 1 for cells in opening) > len(opening) / 2
        name = "tsv" if has_tabs or suffix_of(location.name) == ".tsv" else "text"
        opening = opening if name == "tsv" else [[" ".join(cells)] for cells in opening]
    total = stated or count.rows
    return Survey(
        location,
        name,
        encoding,
        opening,
        total,
        count.is_estimate,
        length_ratio,
        count.filled_shares,
    )
