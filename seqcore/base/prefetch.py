"""Work in threads, a few calls ahead of whoever takes the results."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

THREADS = min(os.cpu_count() or 1, 8)  # NumPy's and Arrow's kernels free the interpreter.


def in_order(calls: Iterable[Callable[[], T]], threads: int = THREADS) -> Iterator[T]:
    """Only one call more than there are threads is held, so that none pile up in memory."""
    with ThreadPoolExecutor(threads) as pool:
        ahead: deque[Future[T]] = deque()
        for call in calls:
            ahead.append(pool.submit(call))
            if len(ahead) > threads:
                yield ahead.popleft().result()
        yield from (each.result() for each in ahead)
