"""Searches several batches at once on a CPU, since one step is too small to use many threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass, field
from threading import Barrier, Event
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from seqcore.decoding.interface import Decoder, S
from seqcore.models.kernels import native

_MAX_BATCHES_AT_ONCE = 4  # Each batch has its own key-value cache, and all share the GIL.

T = TypeVar("T")


@dataclass(frozen=True)
class CancellableDecoder(Generic[S]):
    """Lets the main thread, which alone gets Ctrl-C, end a search that runs in another thread."""

    decoder: Decoder[S]
    cancelled: Event = field(default_factory=Event)

    def start(self, source: Tensor) -> S:
        return self.decoder.start(source)

    def advance(self, state: S, tokens: Tensor) -> tuple[Tensor, S]:
        if self.cancelled.is_set():
            raise CancelledError
        return self.decoder.advance(state, tokens)


def map_in_threads(
    work: Callable[[np.ndarray], T],
    batches: Sequence[np.ndarray],
    device: torch.device,
    cancelled: Event,
) -> list[T]:
    """Return `work(batch)` for each batch. On an error or Ctrl-C, set `cancelled`."""
    threads = torch.get_num_threads()
    at_once = min(threads, len(batches), _MAX_BATCHES_AT_ONCE)
    # Autocast holds only in the thread that turned it on.
    if at_once < 2 or device.type != "cpu" or torch.is_autocast_enabled("cpu"):
        return list(map(work, batches))
    native.library()  # Build the kernels once here, rather than in every thread.
    barrier = Barrier(at_once + 1)

    def set_thread_count() -> None:
        torch.get_num_threads()  # torch resets a thread's count on its first call.
        torch.set_num_threads(threads // at_once)
        barrier.wait()
        barrier.wait()  # Wait until the caller has restored its own count.

    with ThreadPoolExecutor(at_once, initializer=set_thread_count) as pool:
        try:
            results = pool.map(work, batches)
            barrier.wait()
            torch.set_num_threads(threads)  # New threads inherit the last count that was set.
            barrier.wait()
            return list(results)
        except BaseException:
            cancelled.set()
            barrier.abort()
            raise
