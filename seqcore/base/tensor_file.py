"""Safetensors files that are larger than memory: written in parts, and read by memory mapping.

The safetensors library holds each tensor whole in memory, to write it or to read it for NumPy.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import safe_open

_TYPES = {"F32": "<f4", "I32": "<i4", "U32": "<u4"}
_LENGTH_BYTES = 8


@dataclass(frozen=True)
class LazyVector:
    dtype: str  # A safetensors name, such as "F32".
    length: int
    parts: Iterable[np.ndarray]


def write_vectors(path: Path, vectors: Mapping[str, LazyVector]) -> None:
    header, end = {}, 0
    for name, vector in vectors.items():
        start, end = end, end + vector.length * np.dtype(_TYPES[vector.dtype]).itemsize
        header[name] = {
            "dtype": vector.dtype,
            "shape": [vector.length],
            "data_offsets": [start, end],
        }
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % _LENGTH_BYTES)  # So that the numbers are aligned.
    with path.open("wb") as file:
        file.write(len(text).to_bytes(_LENGTH_BYTES, "little") + text)
        for vector in vectors.values():
            for part in vector.parts:
                file.write(np.ascontiguousarray(part, _TYPES[vector.dtype]).data)
        assert file.tell() == _LENGTH_BYTES + len(text) + end


def map_vectors(path: Path) -> dict[str, np.ndarray]:
    """Return read-only arrays. Only the pages that are used are read from disk."""
    with safe_open(path, "numpy"):  # Opening it validates the header and the file's length.
        data = np.asarray(np.memmap(path, np.uint8, "r"))
    start = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES].tobytes(), "little")
    header = json.loads(data[_LENGTH_BYTES:start].tobytes())
    return {
        name: data[start:][slice(*vector["data_offsets"])].view(_TYPES[vector["dtype"]])
        for name, vector in header.items()
    }
