"""One pass over a file: its digest, its faults, and its rows cut into pieces for the store.

The pieces let many tasks share one gzip file or download, and are named by their content.
"""

import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from operator import indexOf
from typing import IO

import numpy as np
import pyarrow.compute as pc

from seqcore.base.errors import InputError
from seqcore.base.prefetch import in_order
from seqcore.text.filters.config import Reason
from seqmill.base.credentials import redact
from seqmill.sources.columns.direction import in_checked_order
from seqmill.sources.columns.quoting import counting_quotes
from seqmill.sources.decoding import (
    BLOCK_BYTES,
    FormatError,
    is_valid_utf8,
    line_ends,
    pieces,
    utf8_blocks,
)
from seqmill.sources.files.locate import Location
from seqmill.sources.files.streams import open_file, version_stamp
from seqmill.sources.formats import READERS
from seqmill.sources.records import ReadOptions, in_chunks, to_piece
from seqmill.store import Store, digest_of, sha256

VERSION = 2
# A scan keeps a file's first lines, to judge it by: 16 KiB, or more where lines are long.
_OPENING_BYTES, _MOST_OPENING_BYTES = 16 << 10, 256 << 10
_FEWEST_OPENING_LINES = 40


@dataclass
class Scan:
    sha256: str = ""
    size: int = 0
    member: str | None = None
    lines: int = 0  # For a structured format, its records.
    pieces: list[str] = field(default_factory=list)
    first_lines: list[int] = field(default_factory=list)
    first_undecodable: int | None = None
    keys: str = ""
    lines_by_columns: dict[str, int] = field(default_factory=dict)  # Blank lines are left out.
    opening: str = ""
    quotes: dict[str, int] = field(default_factory=dict)  # What its lines with quotes show.
    format: str = "text"  # What it was read as.

    def add(self, first_line: int, rows: int) -> None:
        self.first_lines.append(first_line)
        self.lines += rows


def _keep(piece: bytes, store: Store | None) -> str:
    digest = sha256(piece)
    if store:
        store.put_blob(digest, piece)
    return digest


def _columns_per_line(piece: bytes, ends: np.ndarray) -> np.ndarray:
    """Return the number of tab-separated fields of each line that is not blank."""
    data = np.frombuffer(piece, np.uint8)
    tabs = np.zeros(len(ends), np.int64)
    for start in range(0, len(data), BLOCK_BYTES):  # Each tab's place takes eight bytes.
        places = np.flatnonzero(data[start : start + BLOCK_BYTES] == ord("\t"))
        tabs += np.diff(np.searchsorted(places, ends - start), prepend=0)
    has_text = np.maximum.reduceat(data, np.append(0, ends[:-1])) > ord(" ")
    return tabs[has_text] + 1


def _whole_lines(opening: bytes) -> str:
    ends = line_ends(opening)
    count = max(int(np.searchsorted(ends, _OPENING_BYTES)), _FEWEST_OPENING_LINES)
    return opening[: ends[:count][-1] if len(ends) else None].decode("utf-8-sig", "replace")


def _read_lines(stream: IO[bytes], reading: ReadOptions, found: Scan) -> Iterator[bytes]:
    opening = b""
    widths: Counter[str] = Counter()
    quotes: Counter[str] = Counter()
    blocks = counting_quotes(utf8_blocks(stream, reading.encoding), quotes)
    for piece in pieces(blocks, reading.chunk_lines):
        if not (found.first_undecodable or is_valid_utf8(piece)):
            validity = map(is_valid_utf8, piece.split(b"\n"))
            found.first_undecodable = found.lines + indexOf(validity, False) + 1
        ends = line_ends(piece)
        counted = np.unique_counts(_columns_per_line(piece, ends))
        widths.update(dict(zip(map(str, counted.values), counted.counts.tolist(), strict=True)))
        opening += piece[: _MOST_OPENING_BYTES - len(opening)]
        found.add(found.lines + 1, len(ends))
        yield piece
    found.lines_by_columns, found.opening = dict(widths), _whole_lines(opening)
    found.quotes = dict(quotes)


def _read_records(stream: IO[bytes], reading: ReadOptions, found: Scan) -> Iterator[bytes]:
    keys = hashlib.sha256()
    reader = READERS[reading.format]
    tables = reader.read(stream, reading)
    if reader.may_lack_languages:
        tables = in_checked_order(tables, reading)
    for chunk in in_chunks(tables, reading.chunk_lines):
        undecodable = chunk["line"].filter(pc.equal(chunk["reason"], int(Reason.UNDECODABLE)))
        found.first_undecodable = found.first_undecodable or pc.min(undecodable).as_py()
        keys.update("".join(chunk["key"].to_pylist()).encode())
        first_line, piece = to_piece(chunk)
        found.add(first_line, len(chunk))
        yield piece
    found.keys = keys.hexdigest()


@dataclass(frozen=True)
class Request:
    location: Location
    reading: ReadOptions

    def note_key(self) -> str | None:
        """Return the name under which a store remembers this version of the file, if it can."""
        stamp = version_stamp(self.location)
        shown = replace(self.location, address=redact(self.location.address))
        return digest_of([VERSION, replace(self, location=shown), stamp]) if stamp else None


def recall(key: str | None, store: Store) -> Scan | None:
    if key and (note := store.recall("scans", key)):
        found = Scan(**note)
        if store.has_blobs(found.pieces):
            return found
    return None


def scan(request: Request, key: str | None, store: Store | None) -> tuple[Request, Scan]:
    """Read the file. With no store, write nothing."""
    reader, found = READERS.get(request.reading.format), Scan(format=request.reading.format)
    read = _read_records if reader else _read_lines
    try:
        with open_file(request.location, must_seek=bool(reader and reader.must_seek)) as file:
            # A second thread hashes and stores each piece, while the next one is read.
            made = read(file.stream, request.reading, found)
            found.pieces = list(in_order((partial(_keep, each, store) for each in made), threads=1))
    except FormatError as error:
        raise InputError(f"{request.location}:{error}") from None
    found.sha256, found.size = file.fingerprint.sha256.hexdigest(), file.fingerprint.size
    found.member = file.member
    if store and key:
        store.remember("scans", key, asdict(found))
    return request, found
