"""One pass over a file, which hashes it, notes its faults, and stores it as raw chunks.

Raw chunks are named by their content. They let many tasks share one gzip file or download.
"""

import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import islice
from operator import indexOf
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.prefetch import run_prefetched
from seqcore.text.filters.reasons import Reason
from seqmill.base.credentials import redact
from seqmill.sources.base.interface import ReadOptions, naming_file
from seqmill.sources.base.lines import (
    BLOCK_BYTES,
    cut_into_chunks,
    is_valid_utf8,
    line_ends,
    utf8_blocks,
)
from seqmill.sources.base.records import regroup_into_chunks, serialize_records
from seqmill.sources.columns.sample import SAMPLE_ROWS
from seqmill.sources.columns.swapped_sides import check_not_swapped
from seqmill.sources.files.location import Location
from seqmill.sources.files.streams import open_file, version_stamp
from seqmill.sources.formats import READERS
from seqmill.sources.scanning.tsv_quoting import counting_quotes
from seqmill.store import Store, digest_of, sha256

VERSION = 2
# A scan keeps a file's first lines to infer its layout: 16 KiB, or more if the lines are long.
_OPENING_BYTES, _MAX_OPENING_BYTES = 16 << 10, 256 << 10
_FEWEST_OPENING_LINES = 40


@dataclass
class Scan:
    """What a pass over a file found. The store keeps it under these field names."""

    sha256: str = ""
    size: int = 0
    member: str | None = None
    lines: int = 0  # For a structured format, the number of records.
    pieces: list[str] = field(default_factory=list)  # The digest of each raw chunk.
    first_lines: list[int] = field(default_factory=list)  # The first line of each raw chunk.
    first_undecodable: int | None = None
    keys: str = ""  # A digest of the records' keys.
    lines_by_columns: dict[str, int] = field(default_factory=dict)  # Blank lines are left out.
    opening: str = ""
    quotes: dict[str, int] = field(default_factory=dict)  # The counts of `counting_quotes`.
    format: str = "text"  # The format that the file was read as.


ScannedFiles = list[tuple[Location, Scan]]


def _store_chunk(raw_chunk: bytes, store: Store | None) -> str:
    digest = sha256(raw_chunk)
    if store:
        store.put_blob(digest, raw_chunk)
    return digest


def _columns_per_line(raw_chunk: bytes, ends: np.ndarray) -> np.ndarray:
    """Return the number of tab-separated fields of each line that is not blank."""
    data = np.frombuffer(raw_chunk, np.uint8)
    tabs = np.zeros(len(ends), np.int64)
    for start in range(0, len(data), BLOCK_BYTES):  # In blocks: each offset takes eight bytes.
        offsets = np.flatnonzero(data[start : start + BLOCK_BYTES] == ord("\t"))
        tabs += np.diff(np.searchsorted(offsets, ends - start), prepend=0)
    has_text = np.maximum.reduceat(data, np.append(0, ends[:-1])) > ord(" ")
    return tabs[has_text] + 1


def _opening_lines(opening: bytes) -> str:
    ends = line_ends(opening)
    count = max(int(np.searchsorted(ends, _OPENING_BYTES)), _FEWEST_OPENING_LINES)
    return opening[: ends[:count][-1] if len(ends) else None].decode("utf-8-sig", "replace")


def _line_chunks(stream: IO[bytes], options: ReadOptions, scan: Scan) -> Iterator[bytes]:
    opening = b""
    widths: Counter[str] = Counter()
    quotes: Counter[str] = Counter()
    blocks = counting_quotes(utf8_blocks(stream, options.encoding), quotes)
    for raw_chunk in cut_into_chunks(blocks, options.chunk_lines):
        if not (scan.first_undecodable or is_valid_utf8(raw_chunk)):
            validity = map(is_valid_utf8, raw_chunk.split(b"\n"))
            scan.first_undecodable = scan.lines + indexOf(validity, False) + 1
        ends = line_ends(raw_chunk)
        counted = np.unique_counts(_columns_per_line(raw_chunk, ends))
        widths.update(dict(zip(map(str, counted.values), counted.counts.tolist(), strict=True)))
        opening += raw_chunk[: _MAX_OPENING_BYTES - len(opening)]
        scan.first_lines.append(scan.lines + 1)
        scan.lines += len(ends)
        yield raw_chunk
    scan.lines_by_columns, scan.opening = dict(widths), _opening_lines(opening)
    scan.quotes = dict(quotes)


def _checking_sides(tables: Iterator[pa.Table], options: ReadOptions) -> Iterator[pa.Table]:
    """Pass tables of records through, unless the first shows that the sides are swapped."""
    for first in islice(tables, 1):
        kept = first.filter(pc.equal(first["reason"], int(Reason.KEPT)))[:SAMPLE_ROWS]
        if kept and not options.columns and len(options.text_languages) == 2:
            source = options.languages[0]
            sources, targets = kept["text_0"].to_pylist(), kept["text_1"].to_pylist()
            sides = {f"what is taken for {source}": sources, "the other side": targets}
            fix = (
                f"Set the source's `columns` to [2, 1] if the file's targets are {source}, or to "
                "[1, 2] if its sources are."
            )
            check_not_swapped(sides, options.languages, kept["line"][0].as_py(), fix)
        yield first
    yield from tables


def _record_chunks(stream: IO[bytes], options: ReadOptions, scan: Scan) -> Iterator[bytes]:
    keys = hashlib.sha256()
    reader = READERS[options.format]
    tables = reader.read(stream, options)
    if reader.may_lack_languages:
        tables = _checking_sides(tables, options)
    for chunk in regroup_into_chunks(tables, options.chunk_lines):
        undecodable = chunk["line"].filter(pc.equal(chunk["reason"], int(Reason.UNDECODABLE)))
        scan.first_undecodable = scan.first_undecodable or pc.min(undecodable).as_py()
        keys.update("".join(chunk["key"].to_pylist()).encode())
        first_line, raw_chunk = serialize_records(chunk)
        scan.first_lines.append(first_line)
        scan.lines += len(chunk)
        yield raw_chunk
    scan.keys = keys.hexdigest()


@dataclass(frozen=True)
class ScanRequest:
    location: Location
    reading: ReadOptions  # The keys of stored scans hash this field's name.

    def note_key(self) -> str | None:
        """Return the store's key for the scan of this version of the file, if it has a version."""
        stamp = version_stamp(self.location)
        shown = replace(self.location, address=redact(self.location.address))
        return digest_of([VERSION, replace(self, location=shown), stamp]) if stamp else None


def recall(key: str | None, store: Store) -> Scan | None:
    """Return the stored scan under `key`, if the store still has all of its raw chunks."""
    if key and (note := store.read_note("scans", key)):
        scan = Scan(**note)
        if store.has_blobs(scan.pieces):
            return scan
    return None


def scan_file(
    request: ScanRequest, key: str | None, store: Store | None
) -> tuple[ScanRequest, Scan]:
    """Read a file, and store its raw chunks and its scan. With no store, write nothing."""
    location, options = request.location, request.reading
    reader, scan = READERS.get(options.format), Scan(format=options.format)
    with naming_file(location), open_file(location, bool(reader and reader.must_seek)) as file:
        raw_chunks = (_record_chunks if reader else _line_chunks)(file.stream, options, scan)
        # A second thread hashes and stores each raw chunk while the next one is read.
        writes = (partial(_store_chunk, each, store) for each in raw_chunks)
        scan.pieces = list(run_prefetched(writes, threads=1))
    scan.sha256, scan.size = file.hashed.sha256.hexdigest(), file.hashed.size
    scan.member = file.member
    if store and key:
        store.write_note("scans", key, asdict(scan))
    return request, scan
