"""A lock on S3: an object that its holder keeps renewing, and that expires otherwise."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from itertools import count

from seqcore.base.background import in_background
from seqcore.base.errors import SeqmillError
from seqmill.store import s3

log = logging.getLogger(__name__)

SECONDS = 60.0
_RENEWALS = 6  # Per lifetime of a lease.
_LONGEST_PAUSE = 2


def _expired_etag(address: str) -> str | None:
    stat = s3.stat(address)
    return stat.etag if stat.age > SECONDS else None


def is_held(address: str) -> bool:
    try:
        return _expired_etag(address) is None
    except FileNotFoundError:
        return False


class _Lease:
    def __init__(self, address: str) -> None:
        self._address, self._owner, self._writes = address, uuid.uuid4().hex, count()
        self._etag = ""
        self._is_lost = False
        self._released = threading.Event()
        self._renewing = threading.Thread(target=self._keep_renewing, daemon=True)

    def _write(self, **condition: str) -> bool:
        # Each write has new text and so a new ETag, which stops a takeover of a renewed lease.
        text = f"{self._owner} {next(self._writes)}".encode()
        with suppress(FileNotFoundError):
            try:
                self._etag = s3.write(self._address, text, **condition)
            except s3.ConditionError:
                # If a reply was lost, the retry conflicts with this owner's own write.
                current, self._etag = s3.read_with_etag(self._address)
                return current.startswith(self._owner.encode())
            return True
        return False

    def _try_to_take(self) -> bool:
        with suppress(FileNotFoundError):
            if self._write(IfNoneMatch="*"):
                return True
            if etag := _expired_etag(self._address):
                return self._write(IfMatch=etag)
        return False

    def take(self, waiting_for: str) -> None:
        pause = 0.05
        while not self._try_to_take():
            if pause < _LONGEST_PAUSE <= 2 * pause:
                log.info("Waiting for %s.", waiting_for)
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)
        self._renewing.start()

    def _keep_renewing(self) -> None:
        while not self._is_lost and not self._released.wait(SECONDS / _RENEWALS):
            with suppress(OSError):
                self._is_lost = not self._write(IfMatch=self._etag)

    def confirm(self) -> None:
        if self._is_lost:
            raise SeqmillError(
                f"Another job took over {self._address}, as this one could not reach the store "
                f"for {SECONDS:.0f} s. The same command goes on from that job's work."
            )

    def release(self, has_failed: bool) -> None:
        """Delete the lease. After a failure, give up soon if S3 is down, and let it expire."""
        self._released.set()

        def delete() -> None:
            self._renewing.join()
            with suppress(OSError):
                if not self._is_lost and s3.stat(self._address).etag == self._etag:
                    s3.delete([self._address])

        wait([in_background(delete)], _LONGEST_PAUSE if has_failed else SECONDS)


@contextmanager
def held(address: str, waiting_for: str) -> Iterator[Callable[[], None]]:
    lease, has_failed = _Lease(address), True
    lease.take(waiting_for)
    try:
        yield lease.confirm
        has_failed = False
    finally:
        lease.release(has_failed)
