"""The `Strategy` seam: how a network's weights and gradients are spread over the workers.

The rest of training sees only plain tensors, each of which is the part that this worker holds.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor
from torch.nn.parallel import DistributedDataParallel

from seqcore.base.errors import TrainingError
from seqcore.models.interfaces import Network
from seqcore.training.checkpoint import Tensors
from seqcore.training.parts import WHOLE, Part
from seqcore.training.worker_group import WorkerGroup

Losses = Mapping[str, Tensor]

# Unlike processors round the optimizer's arithmetic differently. Relative to a tensor's norm, a
# difference up to this is taken for rounding.
_ROUNDING = 1e-4


class _Root(nn.Module):
    """torch's wrappers hook into `forward`, and an objective also uses weights outside of it."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, losses: Callable[[], Losses]) -> Losses:
        return losses()


def _local(tensor: Tensor) -> Tensor:
    return (tensor.to_local() if isinstance(tensor, DTensor) else tensor).detach()


class Strategy(ABC):
    """Every worker must call the same methods in the same order."""

    held: Part  # The part of each weight, gradient and optimizer state that this worker holds.
    root: nn.Module  # Runs a function that computes losses. The workers' gradients are averaged.
    trained: Tensors  # The held part of each weight that is not frozen, for the optimizer.

    def __init__(self, model: Network, group: WorkerGroup) -> None:
        self.model, self.group = model, group
        self.trained = {name: x for name, x in model.named_parameters() if x.requires_grad}

    @abstractmethod
    def passes(self, batches: int) -> int:
        """Return how many forward passes this worker must make, if it has that many batches."""

    def accumulating(self) -> AbstractContextManager[object]:
        """Return the context for every pass of an update but the last."""
        return nullcontext()

    @abstractmethod
    def collect_gradients(self) -> None:
        """After an update's last pass, give each tensor of `trained` its gradient."""

    @abstractmethod
    def whole_network(self) -> Network:
        """Return a network with all of the weights, which a worker can run on its own."""

    @abstractmethod
    def require_agreement(self, step: int) -> None:
        """Raise an error if the workers have not trained the same weights."""

    def weights(self) -> Tensors:
        """Return the held part of each weight that trains. Writing to it changes the network."""
        return {name: _local(x) for name, x in self.model.named_parameters() if x.requires_grad}

    def load(self, weights: Mapping[str, Tensor]) -> None:
        for name, weight in self.weights().items():
            weight.copy_(weights[name])

    def part_to_save(self, held: Mapping[str, Tensor]) -> Tensors:
        """Return a copy on the host of this worker's part of a checkpoint."""
        own = self.group.part if self.held == WHOLE else WHOLE
        return {name: own.of(each).to("cpu", copy=True) for name, each in held.items()}


class Replicate(Strategy):
    """Every worker holds all weights, and DDP sums the gradients during the backward pass."""

    held = WHOLE

    def __init__(self, model: Network, group: WorkerGroup) -> None:
        super().__init__(model, group)
        self.root = _Root(model)
        if group.is_distributed:
            self.root = DistributedDataParallel(
                self.root,
                gradient_as_bucket_view=True,
                # Without this, DDP regroups its buckets after one step. The first step after a
                # resume would then add the gradients in another order than an unbroken run.
                find_unused_parameters=True,
            )

    def passes(self, batches: int) -> int:
        return max(batches, 1)

    def accumulating(self) -> AbstractContextManager[object]:
        is_wrapped = isinstance(self.root, DistributedDataParallel)
        return self.root.no_sync() if is_wrapped else nullcontext()  # type: ignore[operator]

    def collect_gradients(self) -> None:
        """Do nothing, since `trained` has the network's own parameters."""

    def whole_network(self) -> Network:
        return self.model

    def require_agreement(self, step: int) -> None:
        """Compare checksums. Weights that differ only by rounding are set to those of rank 0."""
        if self.group.size == 1:
            return
        weights = list(self.weights().values())
        sums = torch.stack([each.flatten().view(torch.int32).sum() for each in weights])
        if len(set(self.group.gather(tuple(sums.tolist())))) == 1:
            return
        are_close = []
        for weight in weights:
            own = weight.clone()
            dist.broadcast(weight, 0)
            are_close.append(torch.dist(own, weight) <= _ROUNDING * weight.norm())
        verdicts = self.group.gather(bool(torch.stack(are_close).all()))
        if not all(verdicts):
            rank, hardware = verdicts.index(False), self.group.hardware
            raise TrainingError(
                f"At step {step}, the weights of worker {rank} ({hardware[rank].name}) differ from "
                f"those of worker 0 ({hardware[0].name}), so they were not saved. Check the nodes "
                "with `seqmill doctor`. The same command resumes from the last checkpoint."
            )


class FullyShard(Strategy):
    """Each worker holds a part of every weight, and `fully_shard` gathers one block at a time."""

    def __init__(self, model: Network, group: WorkerGroup) -> None:
        super().__init__(model, group)
        self.root, self.held = _Root(model), group.part
        model.recompute_blocks()
        if group.is_distributed:
            empty = {id(each): nn.Parameter(each.to("meta")) for each in model.parameters()}
            self._skeleton = copy.deepcopy(model, empty)
            mesh = init_device_mesh("cuda" if group.device.type == "cuda" else "cpu", (group.size,))
            for module in [*model.blocks(), self.root]:
                fully_shard(module, mesh=mesh)
        self._parameters = {name: model.get_parameter(name) for name in self.trained}
        self.trained = {name: _local(each) for name, each in self._parameters.items()}

    def passes(self, batches: int) -> int:
        """Each pass gathers the weights from all workers, so all must make equally many."""
        return max(*self.group.gather(batches), 1)

    def collect_gradients(self) -> None:
        for name, parameter in self._parameters.items():
            held, gradient, parameter.grad = self.trained[name], parameter.grad, None
            held.data = _local(parameter)  # `fully_shard` may have moved it in its first pass.
            held.grad = None if gradient is None else _local(gradient)

    @torch.no_grad()
    def whole_network(self) -> Network:
        if not self.group.is_distributed:
            return self.model
        whole = {
            id(self._skeleton.get_parameter(name)): nn.Parameter(x.full_tensor(), x.requires_grad)
            for name, x in self.model.named_parameters()
            if isinstance(x, DTensor)
        }
        return copy.deepcopy(self._skeleton, whole)  # Weights that are tied stay so.

    def require_agreement(self, step: int) -> None:
        """Do nothing, since no two workers hold the same weight."""
