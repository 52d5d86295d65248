"""All that the training loop knows about what it trains."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from torch import Tensor

from seqcore.training.batching import Position

B = TypeVar("B")


@dataclass(frozen=True)
class Update(Generic[B]):
    """One step's data.

    `batches` is this worker's share, and may be empty. `counts` gives the number that each loss
    term is a sum over, for all workers together. `tokens` is what throughput is measured in.
    """

    batches: Sequence[B]
    counts: Mapping[str, int]
    tokens: int
    after: Position


class Task(Protocol[B]):
    def updates(self, start: Position) -> Iterator[Update[B]]: ...

    def losses(self, batch: B) -> Mapping[str, Tensor]:
        """Return named sums. The mean of the term "loss" is minimised; the others are logged."""


def prefetched(updates: Iterator[Update[B]]) -> Iterator[Update[B]]:
    """Make each update on another thread, while the one before it trains."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, updates, None)
        while update := coming.result():
            coming = thread.submit(next, updates, None)
            yield update
