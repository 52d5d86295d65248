"""Reading a file at an http(s) or s3 address, as the bytes that a saved copy would have."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from urllib3 import HTTPResponse

from seqmill.base.addresses import is_s3
from seqmill.sources.files import http
from seqmill.store import s3

_GZIP_MAGIC = b"\x1f\x8b"
_OPENING_BYTES = 4096


def etag(address: str) -> str | None:
    return s3.stat(address).etag if is_s3(address) else http.etag(address)


class _PrefixedStream(io.RawIOBase):
    """A stream whose first bytes, which were read to look at them, are put back."""

    def __init__(self, opening: bytes, rest: Any) -> None:
        self._opening, self._rest = io.BytesIO(opening), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._opening.readinto(buffer) or int(self._rest.readinto(buffer))


def _decoded(body: Any, encoding: str, is_gzip_file: bool) -> Any:
    """Undo the Content-Encoding, so that the file's digest equals that of a saved copy."""
    encoding = encoding.strip().lower()
    if encoding in ("", "identity"):
        return body
    if encoding not in ("gzip", "x-gzip"):
        return HTTPResponse(body, {"Content-Encoding": encoding}, preload_content=False)
    if is_gzip_file:
        # Most servers send this header to describe the .gz file itself. A few compress it twice.
        opening = body.read(_OPENING_BYTES)
        body = io.BufferedReader(_PrefixedStream(opening, body))
        if zlib.decompressobj(wbits=31).decompress(opening, 2) != _GZIP_MAGIC:
            return body
    return gzip.open(body)  # Unlike urllib3, gzip notices a stream that ends too soon.


@contextmanager
def download(address: str) -> Iterator[Any]:
    path = address if is_s3(address) else urlsplit(address).path
    decode = partial(_decoded, is_gzip_file=path.lower().endswith(".gz"))
    if is_s3(address):
        encoding = s3.stat(address).content_encoding  # First, since it reports a missing object.
        yield decode(s3.open_stream(address), encoding)
    else:
        with http.download(address, decode) as file:
            yield file


def last_bytes(address: str, count: int) -> tuple[int, bytes]:
    """Return the file's size and its last bytes."""
    if is_s3(address):
        size = s3.stat(address).size
        asked = f"bytes={max(size - count, 0)}-"
        return size, s3.read_with_etag(address, Range=asked)[0] if size else b""
    if size_and_tail := http.last_bytes(address, count):
        return size_and_tail
    size, tail = 0, b""
    with download(address) as file:
        while block := file.read(count):
            size, tail = size + len(block), (tail + block)[-count:]
    return size, tail
