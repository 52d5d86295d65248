"""Opening a local or remote file, compressed or not, as a stream of bytes."""

import hashlib
import io
import os
import shutil
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from errno import EDQUOT, ENOSPC
from pathlib import Path, PurePosixPath
from typing import IO, Any

import urllib3

from seqcore.base.compression import DECOMPRESSORS, READ_ERRORS
from seqcore.base.errors import InputError
from seqcore.base.work_done import current_listener
from seqcore.text.languages import best_fits
from seqmill.base.credentials import redact, slow_digest
from seqmill.sources.files import remote
from seqmill.sources.files.digests import PartHasher, check_digest, is_composite
from seqmill.sources.files.location import Location

_BUFFER_BYTES = 1 << 20
# ctime has a coarse resolution, so a file that has just changed may change again unnoticed.
_SETTLED_SECONDS = 2
# A scan can be resumed only if its file has settled, so that of a larger file waits until it has.
_WORTH_WAITING_BYTES = 32 << 20
_ZIP_ERRORS = (zipfile.BadZipFile, NotImplementedError)  # The latter: an unknown zip feature.
_READ_ERRORS = (*READ_ERRORS, *_ZIP_ERRORS, UnicodeError, urllib3.exceptions.HTTPError)


class HashingStream(io.RawIOBase):
    """Passes a stream through, and computes the SHA-256 and size of what was read."""

    def __init__(self, stream: Any, in_parts: bool) -> None:
        self._stream, self._report_done = stream, current_listener()
        self.sha256 = PartHasher() if in_parts else hashlib.sha256()
        self.size = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count: int = self._stream.readinto(buffer)
        self.sha256.update(memoryview(buffer)[:count])
        self.size += count
        self._report_done(count)
        return count

    def read_to_end(self) -> None:
        while self.read(_BUFFER_BYTES):
            pass


@dataclass(frozen=True)
class OpenFile:
    stream: IO[bytes]
    hashed: HashingStream  # The bytes before unpacking. Its digest is final after `open_file`.
    member: str | None


@contextmanager
def explaining_read_errors(location: Location) -> Iterator[None]:
    try:
        yield
    except _READ_ERRORS as error:
        if getattr(error, "errno", None) in (ENOSPC, EDQUOT):
            raise  # The store's disk is full, which is no fault of the file.
        fix = (
            "Check the address, or download the file and name the copy."
            if location.is_remote
            else "Check that it is whole and readable, and that its suffix and `encoding` fit it."
        )
        raise InputError(f"{location} cannot be read: {redact(str(error))}. {fix}") from None


def version_stamp(location: Location) -> list[str] | list[int] | None:
    """Return values that change whenever the file does, or None if only reading it can tell."""
    with explaining_read_errors(location):
        if location.is_remote:
            if location.sha256:
                return [location.sha256]
            # ETags are only unique within one address, so include the address with its query.
            address, tag = location.address, remote.etag(location.address)
            is_public = location.shown == address
            return [address if is_public else slow_digest(address), tag] if tag else None
        status = Path(location.address).stat()
        if status.st_size > _WORTH_WAITING_BYTES:
            time.sleep(max(_SETTLED_SECONDS - max(time.time() - status.st_ctime, 0), 0))
            status = Path(location.address).stat()
        if time.time() - status.st_ctime < _SETTLED_SECONDS:
            return None
        return [status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns]


def _is_zip(location: Location) -> bool:
    return bool(location.member or location.language) or location.name.lower().endswith(".zip")


def is_packed(location: Location) -> bool:
    return _is_zip(location) or Path(location.name).suffix.lower() in DECOMPRESSORS


def member_names(archive: zipfile.ZipFile) -> list[str]:
    """Return an archive's files, without the hidden "._" twin that macOS adds to each."""
    files = (each.filename for each in archive.infolist() if not each.is_dir())
    return [name for name in files if not PurePosixPath(name).name.startswith("._")]


def _member(archive: zipfile.ZipFile, location: Location) -> str:
    names = member_names(archive)
    if location.language:
        suffixes = [name.rpartition(".")[2] for name in names]
        matching = [names[index] for index in best_fits(location.language, suffixes)]
    else:
        matching = [name for name in names if name == location.member]
    if len(matching) != 1:
        raise InputError(
            f"{location.shown} is a zip archive of {', '.join(names[:10])}. "
            "Name one of these, or one per language, in the source's `member`."
        )
    return matching[0]


def _copy_on_disk(stream: IO[bytes], stack: ExitStack) -> IO[bytes]:
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, copy, _BUFFER_BYTES)
    copy.seek(0)
    return copy


def _open_packed(location: Location) -> AbstractContextManager[Any]:
    return (
        remote.download(location.address)
        if location.is_remote
        else Path(location.address).open("rb")
    )


def _open_member(
    stream: IO[bytes], location: Location, stack: ExitStack
) -> tuple[IO[bytes], zipfile.ZipInfo]:
    archive = stack.enter_context(zipfile.ZipFile(stream))
    member = archive.getinfo(_member(archive, location))
    try:
        return stack.enter_context(archive.open(member)), member
    except RuntimeError as error:  # It is encrypted, or its compression is unsupported.
        raise InputError(f"{location} cannot be read: {error}. Unpack it first.") from None


def _decompressed(stream: IO[bytes], location: Location, must_seek: bool) -> IO[bytes]:
    if (suffix := Path(location.name).suffix.lower()) not in DECOMPRESSORS:
        return stream
    if must_seek:
        raise InputError(f"{location}: this format is compressed already. Decompress the file.")
    return DECOMPRESSORS[suffix](stream)


@contextmanager
def open_file(location: Location, must_seek: bool) -> Iterator[OpenFile]:
    is_zip = _is_zip(location)
    with explaining_read_errors(location), ExitStack() as stack:
        packed = stack.enter_context(_open_packed(location))
        hashed, member = HashingStream(packed, is_composite(location.sha256)), None
        stream: IO[bytes] = io.BufferedReader(hashed, _BUFFER_BYTES)
        buffered = stream  # Keep a reference, or garbage collection would close `hashed`.
        if is_zip or must_seek:
            if location.is_remote:
                stream = _copy_on_disk(buffered, stack)
            else:
                hashed.read_to_end()
                stream = stack.enter_context(_open_packed(location))
        if is_zip:
            stream, member = _open_member(stream, location, stack)
            if must_seek:  # Each backward seek in a member would unpack it again from its start.
                stream = _copy_on_disk(stream, stack)
        stream = _decompressed(stream, location, must_seek)
        yield OpenFile(stream, hashed, member.filename if member else None)
        hashed.read_to_end()
    check_digest(location, hashed.sha256.hexdigest())


@contextmanager
def open_start(
    location: Location, must_seek: bool
) -> Iterator[tuple[IO[bytes], Callable[[], float | None]]]:
    """Open a file to read only its start. Also yield a function that gives the share read so far.

    That share is unknown for a download.
    """
    is_zip, size = _is_zip(location), None
    with explaining_read_errors(location), ExitStack() as stack:
        stream = stack.enter_context(_open_packed(location))
        if location.is_remote:
            stream = io.BufferedReader(stream, _BUFFER_BYTES)
            stream = _copy_on_disk(stream, stack) if is_zip or must_seek else stream
        if is_zip:
            stream, member = _open_member(stream, location, stack)
            stream, size = _copy_on_disk(stream, stack) if must_seek else stream, member.file_size
        elif must_seek or not location.is_remote:
            size = os.fstat(stream.fileno()).st_size
        yield _decompressed(stream, location, must_seek), lambda: size and stream.tell() / size
