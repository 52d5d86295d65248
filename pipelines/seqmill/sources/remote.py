"""Files behind an http(s) or s3 address."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import requests
from pyarrow import fs

_TIMEOUT_SECONDS = 60
# Otherwise a server may compress the file on the way, and its digest would not be the file's.
_AS_STORED = {"Accept-Encoding": "identity"}
_S3 = "s3://"


def is_s3(address: str) -> bool:
    return address.startswith(_S3)


def is_url(address: str) -> bool:
    return is_s3(address) or address.lower().startswith(("http://", "https://"))


@cache
def _bucket(name: str) -> fs.FileSystem:
    """Credentials, and an endpoint other than Amazon's, come from the usual AWS variables."""
    if endpoint := os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL"):
        return fs.S3FileSystem(endpoint_override=endpoint)  # Amazon is not asked for its region.
    return fs.FileSystem.from_uri(_S3 + name)[0]


def _on_s3(address: str) -> tuple[fs.FileSystem, str]:
    path = address.removeprefix(_S3)
    return _bucket(path.partition("/")[0]), path


def objects_under(folder: str) -> list[str]:
    files, path = _on_s3(folder)
    found = files.get_file_info(fs.FileSelector(path, allow_not_found=True, recursive=True))
    return sorted(_S3 + each.path for each in found if each.is_file)


def etag(address: str) -> str | None:
    if is_s3(address):
        files, path = _on_s3(address)
        with files.open_input_file(path) as file:
            return file.metadata().get("ETag", b"").decode() or None
    reply = requests.head(
        address, headers=_AS_STORED, allow_redirects=True, timeout=_TIMEOUT_SECONDS
    )
    return reply.headers.get("ETag") if reply.ok else None


@contextmanager
def download(address: str) -> Iterator[Any]:
    if is_s3(address):
        files, path = _on_s3(address)
        with files.open_input_stream(path, compression=None) as stream:
            yield stream
        return
    with requests.get(address, headers=_AS_STORED, stream=True, timeout=_TIMEOUT_SECONDS) as reply:
        reply.raise_for_status()
        yield reply.raw
