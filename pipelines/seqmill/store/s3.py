"""Requests to S3-compatible storage through s3fs, with retries and readable errors."""

import io
import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from email.utils import parsedate_to_datetime
from functools import cache
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

from seqmill.base.addresses import S3_SCHEME
from seqmill.base.credentials import without_credentials

log = logging.getLogger(__name__)

T = TypeVar("T")

# This variable passes the endpoint of the job's client to nodes that have none set.
_CLIENT_ENDPOINT = "SEQMILL_CLIENT_S3_ENDPOINT"
THREADS = 16
_OUTAGE_SECONDS = 600
# If a server has never answered, a wrong address is more likely than an outage.
_FIRST_CONTACT_SECONDS = 10
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5
_TRANSIENT_CODES = ("RequestTimeout", "ConditionalRequestConflict", "SlowDown")
_DELETES_AT_ONCE = 1000
_BLOCK_BYTES = 16 << 20

_is_known_to_answer = False


class ConditionError(OSError):
    """The object is not in the state that a conditional request asked for."""


class ObjectStat(NamedTuple):
    size: int
    etag: str
    age: float  # Seconds since the object was written, by the server's clock alone.
    content_encoding: str


def endpoint() -> str | None:
    names = "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", _CLIENT_ENDPOINT
    return next(filter(None, map(os.environ.get, names)), None)


def variables_for_nodes() -> dict[str, str]:
    return {_CLIENT_ENDPOINT: without_credentials(url)} if (url := endpoint()) else {}


def expect_answers() -> None:
    """Treat the server as known to work, so that even a first request waits out an outage."""
    global _is_known_to_answer
    _is_known_to_answer = True


@cache
def _filesystem(endpoint_url: str | None) -> Any:
    """Return a client with the usual AWS credentials, or an anonymous one if there are none."""
    import s3fs
    from aiobotocore.session import AioSession
    from fsspec.asyn import get_loop, sync

    session = AioSession()
    is_anonymous = sync(get_loop(), session.get_credentials) is None
    settings = {"retries": {"total_max_attempts": 1}, "max_pool_connections": 2 * THREADS}
    fs = s3fs.S3FileSystem(
        anon=is_anonymous,
        session=session,
        endpoint_url=endpoint_url,
        use_listings_cache=False,
        skip_instance_cache=True,
        config_kwargs=settings,
    )
    fs.retries, fs.read_timeout = 1, 60  # `_with_retries` does the retrying.
    fs.connect()
    return fs


def _response_of(error: BaseException) -> dict[str, Any]:
    return getattr(error.__cause__, "response", None) or getattr(error, "response", None) or {}


def _is_transient(error: Exception) -> bool:
    import aiohttp
    from botocore import exceptions

    if reply := _response_of(error):
        status = reply["ResponseMetadata"]["HTTPStatusCode"]
        return status >= 500 or status == 429 or reply["Error"].get("Code") in _TRANSIENT_CODES
    broken = exceptions.HTTPClientError, exceptions.ConnectionError, exceptions.IncompleteReadError
    return isinstance(error, (*broken, aiohttp.ClientError, ConnectionError, TimeoutError))


def _explained(error: Exception, address: str) -> Exception:
    from botocore.exceptions import BotoCoreError
    from s3fs.utils import FileExpired

    reply = _response_of(error)
    status = reply.get("ResponseMetadata", {}).get("HTTPStatusCode")
    if status == 412 or isinstance(error, FileExpired):
        return ConditionError(f"{address} has changed")
    if _is_transient(error):
        where = endpoint() or "Amazon S3"
        return ConnectionError(
            f"{where} does not answer for {address} ({error}). Check it and AWS_ENDPOINT_URL"
        )
    if isinstance(error, PermissionError | BotoCoreError):
        return PermissionError(
            f"{address} is refused ({error}). Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
            "or the machine's role"
        )
    if isinstance(error, FileNotFoundError) and reply:
        if reply["Error"].get("Code") != "NoSuchBucket":
            return FileNotFoundError(f"{address} does not exist")
        return OSError(f"The bucket of {address} does not exist. Correct its name, or create it")
    return error


def _with_retries(address: str, action: Callable[[Any], T]) -> T:
    started, pause = time.monotonic(), _FIRST_PAUSE
    while True:
        try:
            result = action(_filesystem(endpoint()))
        except Exception as error:
            if pause == _FIRST_PAUSE and _is_known_to_answer:
                started = time.monotonic()  # The outage begins at the first failure.
            patience = _OUTAGE_SECONDS if _is_known_to_answer else _FIRST_CONTACT_SECONDS
            if not _is_transient(error) or time.monotonic() - started > patience:
                raise _explained(error, address) from None
            if pause < _LONGEST_PAUSE <= 2 * pause and _is_known_to_answer:
                log.warning("The S3 server does not answer. Trying for %d s.", patience)
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)
        else:
            expect_answers()
            return result


def _split(address: str) -> tuple[str, str]:
    bucket, _, key = address.removeprefix(S3_SCHEME).partition("/")
    return bucket, key


def _request(method: str, address: str, **arguments: Any) -> dict[str, Any]:
    bucket, key = _split(address)
    where = {"Bucket": bucket} | ({"Key": key} if method.endswith("_object") else {})
    return _with_retries(address, lambda fs: fs.call_s3(method, **where, **arguments))


def read_with_etag(address: str, **conditions: str) -> tuple[bytes, str]:
    from fsspec.asyn import sync

    def get(fs: Any) -> tuple[bytes, str]:
        bucket, key = _split(address)
        reply = fs.call_s3("get_object", Bucket=bucket, Key=key, **conditions)
        return sync(fs.loop, reply["Body"].read), reply["ETag"]

    return _with_retries(address, get)


def read(address: str) -> bytes:
    return read_with_etag(address)[0]


def write(address: str, data: bytes, **conditions: str) -> str:
    """Write an object and return its ETag. A condition is `IfNoneMatch="*"` or `IfMatch=etag`."""
    return str(_request("put_object", address, Body=data, **conditions)["ETag"])


def upload(file: Path, address: str) -> None:
    """Upload a file. The object appears whole or not at all."""
    _with_retries(address, lambda fs: fs.put_file(str(file), address, ContentType=""))


def _read_range(address: str, start: int, end: int) -> bytes:
    return _with_retries(address, lambda fs: fs.cat_file(address, start=start, end=end))


def download(address: str, size: int, target: Path) -> None:
    """Download in blocks. After a break, s3fs's `get_file` would start again from byte 0."""
    with target.open("wb") as file:
        for start in range(0, size, _BLOCK_BYTES):
            file.write(_read_range(address, start, min(start + _BLOCK_BYTES, size)))


def stat(address: str) -> ObjectStat:
    reply = _request("head_object", address)
    now = parsedate_to_datetime(reply["ResponseMetadata"]["HTTPHeaders"]["date"])
    age = (now - reply["LastModified"]).total_seconds()
    return ObjectStat(reply["ContentLength"], reply["ETag"], age, reply.get("ContentEncoding", ""))


def exists(address: str) -> bool:
    try:
        stat(address)
    except FileNotFoundError:
        return False
    return True


def open_stream(address: str) -> IO[bytes]:
    """Open an existing object. Reads wait out an outage, and fail if the object has changed."""
    file = _with_retries(address, lambda fs: fs.open(address, cache_type="none"))
    fetch = file.cache.fetcher  # Each read goes through this function, which requests a range.
    file.cache.fetcher = lambda start, end: _with_retries(address, lambda _: fetch(start, end))
    return io.BufferedReader(file, _BLOCK_BYTES)


def _pages(folder: str, **arguments: Any) -> Iterator[tuple[dict[str, Any], int]]:
    """Yield each page of a listing, with the length of the folder's prefix in its keys."""
    prefix = _split(folder.rstrip("/") + "/")[1]
    while True:
        page = _request("list_objects_v2", folder, Prefix=prefix, **arguments)
        yield page, len(prefix)
        if not page.get("IsTruncated"):
            return
        arguments["ContinuationToken"] = page["NextContinuationToken"]


def objects(folder: str) -> dict[str, tuple[int, str]]:
    """Return the size and ETag of each object below the folder, by its relative name."""
    return {
        each["Key"][start:]: (each["Size"], each["ETag"])
        for page, start in _pages(folder)
        for each in page.get("Contents", ())
        if not each["Key"].endswith("/")
    }


def children(folder: str) -> list[str]:
    names = {
        each[field][start:].rstrip("/")
        for page, start in _pages(folder, Delimiter="/")
        for kind, field in (("Contents", "Key"), ("CommonPrefixes", "Prefix"))
        for each in page.get(kind, ())
    }
    return sorted(names - {""})


def delete(addresses: Sequence[str]) -> None:
    """Delete objects, which must all be in one bucket. Missing ones are ignored."""
    for start in range(0, len(addresses), _DELETES_AT_ONCE):
        keys = [{"Key": _split(each)[1]} for each in addresses[start : start + _DELETES_AT_ONCE]]
        reply = _request("delete_objects", addresses[0], Delete={"Objects": keys, "Quiet": True})
        for failure in reply.get("Errors", ()):
            raise PermissionError(f"{failure['Key']} cannot be deleted: {failure['Message']}")
