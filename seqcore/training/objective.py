"""All that the training loop knows about what it trains."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Generic, TypeVar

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


class Objective(Generic[B]):
    def updates(self, start: Position) -> Iterator[Update[B]]:
        raise NotImplementedError

    def losses(self, batch: B) -> Mapping[str, Tensor]:
        """Return named sums. The mean of the term "loss" is minimised; the others are logged."""
        raise NotImplementedError

    def carried(self) -> dict[str, Tensor]:
        """Return what the next step takes from this one, for all workers. They all call this."""
        return {}

    def restore(self, carried: Mapping[str, Tensor]) -> None:
        """Go on from what `carried` gave, on this or any other number of workers."""


def prefetched(updates: Iterator[Update[B]]) -> Iterator[Update[B]]:
    """Make each update on another thread, while the one before it trains."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, updates, None)
        while update := coming.result():
            coming = thread.submit(next, updates, None)
            yield update
