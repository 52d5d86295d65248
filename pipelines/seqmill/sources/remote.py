"""Files behind an http(s) or s3 address."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import requests

from seqmill import s3

_TIMEOUT_SECONDS = 60
# Otherwise a server may compress the file on the way, and its digest would not be the file's.
_AS_STORED = {"Accept-Encoding": "identity"}


def is_url(address: str) -> bool:
    return s3.is_s3(address) or address.lower().startswith(("http://", "https://"))


def etag(address: str) -> str | None:
    if s3.is_s3(address):
        return s3.describe(address)[0].etag
    reply = requests.head(
        address, headers=_AS_STORED, allow_redirects=True, timeout=_TIMEOUT_SECONDS
    )
    return reply.headers.get("ETag") if reply.ok else None


@contextmanager
def download(address: str) -> Iterator[Any]:
    if s3.is_s3(address):
        yield s3.open_stream(address)
        return
    with requests.get(address, headers=_AS_STORED, stream=True, timeout=_TIMEOUT_SECONDS) as reply:
        reply.raise_for_status()
        yield reply.raw
