"""Reading a local file or an S3 object from any offset, so that many tasks can share it."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from seqcore.base.errors import InputError
from seqcore.base.prefetch import run_prefetched
from seqmill.base.addresses import is_s3
from seqmill.sources.files.location import Location
from seqmill.sources.files.streams import explaining_read_errors, is_packed
from seqmill.store import s3

_BLOCK_BYTES = 16 << 20  # Each request for a range has a fixed cost on the server.
_SMALL_BLOCKS_IN_A_RANGE = 32


def _local_version(status: os.stat_result) -> str:
    return f"{status.st_ino}-{status.st_size}-{status.st_ctime_ns}"


@dataclass(frozen=True)
class SizedFile:
    """One version of a file. Reading it fails if the file has changed since."""

    location: Location
    size: int
    version: str
    is_plain: bool  # Whether it is neither compressed nor in an archive.

    @classmethod
    def at(cls, location: Location) -> "SizedFile | None":
        """Return None for a file on the web, which is only read from its start."""
        is_plain = not is_packed(location)
        with explaining_read_errors(location):
            if is_s3(location.address):
                stat = s3.stat(location.address)
                return cls(location, stat.size, stat.etag, is_plain and not stat.content_encoding)
            if location.is_remote:
                return None
            status = Path(location.address).stat()
        return cls(location, status.st_size, _local_version(status), is_plain)

    def is_seen_here(self) -> bool:
        """Say whether this machine has this very version of the local file, as on a shared disk."""
        try:
            return _local_version(Path(self.location.address).stat()) == self.version
        except OSError:
            return False

    def _changed_error(self) -> InputError:
        return InputError(f"{self.location} changed while it was read. Run the job again.")

    def read(self, start: int, stop: int) -> bytes:
        address, stop = self.location.address, min(stop, self.size)
        with explaining_read_errors(self.location):
            if self.location.is_remote:
                span = f"bytes={start}-{stop - 1}"
                try:
                    return s3.read_with_etag(address, Range=span, IfMatch=self.version)[0]
                except s3.ConditionError:
                    raise self._changed_error() from None
            with Path(address).open("rb") as file:
                file.seek(start)
                data = file.read(stop - start)
                if _local_version(os.fstat(file.fileno())) != self.version:
                    raise self._changed_error()
        return data

    def blocks(self, span: range) -> Iterator[bytes]:
        """Yield the bytes at those offsets. The next blocks are fetched while one is used."""
        starts = range(span.start, min(span.stop, self.size), _BLOCK_BYTES)
        reads = (partial(self.read, at, min(at + _BLOCK_BYTES, span.stop)) for at in starts)
        return run_prefetched(reads, threads=2)

    def blocks_after(self, span: range) -> Iterator[bytes]:
        """Yield the rest of the file in blocks that start small, since few are usually wanted."""
        start, smallest = span.stop, len(span) // _SMALL_BLOCKS_IN_A_RANGE + 1
        while start < self.size:
            step = min(max(smallest, (start - span.stop) // 4), _BLOCK_BYTES)
            yield self.read(start, start + step)
            start += step
