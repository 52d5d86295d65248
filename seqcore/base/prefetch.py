"""Runs calls in threads, a few ahead of the code that consumes their results."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

THREADS = min(os.cpu_count() or 1, 8)  # NumPy's and Arrow's kernels release the GIL.


def run_prefetched(
    calls: Iterable[Callable[[], T]], threads: int = THREADS
) -> Generator[T, None, None]:
    """Yield the calls' results in order. At most `threads` + 1 are held in memory at once."""
    with ThreadPoolExecutor(threads) as pool:
        ahead: deque[Future[T]] = deque()
        for call in calls:
            ahead.append(pool.submit(call))
            if len(ahead) > threads:
                yield ahead.popleft().result()
        yield from (each.result() for each in ahead)
