"""Safetensors files that are larger than memory: written in parts, and read by memory mapping.

The safetensors library holds each tensor whole, both to write it and to read it for NumPy.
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
class Vector:
    kind: str  # As safetensors names it.
    length: int
    parts: Iterable[np.ndarray]


def write_vectors(path: Path, vectors: Mapping[str, Vector]) -> None:
    header, end = {}, 0
    for name, each in vectors.items():
        start, end = end, end + each.length * np.dtype(_TYPES[each.kind]).itemsize
        header[name] = {"dtype": each.kind, "shape": [each.length], "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % _LENGTH_BYTES)  # So that the numbers are aligned.
    with path.open("wb") as file:
        file.write(len(text).to_bytes(_LENGTH_BYTES, "little") + text)
        for each in vectors.values():
            for part in each.parts:
                file.write(np.ascontiguousarray(part, _TYPES[each.kind]).data)
        assert file.tell() == _LENGTH_BYTES + len(text) + end


def map_vectors(path: Path) -> dict[str, np.ndarray]:
    """Return read-only arrays, of which only the pages that are used get read."""
    with safe_open(path, "numpy"):  # It checks the header, and the file's length against it.
        data = np.asarray(np.memmap(path, np.uint8, "r"))
    start = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES].tobytes(), "little")
    header = json.loads(data[_LENGTH_BYTES:start].tobytes())
    return {
        name: data[start:][slice(*each["data_offsets"])].view(_TYPES[each["dtype"]])
        for name, each in header.items()
    }
