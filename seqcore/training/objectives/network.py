"""The base class of all objectives: a network, its corpus, and this worker's share of an update."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np
import torch

from seqcore.base.ragged import Ragged
from seqcore.models.interfaces import Network, TokenPredictor
from seqcore.training.batching import Position, Shard, plan_batches, row_sizes
from seqcore.training.config import TrainConfig
from seqcore.training.execution import NO_EXTRA_MEMORY, Execution, ExtraMemory, plan_execution
from seqcore.training.objective import B, Objective, Update
from seqcore.training.objectives.cross_entropy import LossOptions
from seqcore.training.packer import Packer, StaticShapes, padding_cost
from seqcore.training.worker_group import WorkerGroup

N = TypeVar("N", bound=Network)

# A weight that a token passes through costs a product and a sum, and twice that going backwards.
FLOPS_PER_WEIGHT = 6


@dataclass(frozen=True)
class NetworkObjective(Objective[B], Generic[N, B]):
    model: N
    shards: Sequence[Shard]
    config: TrainConfig
    worker_group: WorkerGroup
    seed: int

    @property
    def device(self) -> torch.device:
        return self.worker_group.device

    @property
    def extra_memory(self) -> ExtraMemory:
        return NO_EXTRA_MEMORY

    @cached_property
    def execution(self) -> Execution:
        return plan_execution(self.model, self.config, self.worker_group, self.extra_memory)

    @cached_property
    def loss_options(self) -> LossOptions:
        config = self.config
        compiles = self.execution.fast_paths.compiles
        return LossOptions(
            config.label_smoothing, config.consistency, compiles, self.model.special.pad
        )

    @cached_property
    def packer(self) -> Packer:
        config, is_cpu = self.config, self.device.type == "cpu"
        tokens = self.execution.tokens_at_once // self.loss_options.copies
        if config.fixed_length:
            return Packer(self.device, tokens, is_padded=True, width=config.max_length + 1)
        if self.execution.fast_paths.varlen:
            return Packer(self.device, tokens, shapes=StaticShapes())
        if not self.model.takes_matrices:
            cost = padding_cost(self.device)
            return Packer(self.device, tokens, counts_padding=True, pass_cost=cost)
        pads = not (self.model.config.family.has_heads and self.model.config.bidirectional)
        if pads and is_cpu and config.parts_per_update > 1:  # A part's rows need no padding.
            tokens = min(tokens, config.batch_tokens // config.parts_per_update)
        return Packer(self.device, tokens, is_padded=not is_cpu, counts_padding=pads)

    @cached_property
    def _weight_counts(self) -> tuple[int, int]:
        model = self.model
        output = math.prod(model.output_shape) if isinstance(model, TokenPredictor) else 0
        return sum(each.numel() for each in model.inner_matrices().values()), output

    def flops(self, tokens: int, predicted: int = 0) -> float:
        """Estimate the arithmetic for these tokens and predictions. Attention is left out."""
        inner, output = self._weight_counts
        return FLOPS_PER_WEIGHT * float(inner * tokens + output * predicted)

    def sizes(self, sides: Sequence[Ragged]) -> np.ndarray:
        """Return each row's size in tokens. A row fits if that is at most `max_length` + 1."""
        return row_sizes(sides)

    def plan(self, start: Position) -> Iterator[tuple[list[Ragged], Position]]:
        load_all = self.worker_group.load_together
        pads = self.model.config.is_published
        return plan_batches(self.shards, self.config, self.seed, start, self.sizes, load_all, pads)

    def random(self, after: Position) -> np.random.Generator:
        """Return one update's random generator, which is the same on every worker."""
        return np.random.default_rng([self.seed, *astuple(after)])

    def share(
        self,
        sizes: np.ndarray,
        batches_of: Callable[[np.ndarray], Iterable[B]],
        counts: Mapping[str, int],
        tokens: int,
        flops: float,
        after: Position,
    ) -> Update[B]:
        """Return an update of rows with these sizes. `batches_of` takes rows' indices."""
        group = self.worker_group
        # The rows are dealt out by size, so that the workers get about equally many tokens.
        own = np.sort(np.argsort(sizes, kind="stable")[group.rank :: group.size])
        batches = list(batches_of(own)) if len(own) else []

        def spare_batch() -> B:
            return next(iter(batches_of(np.arange(1))))

        return Update(batches, spare_batch, counts, tokens, flops, after)
