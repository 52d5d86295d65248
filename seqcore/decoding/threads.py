"""Gives a CPU's threads a batch each. A step of search is too small for them to share well."""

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

_MOST_BATCHES_AT_ONCE = 4  # Each holds its own cache, and all share Python's lock.

T = TypeVar("T")


@dataclass(frozen=True)
class Stoppable(Generic[S]):
    """Ends a search at its next step, since Ctrl-C reaches only the main thread."""

    decoder: Decoder[S]
    stop: Event = field(default_factory=Event)

    def start(self, source: Tensor) -> S:
        return self.decoder.start(source)

    def advance(self, state: S, tokens: Tensor) -> tuple[Tensor, S]:
        if self.stop.is_set():
            raise CancelledError
        return self.decoder.advance(state, tokens)


def side_by_side(
    work: Callable[[np.ndarray], T],
    batches: Sequence[np.ndarray],
    device: torch.device,
    stop: Event,
) -> list[T]:
    """Return each batch's result. `stop` is set when the results are no longer wanted."""
    threads = torch.get_num_threads()
    at_once = min(threads, len(batches), _MOST_BATCHES_AT_ONCE)
    # Autocast holds only in the thread that turned it on.
    if at_once < 2 or device.type != "cpu" or torch.is_autocast_enabled("cpu"):
        return list(map(work, batches))
    native.library()  # Or each thread would build it.
    together = Barrier(at_once + 1)

    def take_share() -> None:
        torch.get_num_threads()  # A thread's first call resets its number.
        torch.set_num_threads(threads // at_once)
        together.wait()
        together.wait()  # While the caller puts its own number back.

    with ThreadPoolExecutor(at_once, initializer=take_share) as pool:
        try:
            results = pool.map(work, batches)
            together.wait()
            torch.set_num_threads(threads)  # Every new thread starts with the last number set.
            together.wait()
            return list(results)
        except BaseException:
            stop.set()
            together.abort()
            raise
