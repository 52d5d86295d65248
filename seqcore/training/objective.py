"""The interface between the training loop and what it trains: batches and their losses."""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from torch import Tensor

from seqcore.training.batching import Position
from seqcore.training.execution import Execution

B = TypeVar("B")


@dataclass(frozen=True)
class Update(Generic[B]):
    """One step's data. Only `batches` differs from worker to worker."""

    batches: Sequence[B]  # This worker's share, which may be empty.
    # A worker with too few batches runs this one at weight zero, as the others wait for its pass.
    spare_batch: Callable[[], B]
    counts: Mapping[str, int]  # For each loss term, the number of items that it sums over.
    tokens: int  # For the throughput.
    flops: float
    after: Position


Updates = Generator[Update[B], None, None]


class Objective(Generic[B]):
    @property
    def execution(self) -> Execution:
        raise NotImplementedError

    def updates(self, start: Position) -> Updates[B]:
        raise NotImplementedError

    def losses(self, batch: B) -> Mapping[str, Tensor]:
        """Return named sums. The mean of the term "loss" is minimised; the others are logged."""
        raise NotImplementedError

    def state(self) -> dict[str, Tensor]:
        """Return this worker's `Part` of the state that passes from step to step.

        Writing to these tensors restores that state.
        """
        return {}
