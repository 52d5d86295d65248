"""Safetensors files that are larger than memory: written in parts, and read by memory mapping.

The safetensors library holds each tensor whole in memory, to write it or to read it for NumPy.
"""

import json
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from safetensors import safe_open

_TYPES = {"F32": "<f4", "I32": "<i4", "U32": "<u4"}
_LENGTH_BYTES = 8


@dataclass(frozen=True)
class LazyVector:
    dtype: str  # A safetensors name, such as "F32".
    length: int
    parts: Iterable[np.ndarray]


def _encoded(header: Mapping[str, object]) -> bytes:
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % _LENGTH_BYTES)  # So that the numbers are aligned.
    return len(text).to_bytes(_LENGTH_BYTES, "little") + text


def _read_header(file: BinaryIO) -> dict[str, Any]:
    """Return the tensors' entries, and leave the file at the start of their numbers."""
    header = json.loads(file.read(int.from_bytes(file.read(_LENGTH_BYTES), "little")))
    return {name: entry for name, entry in header.items() if name != "__metadata__"}


def join_files(parts: Sequence[Path], path: Path) -> None:
    """Write one file that has the tensors of all the parts."""
    header, end = {}, 0
    with ExitStack() as stack:
        files = [stack.enter_context(part.open("rb")) for part in parts]
        for part, file in zip(parts, files, strict=True):
            for name, entry in _read_header(file).items():
                header[name] = entry | {"data_offsets": [end + x for x in entry["data_offsets"]]}
            end += part.stat().st_size - file.tell()
        joined = stack.enter_context(path.open("wb"))
        joined.write(_encoded(header))
        for file in files:
            shutil.copyfileobj(file, joined)


def write_vectors(path: Path, vectors: Mapping[str, LazyVector]) -> None:
    header, end = {}, 0
    for name, vector in vectors.items():
        start, end = end, end + vector.length * np.dtype(_TYPES[vector.dtype]).itemsize
        header[name] = {
            "dtype": vector.dtype,
            "shape": [vector.length],
            "data_offsets": [start, end],
        }
    with path.open("wb") as file:
        start = file.write(_encoded(header))
        for vector in vectors.values():
            for part in vector.parts:
                file.write(np.ascontiguousarray(part, _TYPES[vector.dtype]).data)
        assert file.tell() == start + end


def map_vectors(path: Path) -> dict[str, np.ndarray]:
    """Return read-only arrays. Only the pages that are used are read from disk."""
    with safe_open(path, "numpy"):  # Opening it validates the header and the file's length.
        data = np.asarray(np.memmap(path, np.uint8, "r"))
    with path.open("rb") as file:
        header, start = _read_header(file), file.tell()
    return {
        name: data[start:][slice(*vector["data_offsets"])].view(_TYPES[vector["dtype"]])
        for name, vector in header.items()
    }
