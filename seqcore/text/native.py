"""This folder's compiled C++, and the buffers in which it takes and gives Arrow's strings."""

import ctypes
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa

from seqcore.base.native_library import load_library

FOLDER = Path(__file__).parent


@cache
def library() -> ctypes.CDLL | None:
    # Arrow ships the header of xxHash, whose hashes are the same in every version since 0.8.
    return load_library(FOLDER, ["-isystem", pa.get_include()])


def buffers_of(strings: pa.Array | pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    """Return the strings' bytes, and int64 offsets into them that start at 0. None may be null."""
    if not len(strings):
        return np.zeros(0, np.uint8), np.zeros(1, np.int64)
    strings = strings.cast(pa.large_binary())
    if isinstance(strings, pa.ChunkedArray):
        strings = strings.chunk(0) if strings.num_chunks == 1 else strings.combine_chunks()
    _, starts, data = strings.buffers()
    offsets = np.frombuffer(starts, np.int64, len(strings) + 1, 8 * strings.offset)
    text = np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]
    return text, offsets - offsets[0] if offsets[0] else offsets


def strings_of(text: np.ndarray | bytes, offsets: np.ndarray) -> pa.Array:
    """Cut text into strings at int64 offsets, without a copy."""
    buffers = pa.py_buffer(offsets), pa.py_buffer(text)[: int(offsets[-1])]
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, *buffers)
