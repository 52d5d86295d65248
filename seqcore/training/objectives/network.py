"""The base class of all objectives: a network, its corpus, and the size of a micro-batch."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from importlib.util import find_spec
from typing import Generic, TypeVar

import numpy as np
import torch

from seqcore.base.ragged import Ragged
from seqcore.models.interfaces import Network
from seqcore.training.batching import Position, Shard, plan_batches, row_sizes
from seqcore.training.config import TrainConfig
from seqcore.training.objective import B, Objective
from seqcore.training.objectives.cross_entropy import LossOptions
from seqcore.training.worker_group import WorkerGroup

N = TypeVar("N", bound=Network)

_CPU_TOKENS, _MAX_GPU_TOKENS = 6144, 32768


def _fitting_tokens(model: Network, device: torch.device) -> int:
    """Return how many tokens to hold at once: what suits a CPU's cache, or half a GPU's memory."""
    if device.type == "cpu":
        return _CPU_TOKENS
    config = model.config
    # `fixed` covers weights, gradients, two Adam moments and 16-bit copies. `per_token` covers the
    # activations that fp32 layers save for the backward pass.
    fixed = 20 * sum(parameter.numel() for parameter in model.parameters())
    per_token = config.layers * (120 * config.dim + 8 * config.ff_width)
    free = torch.cuda.get_device_properties(device).total_memory - fixed
    return int(np.clip(free // 2 // per_token, 512, _MAX_GPU_TOKENS))


def _can_compile_for(device: torch.device) -> bool:
    """Return whether Triton supports this device, and has the C compiler that it needs."""
    if device.type != "cuda" or torch.cuda.get_device_capability(device)[0] < 8:
        return False
    return find_spec("triton") is not None and any(map(shutil.which, ("gcc", "clang")))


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

    @cached_property
    def loss_options(self) -> LossOptions:
        config = self.config
        compiles = _can_compile_for(self.device) if config.compile is None else config.compile
        if compiles:
            self.model.compile_layers()
        return LossOptions(config.label_smoothing, config.consistency, compiles)

    @cached_property
    def tokens_at_once(self) -> int:
        return self.config.device_tokens or _fitting_tokens(self.model, self.device)

    def sizes(self, sides: Sequence[Ragged]) -> np.ndarray:
        """Return each row's size in tokens. A row fits if that is at most `max_length` + 1."""
        return row_sizes(sides)

    def plan(self, start: Position) -> Iterator[tuple[list[Ragged], Position]]:
        return plan_batches(self.shards, self.config, self.seed, start, self.sizes)

    def random(self, after: Position) -> np.random.Generator:
        """Return one update's random generator, which is the same on every worker."""
        return np.random.default_rng([self.seed, *astuple(after)])

    def own_rows(self, rows: int) -> np.ndarray:
        """Return the indices of this worker's share of an update's rows."""
        return np.arange(self.worker_group.rank, rows, self.worker_group.size)
