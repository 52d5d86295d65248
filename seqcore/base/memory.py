"""Tunes the memory allocator, and turns running out of memory into a message for the user."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from seqcore.base.errors import SeqmillError

if TYPE_CHECKING:
    import torch

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_MAX = -1, -2, -4


def keep_freed_memory() -> None:
    """Stop glibc from returning freed tensors to the kernel, which costs page faults each step."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        # Other threads allocate from heaps of 64 MiB, and only this padding keeps an empty heap.
        libc.mallopt(_M_TOP_PAD, 64 << 20)


def _is_on_host(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or "can't allocate memory" in str(error)


def is_out_of_memory(error: BaseException) -> bool:
    # Counted models import this module, and must not load torch.
    from torch import OutOfMemoryError

    return _is_on_host(error) or isinstance(error, OutOfMemoryError)


@contextmanager
def explain_out_of_memory(device: "torch.device", advice: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        where = "machine" if _is_on_host(error) or device.type == "cpu" else "GPU"
        raise SeqmillError(f"The {where} ran out of memory. {advice}") from error
