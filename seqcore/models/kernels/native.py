"""Calling the C++ kernels for CPUs on tensors."""

import ctypes
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from seqcore.base.native_library import load_library

# The widest vector, in elements. The kernels have no loop for a token's remainder.
_WIDTH_UNIT = 16


@cache
def library() -> ctypes.CDLL | None:
    return load_library(Path(__file__).parent, ["-fopenmp"])


def compute_dtype(tensor: Tensor) -> torch.dtype:
    """Return the type that a matrix product of this tensor would have."""
    device = tensor.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else tensor.dtype


def serves(tensor: Tensor, width: int = _WIDTH_UNIT) -> bool:
    """Say whether a kernel can take this tensor, in runs of `width` elements."""
    return (
        not torch.compiler.is_compiling()
        and tensor.is_cpu
        and width % _WIDTH_UNIT == 0
        and compute_dtype(tensor) in (torch.float32, torch.bfloat16)
        and library() is not None
    )


def fields(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


def run(kernel: str, call: ctypes.Structure, dtype: torch.dtype, **tensors: Tensor | None) -> None:
    """Point the call's fields at the tensors, and run the kernel on torch's threads."""
    for name, tensor in tensors.items():
        setattr(call, name, None if tensor is None else tensor.data_ptr())
    getattr(library(), kernel)(ctypes.byref(call), dtype == torch.bfloat16, torch.get_num_threads())
