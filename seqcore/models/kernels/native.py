"""Calls the C++ kernels for CPUs on tensors."""

from ctypes import CDLL, Structure, byref
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from seqcore.base.native_library import load_library

# Widths must be a multiple of the widest SIMD vector: the kernels have no loop for a remainder.
_WIDTH_MULTIPLE = 16


@cache
def library() -> CDLL | None:
    return load_library(Path(__file__).parent, ["-fopenmp"])


def compute_dtype(tensor: Tensor) -> torch.dtype:
    """Return the type that a matrix product of this tensor would have."""
    device = tensor.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else tensor.dtype


def supports(tensor: Tensor, width: int = _WIDTH_MULTIPLE) -> bool:
    """Return whether the kernels can process this tensor, `width` elements at a time."""
    return (
        not torch.compiler.is_compiling()
        and tensor.is_cpu
        and width % _WIDTH_MULTIPLE == 0
        and compute_dtype(tensor) in (torch.float32, torch.bfloat16)
        and library() is not None
    )


def fields(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


def run(kernel: str, arguments: Structure, dtype: torch.dtype, **tensors: Tensor | None) -> None:
    """Point the named fields of `arguments` at the tensors, and run on torch's thread count."""
    for name, tensor in tensors.items():
        setattr(arguments, name, None if tensor is None else tensor.data_ptr())
    getattr(library(), kernel)(byref(arguments), dtype == torch.bfloat16, torch.get_num_threads())
