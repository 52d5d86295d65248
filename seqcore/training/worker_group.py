"""The group of training workers: this process's rank and device, and collective operations.

Tensors go through torch's default process group, whose timeout catches a device that hangs. All
that may wait for the store goes through Gloo groups that are patient instead. A worker that dies
closes its connections, which ends such a wait at once.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from seqcore.base.prefetch import run_prefetched
from seqcore.models.devices import Hardware
from seqcore.training.parts import Part

T = TypeVar("T")

_PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_PATIENCE = timedelta(days=1)
_LOADS_AHEAD = 2


@dataclass(frozen=True)
class WorkerGroup:
    device: torch.device
    rank: int = 0
    size: int = 1
    # A process group serves one thread at a time, so the thread that loads shards has its own.
    _hosts: Any = field(default=None, repr=False)
    _loaders: Any = field(default=None, repr=False)

    @classmethod
    def current(cls, device: torch.device) -> "WorkerGroup":
        """Return the group of torch's default process group. Every worker must call this."""
        if not dist.is_initialized():
            return cls(device)
        patient = [dist.new_group(backend="gloo", timeout=_PATIENCE) for _ in range(2)]
        return cls(device, dist.get_rank(), dist.get_world_size(), *patient)

    @property
    def is_rank_zero(self) -> bool:
        return self.rank == 0

    @property
    def is_distributed(self) -> bool:
        return self._hosts is not None

    @property
    def part(self) -> Part:
        return Part(self.rank, self.size)

    def all_reduce_sum(self, tensor: Tensor) -> Tensor:
        """Replace the tensor by its sum over all workers."""
        if self.size > 1:
            dist.all_reduce(tensor)
        return tensor

    def gather(self, value: T) -> list[T]:
        """Return every worker's value, in rank order, however long the others take to come."""
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value, self._hosts)
        return values

    def wait_for_all(self) -> None:
        """Call this after work of unknown length, so that the next collective cannot time out."""
        self.gather(None)

    def load_together(self, loads: Sequence[Callable[[], T]], first_rank: int) -> list[T]:
        """Return every load's result. The workers take turns to load, and pass on what they get."""
        owners = [(first_rank + index) % self.size for index in range(len(loads))]
        own = (load for load, owner in zip(loads, owners, strict=True) if owner == self.rank)
        loaded, results = run_prefetched(own, _LOADS_AHEAD), []
        for owner in owners:
            box: list[Any] = [None]
            try:
                box = [next(loaded)] if owner == self.rank else box
            except Exception as error:  # The others must get it too, or they would wait forever.
                box = [error]
            if self.size > 1:
                dist.broadcast_object_list(box, owner, self._loaders)
            if isinstance(box[0], Exception):
                raise box[0]
            results.append(box[0])
        return results

    @cached_property
    def hardware(self) -> list[Hardware]:
        """Each worker's hardware. All of them must ask for it at the same point."""
        return self.gather(Hardware.of(self.device))

    def dtype(self, precision: str) -> torch.dtype:
        """Return the type that all workers compute in. "auto" is the fastest that all have."""
        if precision != "auto":
            return _PRECISIONS[precision]
        fastest = {each.dtype for each in self.hardware}
        # A GPU that has bf16 also has fp16, and a CPU never prefers fp16.
        return next(x for x in (torch.float32, torch.float16, torch.bfloat16) if x in fastest)
