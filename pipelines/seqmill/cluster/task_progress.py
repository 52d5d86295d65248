"""How far running tasks have come. They post it in Ray's key-value store, for the driver."""

import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from seqcore.base.work_done import reporting_to
from seqmill.cluster import ray_internals

ShowProgress = Callable[[int, int], None]  # It takes a task's index, and the amount done so far.

_SECONDS_BETWEEN_POSTS = 2  # A shorter task posts nothing.
_MOST_READ = 64  # With more tasks at once, those that finish keep a bar moving.


@contextmanager
def posting(key: str) -> Iterator[None]:
    """In a task: post what the block reports as done."""
    done, posted_at, has_posted = 0, time.monotonic(), False

    def add(amount: int) -> None:
        nonlocal done, posted_at, has_posted
        done += amount
        if time.monotonic() - posted_at > _SECONDS_BETWEEN_POSTS:
            posted_at, has_posted = time.monotonic(), True
            ray_internals.put_value(key, str(done))

    try:
        with reporting_to(add):
            yield
    finally:
        if has_posted:
            ray_internals.delete_value(key)


class ProgressBoard:
    """On the driver: the place where one group of tasks post."""

    def __init__(self, show: ShowProgress | None) -> None:
        self._show, self._prefix = show, f"seqmill/progress/{uuid.uuid4().hex}/"
        self._read_at = time.monotonic()

    def key(self, index: int) -> str:
        return f"{self._prefix}{index}"

    def read(self) -> None:
        """Show the latest posts, unless that was done a moment ago."""
        if self._show and time.monotonic() - self._read_at > _SECONDS_BETWEEN_POSTS:
            for key, value in ray_internals.values_under(self._prefix, _MOST_READ):
                self._show(int(key.removeprefix(self._prefix)), int(value))
            self._read_at = time.monotonic()
