"""Deciding whether many tasks share a file, and how many bytes of it each one gets."""

from functools import partial

from seqmill.sources.base.interface import MAX_CHUNK_BYTES, ReadOptions
from seqmill.sources.base.lines import is_utf8
from seqmill.sources.columns.sample import SAMPLE_LINES
from seqmill.sources.files import digests
from seqmill.sources.files.byte_ranges import SizedFile
from seqmill.sources.formats import READERS
from seqmill.sources.scanning.ranges import Rounds, scan_in_ranges
from seqmill.sources.scanning.record_stretches import RecordScanner, measure_first_rows
from seqmill.sources.scanning.scan import Scan, ScanRequest, scan_file
from seqmill.sources.scanning.stretches import LineScanner, StretchScanner
from seqmill.store import Store

# A task reads about one and a half chunks beyond its range. A longer range wastes a smaller share.
_CHUNKS_IN_A_RANGE = 8
_SAMPLE_BYTES = 256 << 10


def _range_for_rows(row_bytes: float, options: ReadOptions) -> int:
    chunk = min(options.chunk_lines * row_bytes, MAX_CHUNK_BYTES)
    return max(round(_CHUNKS_IN_A_RANGE * chunk / digests.PART_BYTES), 1) * digests.PART_BYTES


def range_bytes(request: ScanRequest, file: SizedFile) -> int | None:
    """Return the size of the file's ranges, or None if one task must or should read it all."""
    options = request.reading
    reader = READERS.get(options.format)
    # An aligned file is cut at given rows, and only lines can be counted without parsing them.
    can_start_anywhere = not reader or (reader.has_rows_in_lines and request.lengths is None)
    is_plain = file.is_plain and is_utf8(options.encoding)
    if not (can_start_anywhere and is_plain) or file.size <= 2 * digests.PART_BYTES:
        return None
    sample = file.read(file.size // 2, file.size // 2 + _SAMPLE_BYTES)
    size = _range_for_rows(len(sample) / (sample.count(b"\n") + 1), options)
    return size if size < file.size else None


def scan_whole(request: ScanRequest, key: str | None) -> Rounds:
    scan: Scan
    [scan] = yield [partial(scan_file, request, key)]
    return scan


def scan_shared(
    request: ScanRequest, key: str | None, file: SizedFile, size: int, store: Store | None
) -> Rounds:
    """Scan the file in ranges of at least `size` bytes, unless its first rows rule that out."""
    options = request.reading
    scanner: StretchScanner = LineScanner()
    if options.format in READERS:
        [first_rows_size] = yield [partial(measure_first_rows, file, options)]
        if first_rows_size is None:
            return (yield from scan_whole(request, key))
        scanner = RecordScanner(file, options, first_rows_size)
        # `size` takes each line for a row, but a row of CSV may span many lines.
        size = max(size, _range_for_rows(first_rows_size / SAMPLE_LINES, options))
    scan = yield from scan_in_ranges(request, key, file, size, scanner)
    scan.save(key, store)
    return scan
