"""HTTP downloads that survive a busy server and a broken connection.

urllib3 retries a request that fails, but neither it nor fsspec resumes a body that breaks off. This
module does: with a range request if the server can show that the file is unchanged, and otherwise
by downloading the file again.
"""

import hashlib
import io
import logging
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any

import requests
from requests.adapters import HTTPAdapter
from urllib3 import BaseHTTPResponse, Retry
from urllib3.exceptions import HTTPError, ProtocolError, ReadTimeoutError, SSLError

from seqcore.base.errors import InputError
from seqmill.base.credentials import HIDDEN, has_hidden_values, redact, shown_url

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 60
_LONGEST_WAIT_SECONDS = 300
_BLOCK_BYTES = 1 << 20
_CONNECTION_ERRORS = (ProtocolError, ReadTimeoutError, SSLError, requests.ConnectionError)

# Takes a body and its Content-Encoding, and returns the file.
Decode = Callable[[io.BufferedReader, str], IO[bytes]]


class _RetryWithWaitLimit(Retry):
    def get_retry_after(self, response: BaseHTTPResponse) -> float | None:
        seconds = super().get_retry_after(response)
        if seconds and seconds > _LONGEST_WAIT_SECONDS:
            raise OSError(f"the server answers {response.status}, and asks to wait {seconds:.0f} s")
        return seconds


# A server that cannot be reached at all is more likely misnamed than down, so it gets few tries.
_REQUEST_RETRY = _RetryWithWaitLimit(
    total=5,
    connect=2,
    other=0,
    backoff_factor=0.5,
    status_forcelist=(408, 429, 500, 502, 503, 504),
    raise_on_status=False,
)
# The count of retries starts again whenever a read delivers new bytes.
_BODY_RETRY = Retry(total=4, backoff_factor=0.25)


def _without_queries(text: str) -> str:
    """Hide queries also in addresses with no host, which urllib3 logs and `redact` would miss."""
    return redact(re.sub(r"\?\S+", f"?{HIDDEN}", text))


def _hide_queries(record: logging.LogRecord) -> bool:
    record.msg, record.args = _without_queries(record.getMessage()), ()
    return True


for _module in ("connection", "connectionpool", "util.retry"):
    logging.getLogger(f"urllib3.{_module}").addFilter(_hide_queries)


@contextmanager
def _session(address: str, retry: Retry = _REQUEST_RETRY) -> Iterator[requests.Session]:
    if has_hidden_values(address):
        raise InputError(
            f"{address} has {HIDDEN} where seqmill hid a user, a password or a query's values. "
            "Put the whole address back in the source's `path`, or in data.root."
        )
    try:
        with requests.Session() as session:
            # A server that compresses on the fly usually cannot resume a download.
            session.headers["Accept-Encoding"] = "identity"
            for scheme in ("http://", "https://"):
                session.mount(scheme, HTTPAdapter(max_retries=retry))
            yield session
    except (requests.RequestException, HTTPError) as error:
        raise OSError(_without_queries(str(error).replace(address, shown_url(address)))) from None


def _get(session: requests.Session, address: str, headers: Mapping[str, str]) -> requests.Response:
    return session.get(address, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS)


def _require_ok(reply: requests.Response) -> None:
    if not reply.ok:
        reply.close()
        raise OSError(f"the server answers {reply.status_code} {reply.reason}")


def etag(address: str) -> str | None:
    # Some servers fail every HEAD request, so retry only once. The download gets more tries.
    with _session(address, _REQUEST_RETRY.new(status=1)) as session:
        reply = session.head(address, allow_redirects=True, timeout=_TIMEOUT_SECONDS)
    return reply.headers.get("ETag") if reply.ok else None


def _validator(headers: Mapping[str, str]) -> str | None:
    """Return a value for If-Range that identifies the file's exact bytes, if there is one."""
    if (tag := headers.get("ETag")) and not tag.startswith("W/"):
        return tag
    modified = headers.get("Last-Modified")
    # A file that was written in this second may change again under the same date.
    return modified if modified != headers.get("Date") else None


class _ResumableBody(io.RawIOBase):
    """A reply's body, not yet decoded. After a break, a range request fetches the rest."""

    def __init__(self, session: requests.Session, address: str) -> None:
        self._session, self._address = session, address
        self._reply = _get(session, address, {})
        _require_ok(self._reply)
        self.headers = self._reply.headers
        self._position = self._reply_start = 0
        self._size = self._reply.raw.length_remaining

    def readable(self) -> bool:
        return True

    def close(self) -> None:
        if hasattr(self, "_reply"):  # The first request may have failed.
            self._reply.close()
        super().close()

    def _resume(self) -> bool:
        validator = _validator(self.headers)
        if not validator or self._position == self._reply_start:
            return False
        self._reply.close()
        headers = {"Range": f"bytes={self._position}-", "If-Range": validator}
        self._reply = reply = _get(self._session, self._address, headers)
        self._reply_start = self._position
        span = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", reply.headers.get("Content-Range", ""))
        if reply.status_code != 206 or not span or int(span[1]) != self._position:
            return False
        # Not every server heeds If-Range, so also compare the reply's headers with the first's.
        names = ("ETag", "Last-Modified", "Content-Encoding")
        is_same = all(reply.headers.get(name) in (None, self.headers.get(name)) for name in names)
        known_size, self._size = self._size, int(span[2])
        return is_same and known_size in (None, self._size)

    def readinto(self, buffer: Any) -> int:
        while True:
            try:
                # Unlike `read`, `read1` loses none of the bytes that came before a break.
                data = self._reply.raw.read1(len(buffer))
                if not data and self._position < (self._size or 0):
                    raise ProtocolError("the server sent only a part of the file")
            except _CONNECTION_ERRORS:
                if not self._resume():
                    raise
            else:
                buffer[: len(data)] = data
                self._position += len(data)
                return len(data)


class _RestartableDownload(io.RawIOBase):
    """A decoded file. If its body cannot be resumed, it is fetched again from its start."""

    def __init__(self, session: requests.Session, address: str, decode: Decode) -> None:
        self._session, self._address, self._decode = session, address, decode
        self._body: _ResumableBody | None = None
        self._file: IO[bytes] | None = None
        self._position, self._digest = 0, hashlib.sha256()

    def readable(self) -> bool:
        return True

    def close(self) -> None:
        if self._body:
            self._body.close()
        super().close()

    def _open_at_position(self) -> IO[bytes]:
        """Start a download, and skip the bytes already delivered, checking that they are equal."""
        if self._body:
            self._body.close()
        self._body = body = _ResumableBody(self._session, self._address)
        file = self._decode(io.BufferedReader(body), body.headers.get("Content-Encoding", ""))
        digest, left = hashlib.sha256(), self._position
        while left and (block := file.read(min(left, _BLOCK_BYTES))):
            digest.update(block)
            left -= len(block)
        if digest.digest() != self._digest.digest():
            raise InputError(
                f"{shown_url(self._address)} changed while it was downloaded. Run the job again."
            )
        return file

    def readinto(self, buffer: Any) -> int:
        retry = _BODY_RETRY
        while True:
            try:
                self._file = self._file or self._open_at_position()
                data = self._file.read(len(buffer))
                break
            except _CONNECTION_ERRORS as error:
                if not self._body or not retry.total:  # urllib3 already retried the first request.
                    raise
                self._file, retry = None, retry.increment()
                log.debug("%s broke off (%s).", shown_url(self._address), type(error).__name__)
                retry.sleep()
        buffer[: len(data)] = data
        self._position += len(data)
        self._digest.update(data)
        return len(data)


@contextmanager
def download(address: str, decode: Decode) -> Iterator[io.RawIOBase]:
    with _session(address) as session, _RestartableDownload(session, address, decode) as file:
        yield file


def last_bytes(address: str, count: int) -> tuple[int, bytes] | None:
    """Return the file's size and its last bytes, or None if the server does not send ranges."""
    with (
        _session(address) as session,
        _get(session, address, {"Range": f"bytes=-{count}"}) as reply,
    ):
        span = re.fullmatch(r"bytes \d+-(\d+)/(\d+)", reply.headers.get("Content-Range", ""))
        is_plain = reply.headers.get("Content-Encoding", "identity") == "identity"
        if reply.status_code != 206 or not span or int(span[1]) + 1 != int(span[2]) or not is_plain:
            return None
        try:
            return int(span[2]), reply.raw.read(count)
        except _CONNECTION_ERRORS:
            return None
