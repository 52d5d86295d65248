"""One pass over a file, which hashes it, notes its faults, and stores it as raw chunks.

Raw chunks are named by their content. They let many tasks share one gzip file or download.
"""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, chain, islice
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.text.filters.reasons import Reason
from seqmill.base.credentials import redact
from seqmill.sources.base.cutting import make_cutter
from seqmill.sources.base.interface import ReadOptions, naming_file
from seqmill.sources.base.lines import cut_into_chunks, line_ends, utf8_blocks
from seqmill.sources.base.records import regroup_into_chunks
from seqmill.sources.columns.sample import SAMPLE_ROWS
from seqmill.sources.columns.swapped_sides import check_not_swapped
from seqmill.sources.files.location import Location
from seqmill.sources.files.streams import open_file, version_stamp
from seqmill.sources.formats import READERS
from seqmill.sources.scanning.line_runs import LineRun, scan_line_run, until
from seqmill.sources.scanning.record_runs import RecordRun, scan_record_run
from seqmill.sources.scanning.runs import Run, ScannedChunks
from seqmill.sources.scanning.tsv_quoting import QUOTED_LINES
from seqmill.store import Store, StoredPath, digest_of

VERSION = 4
# A scan keeps a file's first lines to infer its layout: 16 KiB, or more if the lines are long.
_OPENING_BYTES = 16 << 10
_FEWEST_OPENING_LINES = 40
_RUN_BYTES = 64 << 20  # A pass over lines saves its progress after this much text.


def _opening_lines(opening: bytes) -> str:
    ends = line_ends(opening)
    count = max(int(np.searchsorted(ends, _OPENING_BYTES)), _FEWEST_OPENING_LINES)
    return opening[: ends[:count][-1] if len(ends) else None].decode("utf-8-sig", "replace")


@dataclass
class Scan(ScannedChunks):
    """What a pass over a file found."""

    sha256: str = ""  # For a very large file, this may be a composite digest.
    size: int = 0
    member: str | None = None
    lines: int = 0  # For a structured format, the number of records.
    first_lines: list[int] = field(default_factory=list)  # The first line of each raw chunk.
    keys: str = ""  # A digest of the records' keys.
    lines_by_columns: dict[str, int] = field(default_factory=dict)  # Blank lines are left out.
    opening: str = ""
    quotes: dict[str, int] = field(default_factory=dict)  # Counts of `kinds_of_quoted_lines`.
    format: str = "text"  # The format that the file was read as.
    places: list[list[int]] = field(default_factory=list)  # As in `RecordRun`.

    @property
    def blobs(self) -> list[str]:
        """The digests of the blobs that hold the raw chunks."""
        return self.pieces

    def raw_chunks(self, store: Store) -> list[StoredPath]:
        return list(map(store.blob, self.pieces))

    @classmethod
    def _of_runs(cls, runs: Sequence[Run]) -> "Scan":
        scan, lines_before = cls(), 0
        for run in runs:
            if run.first_undecodable and not scan.first_undecodable:
                scan.first_undecodable = lines_before + run.first_undecodable
            scan.pieces += run.pieces
            scan.lengths += run.lengths
            lines_before += run.lines
        return replace(scan, lines=sum(scan.lengths))

    @classmethod
    def of_record_runs(cls, runs: Sequence[RecordRun], format_name: str) -> "Scan":
        scan, lines_before = cls._of_runs(runs), 0
        for run in runs:
            scan.first_lines += [lines_before + line for line in run.first_lines]
            scan.places += run.places
            lines_before += run.lines
        # This is the digest of no keys, since a format that tasks can share has none.
        return replace(scan, format=format_name, keys=hashlib.sha256().hexdigest())

    @classmethod
    def of_line_runs(cls, runs: Sequence[LineRun]) -> "Scan":
        scan = cls._of_runs(runs)
        widths = sum((Counter(run.lines_by_columns) for run in runs), Counter[str]())
        scan.first_lines = list(accumulate(scan.lengths, initial=1))[:-1]
        scan.lines_by_columns = {width: widths[width] for width in sorted(widths, key=int)}
        scan.opening = _opening_lines("".join(run.opening for run in runs).encode("latin-1"))
        kinds = chain.from_iterable(run.quotes.split() for run in runs)
        scan.quotes = dict(Counter(islice(kinds, QUOTED_LINES)))
        return scan


ScannedFiles = list[tuple[Location, Scan]]


@dataclass(frozen=True)
class ScanRequest:
    location: Location
    reading: ReadOptions
    # For a line-aligned file: the lengths of the first file's chunks, which this one's get too.
    lengths: tuple[int, ...] | None = None

    def lengths_after(self, chunks: int) -> tuple[int, ...] | None:
        return self.lengths and self.lengths[chunks:]

    def note_key(self) -> str | None:
        """Return the store's key for the scan of this version of the file, if it has a version."""
        stamp = version_stamp(self.location)
        shown = replace(self.location, address=redact(self.location.address))
        return digest_of([VERSION, replace(self, location=shown), stamp]) if stamp else None


def _skipping(blocks: Iterator[bytes], size: int) -> Iterator[bytes]:
    for block in blocks:
        yield block[size:]
        size = max(size - len(block), 0)


def _scan_lines(
    stream: IO[bytes], request: ScanRequest, key: str | None, store: Store | None
) -> Scan:
    """Scan the stream in runs. The text of those that an earlier pass saved is passed over."""

    def run_key(start: int) -> str | None:
        return key and digest_of([key, "run", start])

    runs, start = [], 0
    while saved := LineRun.recall(run_key(start), store):
        runs.append(saved)
        start = saved.end
    lengths, options = [each for run in runs for each in run.lengths], request.reading
    cutter = make_cutter(options.chunk_lines, request.lengths_after(len(lengths)))
    blocks = _skipping(utf8_blocks(stream, options.encoding), start)
    raw_chunks = cut_into_chunks(blocks, cutter, sum(lengths) + 1)
    while True:
        runs.append(run := scan_line_run(until(raw_chunks, _RUN_BYTES), start, store))
        if run.end - start <= _RUN_BYTES:
            return Scan.of_line_runs(runs)
        run.save(run_key(start), store)
        start = run.end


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


def scan_records(
    stream: IO[bytes],
    request: ScanRequest,
    store: Store | None,
    on_raw_chunk: Callable[[bytes], None] | None = None,
) -> Scan:
    options, keys = request.reading, hashlib.sha256()

    def noting_keys(chunk: pa.Table) -> pa.Table:
        keys.update("".join(chunk["key"].to_pylist()).encode())
        return chunk

    reader = READERS[options.format]
    tables = reader.read(stream, options)
    if reader.may_lack_languages:
        tables = _checking_sides(tables, options)
    chunks = regroup_into_chunks(tables, make_cutter(options.chunk_lines, request.lengths))
    run = scan_record_run(
        map(noting_keys, chunks), store, options.is_open, on_raw_chunk=on_raw_chunk
    )
    return replace(Scan.of_record_runs([run], options.format), keys=keys.hexdigest())


def scan_with(scan_stream: Callable[[IO[bytes]], Scan], request: ScanRequest) -> Scan:
    """Open the file for `scan_stream`, and add the file's digest to what that returns."""
    location, reader = request.location, READERS.get(request.reading.format)
    with naming_file(location), open_file(location, bool(reader and reader.must_seek)) as file:
        scan = scan_stream(file.stream)
    scan.sha256, scan.size = file.hashed.sha256.hexdigest(), file.hashed.size
    scan.member = file.member
    return scan


def scan_file(request: ScanRequest, key: str | None, store: Store | None) -> Scan:
    """Read a file, and store its raw chunks and its scan. With no store, write nothing."""
    # This key stands for the expected bytes. Whether those were read shows only at the end.
    is_unproven = request.location.is_remote and request.location.sha256

    def scan_stream(stream: IO[bytes]) -> Scan:
        if request.reading.format in READERS:
            return scan_records(stream, request, store)
        return _scan_lines(stream, request, None if is_unproven else key, store)

    scan = scan_with(scan_stream, request)
    scan.save(key, store)
    return scan
