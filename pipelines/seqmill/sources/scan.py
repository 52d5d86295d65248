"""One pass over a file: its digest, its faults, and its lines cut into pieces for the store.

The pieces let many tasks share one gzip file or download, and are named by their content.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass

import numpy as np

from seqcore.errors import InputError
from seqmill.sources.lines import line_ends
from seqmill.sources.locate import Location
from seqmill.sources.streams import open_blocks, version_stamp
from seqmill.store import Store, digest_of, sha256

VERSION = 1
MAX_LINE_BYTES = 16 << 20
MAX_PIECE_BYTES = 1 << 30


@dataclass(frozen=True)
class Scan:
    sha256: str
    size: int
    lines: int
    pieces: list[str]
    first_undecodable: int | None
    lines_by_columns: dict[str, int]  # Blank lines are left out.
    opening: str


def _pieces(blocks: Iterator[bytes], lines: int, location: Location) -> Iterator[bytes]:
    """Regroup blocks into pieces of `lines` whole lines. The last piece may have fewer."""
    held = bytearray()
    lines_seen = open_line_bytes = 0
    for block in blocks:
        ends = line_ends(block)
        if open_line_bytes + (ends[0] if len(ends) else len(block)) > MAX_LINE_BYTES:
            raise InputError(
                f"{location}:{lines_seen + 1}: the line is over {MAX_LINE_BYTES >> 20} MiB long. "
                "Use a text file with one sentence per line and LF or CRLF line ends."
            )
        open_line_bytes = len(block) - ends[-1] if len(ends) else open_line_bytes + len(block)
        start = 0
        for end in ends[lines - 1 - lines_seen % lines :: lines].tolist():
            yield bytes(held) + block[start:end]
            held.clear()
            start = end
        held += block[start:]
        lines_seen += len(ends)
        if len(held) > MAX_PIECE_BYTES:
            raise InputError(f"{location}: {lines} lines take over 1 GiB. Lower data.chunk_lines.")
    if not lines_seen and b"\r" in held.strip():
        raise InputError(f"{location}:1: lines end in CR alone. Save it with LF or CRLF line ends.")
    if held:
        yield bytes(held + b"\n" if open_line_bytes else held)


def _columns_per_line(piece: bytes, ends: np.ndarray) -> np.ndarray:
    """Return the number of tab-separated fields of each line that is not blank."""
    data = np.frombuffer(piece, np.uint8)
    tabs = np.diff(np.searchsorted(np.flatnonzero(data == ord("\t")), ends), prepend=0)
    has_text = np.maximum.reduceat(data, np.append(0, ends[:-1])) > ord(" ")
    return tabs[has_text] + 1


def _read(location: Location, encoding: str, chunk_lines: int, store: Store | None) -> Scan:
    digests: list[str] = []
    widths: Counter[str] = Counter()
    lines, first_undecodable, opening = 0, None, ""
    with open_blocks(location, encoding) as (blocks, fingerprint):
        for piece in _pieces(blocks, chunk_lines, location):
            digests.append(sha256(piece))
            if store:
                store.put_blob(digests[-1], piece)
            try:
                piece.decode()
            except UnicodeDecodeError as error:
                line = lines + piece.count(b"\n", 0, error.start) + 1
                first_undecodable = first_undecodable or line
            ends = line_ends(piece)
            found = np.unique_counts(_columns_per_line(piece, ends))
            widths.update(dict(zip(map(str, found.values), found.counts.tolist(), strict=True)))
            lines += len(ends)
            opening = opening or piece[:300].decode("utf-8-sig", "replace").strip()
    digest = fingerprint.sha256.hexdigest()
    return Scan(digest, fingerprint.size, lines, digests, first_undecodable, dict(widths), opening)


def scan(location: Location, encoding: str, chunk_lines: int, store: Store, keep: bool) -> Scan:
    """Read the file unless the store remembers this version. Without `keep`, write nothing."""
    stamp = version_stamp(location)
    key = digest_of([VERSION, location, stamp, encoding, chunk_lines])
    if stamp and (remembered := store.recall("scans", key)):
        found = Scan(**remembered)
        if all(store.blob(digest).path.exists() for digest in found.pieces):
            return found
    found = _read(location, encoding, chunk_lines, store if keep else None)
    if keep and stamp:
        store.remember("scans", key, asdict(found))
    return found
