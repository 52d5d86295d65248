"""What differs between a CPU and a GPU: number formats, memory, speed and copies to the device."""

import os
import resource
import socket
import sys
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

# Dense 16-bit TFLOP/s from NVIDIA's data sheets. The first name that a GPU's name contains counts.
_PEAK_TFLOPS = {
    "B200": 2250,
    "H200 NVL": 835,
    "H200": 989,
    "H100 NVL": 835,
    "H100 PCIe": 756,
    "H100": 989,
    "A100": 312,
    "L40S": 362,
    "L40": 181,
    "L4": 121,
    "V100": 125,
    "Tesla T4": 65,
}


@dataclass(frozen=True)
class Hardware:
    name: str
    dtype: torch.dtype  # The fastest type to compute in.
    memory: int  # In bytes.
    host: str = field(default_factory=socket.gethostname)

    @classmethod
    def of(cls, device: torch.device) -> "Hardware":
        if device.type == "cuda":
            gpu = torch.cuda.get_device_properties(device)
            older = torch.float16 if gpu.major == 7 else torch.float32
            return cls(gpu.name, torch.bfloat16 if gpu.major >= 8 else older, gpu.total_memory)
        features = torch.cpu.get_capabilities()
        has_bf16 = features.get("avx512_bf16") or features.get("amx_bf16")
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        return cls("CPU", torch.bfloat16 if has_bf16 else torch.float32, memory)

    @property
    def peak_flops(self) -> float | None:
        return next((1e12 * n for name, n in _PEAK_TFLOPS.items() if name in self.name), None)


def inference_dtype(device: torch.device) -> torch.dtype:
    """Return 16 bits for a GPU that has them. A CPU's small products are no faster in 16 bits."""
    return torch.float32 if device.type == "cpu" else Hardware.of(device).dtype


def autocast(
    device: torch.device, dtype: torch.dtype, keeps_casts: bool = True
) -> AbstractContextManager[object]:
    """Compute in `dtype`. With `keeps_casts`, each weight is cast once and its copy is kept."""
    if dtype == torch.float32:
        return nullcontext()
    return torch.autocast(device.type, dtype, cache_enabled=keeps_casts)


def upload(array: np.ndarray, device: torch.device) -> Tensor:
    """Copy an array to the device, without making the host wait for it."""
    tensor = torch.from_numpy(np.ascontiguousarray(array))
    if device.type != "cuda":
        return tensor.to(device, non_blocking=True)
    with torch.cuda.device(device):  # A new thread would otherwise pin the memory through GPU 0.
        return tensor.pin_memory().to(device, non_blocking=True)


def to_device(ids: ArrayLike, device: torch.device) -> Tensor:
    """Upload ids or indices, as int64."""
    return upload(np.asarray(ids, np.int64), device)


def download(*tensors: Tensor) -> list[np.ndarray]:
    """Return scores as float32 and indices as int64, with a single wait for the device."""
    if not tensors[0].is_cpu:
        joined = torch.cat([each.flatten().double() for each in tensors]).cpu()
        parts = zip(joined.split([each.numel() for each in tensors]), tensors, strict=True)
        tensors = tuple(part.view(each.shape).to(each.dtype) for part, each in parts)
    return [(each.float() if each.is_floating_point() else each).numpy() for each in tensors]


def free_memory(device: torch.device) -> int:
    """Return the bytes that a GPU's new tensors can take, with those in torch's own cache."""
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def peak_memory(device: torch.device) -> int:
    """Return the most bytes that this process has used on the device."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
