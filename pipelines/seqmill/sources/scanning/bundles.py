"""Scanning neighbouring small files in one task, which stores one blob and one note for all."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import IO

import pyarrow.compute as pc

from seqcore.base.prefetch import run_prefetched
from seqmill.base.json_values import JsonDict
from seqmill.sources.base.cutting import make_cutter
from seqmill.sources.base.lines import cut_into_chunks, utf8_blocks
from seqmill.sources.base.records import deserialize_records
from seqmill.sources.columns.swapped_sides import checking_sides_together
from seqmill.sources.formats import READERS
from seqmill.sources.raw_chunks import BundledChunk
from seqmill.sources.scanning.line_runs import scan_line_run
from seqmill.sources.scanning.scan import Scan, ScanRequest, scan_file, scan_records, scan_with
from seqmill.store import Store, StoredPath, digest_of, sha256

MAX_FILE_BYTES = 1 << 20  # Beside the work on a larger file's text, a task's fixed cost is small.
MAX_BUNDLE_BYTES = 8 << 20
_MAX_UNPACKED_BYTES = 4 * MAX_FILE_BYTES


@dataclass
class SmallScan(Scan):
    """The scan of a file that has at most one raw chunk, which lies in a bundle."""

    bundle: str = ""  # The digest of the bundle's blob.
    start: int = 0
    stop: int = 0
    span: int = 0  # The number of lines from the raw chunk's first up to its last row.

    @property
    def blobs(self) -> list[str]:
        return [self.bundle] if self.pieces else []

    def raw_chunks(self, store: Store) -> list[StoredPath]:
        where = store.blob(self.bundle).where
        return [BundledChunk(where, x, self.bundle, self.start, self.stop) for x in self.pieces]


def scan_from_fields(fields: JsonDict) -> Scan:
    return SmallScan(**fields) if "bundle" in fields else Scan(**fields)


class _NotSmallError(Exception):
    pass


def _keeping(raw_chunk: bytes, kept: list[bytes]) -> None:
    if kept or len(raw_chunk) > _MAX_UNPACKED_BYTES:
        raise _NotSmallError
    kept.append(raw_chunk)


def _scan_in_memory(request: ScanRequest) -> tuple[SmallScan, bytes]:
    options, kept = request.reading, list[bytes]()

    def scan_stream(stream: IO[bytes]) -> Scan:
        if options.format in READERS:
            return scan_records(stream, request, None, partial(_keeping, kept=kept))
        cutter = make_cutter(options.chunk_lines, request.lengths)
        for raw_chunk in cut_into_chunks(utf8_blocks(stream, options.encoding), cutter):
            _keeping(raw_chunk, kept)
        return Scan.of_line_runs([scan_line_run(kept, 0, None)])

    scan = scan_with(scan_stream, request)
    span = scan.lines
    if kept and options.format in READERS:
        span = pc.max(deserialize_records(kept[0])["line"]).as_py() + 1
    return SmallScan(**vars(scan), span=span), b"".join(kept)


def _scan_member(request: ScanRequest, store: Store | None) -> tuple[Scan, bytes]:
    """A file that proves to hold too much for a bundle is read again, and stored on its own."""
    try:
        return _scan_in_memory(request)
    except _NotSmallError:
        return scan_file(request, None, store), b""


def _in_blobs(members: Iterable[tuple[Scan, bytes]]) -> Iterator[tuple[list[Scan], bytes]]:
    """Join the raw chunks. Only files that were compressed can fill more than one blob."""
    scans, blob = list[Scan](), bytearray()
    for scan, raw_chunk in members:
        if len(blob) + len(raw_chunk) > 2 * MAX_BUNDLE_BYTES:
            yield scans, bytes(blob)
            scans, blob = [], bytearray()
        if isinstance(scan, SmallScan):
            scan.start, scan.stop = len(blob), len(blob) + len(raw_chunk)
        scans.append(scan)
        blob += raw_chunk
    yield scans, bytes(blob)


def _scan_members(requests: Sequence[ScanRequest], store: Store | None) -> list[Scan]:
    calls = (partial(_scan_member, request, store) for request in requests)
    # Threads only help while they wait for a server.
    is_remote = any(request.location.is_remote for request in requests)
    scans: list[Scan] = []
    for members, blob in _in_blobs(run_prefetched(calls) if is_remote else (f() for f in calls)):
        digest = sha256(blob)
        if store and blob:
            store.put_blob(digest, blob)
        for scan in members:
            if isinstance(scan, SmallScan):
                scan.bundle = digest
        scans += members
    return scans


def scan_bundle(
    requests: Sequence[ScanRequest], key: str | None, store: Store | None
) -> list[Scan]:
    """Read the files, and store their raw chunks and their scans. With no store, write nothing."""
    scans = checking_sides_together(partial(_scan_members, requests, store))
    if key and store:
        store.write_note("scans", key, {"scans": list(map(vars, scans))})
    return scans


def bundle_key(note_keys: Sequence[str | None]) -> str | None:
    return digest_of(["bundle", note_keys]) if all(note_keys) else None


def recall_bundle(key: str | None, store: Store) -> list[Scan] | None:
    """Return the scans that were saved under `key`, if the store still has their raw chunks."""
    if not (note := store.read_note("scans", key) if key else None):
        return None
    scans = list(map(scan_from_fields, note["scans"]))
    return scans if store.has_blobs({blob for scan in scans for blob in scan.blobs}) else None
