"""Objects on S3-compatible storage. A request that fails for a passing reason is made again."""

import io
import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from email.utils import parsedate_to_datetime
from functools import cache, partial
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

from seqmill.base.credentials import without_credentials

log = logging.getLogger(__name__)

T = TypeVar("T")

SCHEME = "s3://"
# The endpoint of whoever started the job, for nodes that have none of their own.
_CLIENTS_ENDPOINT = "SEQMILL_CLIENT_S3_ENDPOINT"
THREADS = 16
_OUTAGE_SECONDS = 600
# A server that has never answered is more likely misnamed than down.
_FIRST_CONTACT_SECONDS = 10
_LONGEST_PAUSE = 5
_PASSING = ("RequestTimeout", "ConditionalRequestConflict", "SlowDown")
_DELETES_AT_ONCE = 1000
_BLOCK_BYTES = 16 << 20

_is_known_to_answer = False


class ConditionError(OSError):
    """The object is not in the state that a conditional request asked for."""


class Listed(NamedTuple):
    size: int
    etag: str


def endpoint() -> str | None:
    names = "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", _CLIENTS_ENDPOINT
    return next(filter(None, map(os.environ.get, names)), None)


def variables_for_nodes() -> dict[str, str]:
    return {_CLIENTS_ENDPOINT: without_credentials(own)} if (own := endpoint()) else {}


def expect_answers() -> None:
    """Wait through an outage from the first request on, as another process has had answers."""
    global _is_known_to_answer
    _is_known_to_answer = True


@cache
def _files(endpoint_url: str | None) -> Any:
    """Credentials come from the usual AWS variables, files and roles.

    Where there are none, requests go unsigned, which is how a public bucket is read.
    """
    import s3fs
    from aiobotocore.session import AioSession
    from fsspec.asyn import get_loop, sync

    session = AioSession()
    is_anonymous = sync(get_loop(), session.get_credentials) is None
    settings = {"retries": {"total_max_attempts": 1}, "max_pool_connections": 2 * THREADS}
    files = s3fs.S3FileSystem(
        anon=is_anonymous,
        session=session,
        endpoint_url=endpoint_url,
        use_listings_cache=False,
        skip_instance_cache=True,
        config_kwargs=settings,
    )
    files.retries, files.read_timeout = 1, 60
    files.connect()
    return files


def _reply_to(error: BaseException) -> dict[str, Any]:
    return getattr(error.__cause__, "response", None) or getattr(error, "response", None) or {}


def _is_transient(error: Exception) -> bool:
    import aiohttp
    from botocore import exceptions

    if reply := _reply_to(error):
        status = reply["ResponseMetadata"]["HTTPStatusCode"]
        return status >= 500 or status == 429 or reply["Error"].get("Code") in _PASSING
    broken = exceptions.HTTPClientError, exceptions.ConnectionError, exceptions.IncompleteReadError
    return isinstance(error, (*broken, aiohttp.ClientError, ConnectionError, TimeoutError))


def _explained(error: Exception, address: str) -> Exception:
    from botocore.exceptions import BotoCoreError

    reply = _reply_to(error)
    if reply.get("ResponseMetadata", {}).get("HTTPStatusCode") == 412:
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
        is_bucket = reply["Error"].get("Code") == "NoSuchBucket"
        return (
            OSError(f"The bucket of {address} does not exist. Correct its name, or create it")
            if is_bucket
            else FileNotFoundError(f"{address} does not exist")
        )
    return error


def _with_retries(address: str, action: Callable[[Any], T]) -> T:
    started, pause = time.monotonic(), 0.1
    while True:
        try:
            result = action(_files(endpoint()))
        except Exception as error:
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
    bucket, _, key = address.removeprefix(SCHEME).partition("/")
    return bucket, key


def _request(method: str, address: str, **arguments: Any) -> dict[str, Any]:
    bucket, key = _split(address)
    where = {"Bucket": bucket} | ({"Key": key} if method.endswith("_object") else {})
    return _with_retries(address, lambda files: files.call_s3(method, **where, **arguments))


def read_with_etag(address: str, **conditions: str) -> tuple[bytes, str]:
    from fsspec.asyn import sync

    def get(files: Any) -> tuple[bytes, str]:
        bucket, key = _split(address)
        reply = files.call_s3("get_object", Bucket=bucket, Key=key, **conditions)
        return sync(files.loop, reply["Body"].read), reply["ETag"]

    return _with_retries(address, get)


def read(address: str) -> bytes:
    return read_with_etag(address)[0]


def write(address: str, data: bytes, **conditions: str) -> str:
    """Return the ETag. The conditions are `IfNoneMatch="*"` and `IfMatch=etag`."""
    return str(_request("put_object", address, Body=data, **conditions)["ETag"])


def upload(file: Path, address: str) -> None:
    """The object appears whole, or not at all."""
    _with_retries(address, lambda files: files.put_file(str(file), address, ContentType=""))


def download(address: str, size: int, target: Path) -> None:
    with target.open("wb") as file:
        for start in range(0, size, _BLOCK_BYTES):
            end = min(start + _BLOCK_BYTES, size) - 1
            file.write(read_with_etag(address, Range=f"bytes={start}-{end}")[0])


def describe(address: str) -> tuple[Listed, float]:
    """Also return the seconds since the object was written, by the server's clock alone."""
    reply = _request("head_object", address)
    now = parsedate_to_datetime(reply["ResponseMetadata"]["HTTPHeaders"]["date"])
    age = (now - reply["LastModified"]).total_seconds()
    return Listed(reply["ContentLength"], reply["ETag"]), age


def content_encoding(address: str) -> str:
    return str(_request("head_object", address).get("ContentEncoding", ""))


def exists(address: str) -> bool:
    try:
        describe(address)
    except FileNotFoundError:
        return False
    return True


class _Blocks(io.RawIOBase):
    """Reads one version of an object, a request at a time, so that an outage loses nothing."""

    def __init__(self, address: str) -> None:
        self._size, etag = describe(address)[0]
        self._get, self._position = partial(read_with_etag, address, IfMatch=etag), 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = min(len(buffer), self._size - self._position)
        if count:
            buffer[:count] = self._get(
                Range=f"bytes={self._position}-{self._position + count - 1}"
            )[0]
        self._position += count
        return count


def open_stream(address: str) -> IO[bytes]:
    return io.BufferedReader(_Blocks(address), _BLOCK_BYTES)


def _pages(folder: str, **arguments: Any) -> Iterator[tuple[dict[str, Any], int]]:
    """Yield each page of a listing, and the length of the folder's part of a key."""
    prefix = _split(folder.rstrip("/") + "/")[1]
    while True:
        page = _request("list_objects_v2", folder, Prefix=prefix, **arguments)
        yield page, len(prefix)
        if not page.get("IsTruncated"):
            return
        arguments["ContinuationToken"] = page["NextContinuationToken"]


def objects(folder: str) -> dict[str, Listed]:
    """Return all that is below the folder, by relative name."""
    return {
        each["Key"][start:]: Listed(each["Size"], each["ETag"])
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
    """They are of one bucket, and need not exist."""
    for start in range(0, len(addresses), _DELETES_AT_ONCE):
        keys = [{"Key": _split(each)[1]} for each in addresses[start : start + _DELETES_AT_ONCE]]
        reply = _request("delete_objects", addresses[0], Delete={"Objects": keys, "Quiet": True})
        for failure in reply.get("Errors", ()):
            raise PermissionError(f"{failure['Key']} cannot be deleted: {failure['Message']}")
