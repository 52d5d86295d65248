"""The interface between the training loop and what it trains: batches and their losses."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from torch import Tensor

from seqcore.training.batching import Position

B = TypeVar("B")


@dataclass(frozen=True)
class Update(Generic[B]):
    """One step's data.

    `batches` is this worker's share, and may be empty. `counts` has, for each loss term, the number
    of items that it sums over on all workers. `tokens` counts towards the throughput.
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

    def state(self) -> dict[str, Tensor]:
        """Return the state that passes from step to step, gathered from all workers."""
        return {}

    def load_state(self, state: Mapping[str, Tensor]) -> None:
        """Resume from the result of `state`, on any number of workers."""
