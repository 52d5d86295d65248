"""Opening a local or remote file, compressed or not, as a stream of bytes."""

import hashlib
import io
import shutil
import tempfile
import time
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from errno import EDQUOT, ENOSPC
from pathlib import Path, PurePosixPath
from typing import IO, Any

import urllib3

from seqcore.base.compression import DECOMPRESSORS, READ_ERRORS
from seqcore.base.errors import InputError
from seqcore.text.languages import best_fits
from seqmill.base.credentials import redact, slow_digest
from seqmill.sources.files import remote
from seqmill.sources.files.locate import Location

_BUFFER_BYTES = 1 << 20
# A file's ctime ticks coarsely, so one that changed just now may change again unnoticed.
_SETTLED_SECONDS = 2
_ZIP_ERRORS = (zipfile.BadZipFile, NotImplementedError)  # The second is for an unknown feature.
_READ_ERRORS = (*READ_ERRORS, *_ZIP_ERRORS, UnicodeError, urllib3.exceptions.HTTPError)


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

    def read_to_end(self) -> None:
        while self.read(_BUFFER_BYTES):
            pass


@dataclass(frozen=True)
class Opened:
    stream: IO[bytes]
    fingerprint: Fingerprint  # Of the stored bytes. It is whole once the file is closed.
    member: str | None


@contextmanager
def explained(location: Location) -> Iterator[None]:
    try:
        yield
    except _READ_ERRORS as error:
        if getattr(error, "errno", None) in (ENOSPC, EDQUOT):
            raise  # The store's disk is full; the input is sound.
        fix = (
            "Check the address, or download the file and name the copy."
            if location.is_remote
            else "Check that it is whole and readable, and that its suffix and `encoding` fit it."
        )
        raise InputError(f"{location} cannot be read: {redact(str(error))}. {fix}") from None


def version_stamp(location: Location) -> list[Any] | None:
    """Return what changes whenever the file's content does, if that can be known unread."""
    with explained(location):
        if location.is_remote:
            if location.sha256:
                return [location.sha256]
            # An ETag only tells the versions of one address apart, and its query is part of it.
            address, tag = location.address, remote.etag(location.address)
            is_public = location.shown == address
            return [address if is_public else slow_digest(address), tag] if tag else None
        status = Path(location.address).stat()
        if time.time() - status.st_ctime < _SETTLED_SECONDS:
            return None
        return [status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns]


def member_names(archive: zipfile.ZipFile) -> list[str]:
    """Leave out folders, and the hidden twin that macOS adds to each file."""
    files = (each.filename for each in archive.infolist() if not each.is_dir())
    return [name for name in files if not PurePosixPath(name).name.startswith("._")]


def _member(archive: zipfile.ZipFile, location: Location) -> str:
    names = member_names(archive)
    if location.language:
        suffixes = [name.rpartition(".")[2] for name in names]
        found = [names[index] for index in best_fits(location.language, suffixes)]
    else:
        found = [name for name in names if name == location.member]
    if len(found) != 1:
        raise InputError(
            f"{location.shown} is a zip archive of {', '.join(names[:10])}. "
            "Name one of these, or one per language, in the source's `member`."
        )
    return found[0]


def _copy_on_disk(stream: IO[bytes], stack: ExitStack) -> IO[bytes]:
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, copy, _BUFFER_BYTES)
    copy.seek(0)
    return copy


@contextmanager
def open_file(location: Location, must_seek: bool) -> Iterator[Opened]:
    suffix = Path(location.name).suffix.lower()
    is_zip = bool(location.member or location.language) or suffix == ".zip"
    with explained(location), ExitStack() as stack:
        stored = stack.enter_context(
            remote.download(location.address)
            if location.is_remote
            else Path(location.address).open("rb")  # noqa: SIM115
        )
        fingerprint, member = Fingerprint(stored), None
        stream: IO[bytes] = io.BufferedReader(fingerprint, _BUFFER_BYTES)
        buffered = stream  # Once unreferenced, it would close the fingerprint.
        if is_zip or must_seek:
            if location.is_remote:
                stream = _copy_on_disk(buffered, stack)
            else:
                fingerprint.read_to_end()
                stream = stack.enter_context(Path(location.address).open("rb"))
        if is_zip:
            archive = stack.enter_context(zipfile.ZipFile(stream))
            member = _member(archive, location)
            try:
                stream = stack.enter_context(archive.open(member))
            except RuntimeError as error:  # It is encrypted, or packed by a method unknown here.
                raise InputError(f"{location} cannot be read: {error}. Unpack it first.") from None
            if must_seek:  # Each step back in a member would unpack it again from its start.
                stream = _copy_on_disk(stream, stack)
        if suffix in DECOMPRESSORS:
            if must_seek:
                raise InputError(f"{location}: this format packs itself. Decompress the file.")
            stream = DECOMPRESSORS[suffix](stream)
        yield Opened(stream, fingerprint, member)
        fingerprint.read_to_end()
    if location.sha256 not in (None, found := fingerprint.sha256.hexdigest()):
        raise InputError(
            f"{location.shown} has the SHA-256 {found}, and the job expects {location.sha256}. "
            "Fetch the file again, or correct the source's `sha256`."
        )
