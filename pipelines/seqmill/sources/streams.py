"""Opening a local or remote file, compressed or not, as a stream of UTF-8."""

import bz2
import codecs
import gzip
import hashlib
import io
import lzma
import shutil
import tempfile
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from errno import EDQUOT, ENOSPC
from pathlib import Path
from typing import IO, Any

import requests
import urllib3

from seqcore.errors import InputError
from seqmill.sources.locate import Location

BLOCK_BYTES = 4 << 20
_TIMEOUT_SECONDS = 60
# A file's ctime ticks coarsely, so one that changed just now may change again unnoticed.
_SETTLED_SECONDS = 2
# Otherwise a server may compress the file on the way, and its digest would not be the file's.
_AS_STORED = {"Accept-Encoding": "identity"}
_DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
_READ_ERRORS = (
    OSError,
    EOFError,
    UnicodeError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    urllib3.exceptions.HTTPError,
)

# Turns bytes that an encoding rejects into a byte that UTF-8 rejects, so one check finds both.
codecs.register_error("seqmill.keep_invalid", lambda error: ("\udcff", error.end))


class Fingerprint(io.RawIOBase):
    """Passes a stream through, and takes the SHA-256 and size of what was read."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self.sha256 = hashlib.sha256()
        self.size = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count: int = self._stream.readinto(buffer)
        self.sha256.update(memoryview(buffer)[:count])
        self.size += count
        return count


@contextmanager
def _explained(location: Location) -> Iterator[None]:
    try:
        yield
    except _READ_ERRORS as error:
        if getattr(error, "errno", None) in (ENOSPC, EDQUOT):
            raise  # The store's disk is full; the input is sound.
        fix = (
            "Check the address, or download the file and point data.root at its folder."
            if location.is_remote
            else "Check that it is whole and readable, and that its suffix and `encoding` fit it."
        )
        raise InputError(f"{location} cannot be read: {error}. {fix}") from error


def version_stamp(location: Location) -> list[Any] | None:
    """Return what changes whenever the file's content does, if that can be known unread."""
    with _explained(location):
        if location.is_remote:
            reply = requests.head(
                location.address, headers=_AS_STORED, allow_redirects=True, timeout=_TIMEOUT_SECONDS
            )
            etag = reply.headers.get("ETag") if reply.ok else None
            return [etag] if etag else None
        status = Path(location.address).stat()
        if time.time() - status.st_ctime < _SETTLED_SECONDS:
            return None
        return [status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns]


def _open_member(stream: IO[bytes], location: Location, stack: ExitStack) -> IO[bytes]:
    # A zip's index is at its end, so it cannot be read as a stream.
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, copy, BLOCK_BYTES)
    archive = stack.enter_context(zipfile.ZipFile(copy))
    if location.member is None or location.member not in archive.namelist():
        raise InputError(
            f"{location.address} is a zip archive of {', '.join(archive.namelist()[:10])}. "
            "Name one of these in the source's `member`."
        )
    return stack.enter_context(archive.open(location.member))


@contextmanager
def open_blocks(location: Location, encoding: str) -> Iterator[tuple[Iterator[bytes], Fingerprint]]:
    """Yield the text in blocks, and the stored bytes' fingerprint, which is whole at their end."""
    with _explained(location), ExitStack() as stack:
        if location.is_remote:
            reply = requests.get(
                location.address, headers=_AS_STORED, stream=True, timeout=_TIMEOUT_SECONDS
            )
            stack.enter_context(reply).raise_for_status()
            fingerprint = Fingerprint(reply.raw)
        else:
            fingerprint = Fingerprint(stack.enter_context(Path(location.address).open("rb")))
        stream: IO[bytes] = io.BufferedReader(fingerprint, 1 << 20)
        suffix = Path(location.name).suffix.lower()
        if location.member or suffix == ".zip":
            stream = _open_member(stream, location, stack)
        if suffix in _DECOMPRESSORS:
            stream = _DECOMPRESSORS[suffix](stream)
        blocks = iter(lambda: stream.read(BLOCK_BYTES), b"")
        if codecs.lookup(encoding).name != "utf-8":
            texts = codecs.iterdecode(blocks, encoding, "seqmill.keep_invalid")
            blocks = (text.encode(errors="surrogateescape") for text in texts)
        yield blocks, fingerprint
