"""The group of training workers: this process's rank and device, and collective operations."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

T = TypeVar("T")

_PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class WorkerGroup:
    device: torch.device
    rank: int = 0
    size: int = 1

    @classmethod
    def current(cls, device: torch.device) -> "WorkerGroup":
        if not dist.is_initialized():
            return cls(device)
        return cls(device, dist.get_rank(), dist.get_world_size())

    @property
    def is_rank_zero(self) -> bool:
        return self.rank == 0

    def all_reduce_sum(self, tensor: Tensor) -> Tensor:
        """Replace the tensor by its sum over all workers."""
        if self.size > 1:
            dist.all_reduce(tensor)
        return tensor

    def gather(self, value: T) -> list[T]:
        """Return every worker's value, in rank order."""
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def dtype(self, precision: str) -> torch.dtype:
        """Return the type to compute in. "auto" is 16 bits wide only where that is faster."""
        if precision != "auto":
            return _PRECISIONS[precision]
        if self.device.type == "cuda":
            major, _ = torch.cuda.get_device_capability(self.device)
            return torch.bfloat16 if major >= 8 else torch.float16 if major == 7 else torch.float32
        features = torch.cpu.get_capabilities()
        has_bf16 = features.get("avx512_bf16") or features.get("amx_bf16")
        return torch.bfloat16 if has_bf16 else torch.float32

    def autocast(self, dtype: torch.dtype) -> AbstractContextManager[object]:
        return torch.autocast(self.device.type, dtype, enabled=dtype != torch.float32)
