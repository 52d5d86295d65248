"""The C++ kernels for CPUs. They are compiled once for the processor at hand, and cached.

They take bare pointers and include none of torch's headers, so they build in seconds and serve
any version of torch.
"""

import ctypes
import hashlib
import logging
import os
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

log = logging.getLogger(__name__)

_SOURCES = Path(__file__).parent
_COMPILE = ["g++", "-std=gnu++17", "-O3", "-march=native", "-fno-math-errno", "-fopenmp"]
# The widest vector, in elements. The kernels have no loop for a token's remainder.
_WIDTH_UNIT = 16


def _compile() -> Path:
    # The compiler's own macros name its version and every feature of this processor.
    macros = [*_COMPILE, "-dM", "-E", "-x", "c++", os.devnull]
    digest = hashlib.sha256(subprocess.run(macros, check=True, capture_output=True).stdout)
    files = sorted(_SOURCES.glob("*.cpp"))
    for file in [*files, *sorted(_SOURCES.glob("*.h")), Path(__file__)]:
        digest.update(file.read_bytes())
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "seqmill"
    target = folder / f"kernels-{digest.hexdigest()[:16]}.so"
    if not target.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            built = Path(scratch) / target.name
            command = [*_COMPILE, "-shared", "-fPIC", *map(str, files), "-o", str(built)]
            subprocess.run(command, check=True, capture_output=True)
            built.replace(target)
    return target


@cache
def library() -> ctypes.CDLL | None:
    if os.environ.get("SEQMILL_KERNELS") == "plain":
        return None
    try:
        return ctypes.CDLL(str(_compile()))
    except (OSError, subprocess.CalledProcessError) as error:
        log.debug("The kernels did not build: %s", getattr(error, "stderr", error))
        return None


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
