"""The loops that touch every byte of a corpus: finding bytes, and hashing strings.

Each function calls byte_kernels.cpp if that could be compiled. Otherwise it gets the same result,
more slowly, from NumPy or Python.
"""

import numpy as np
import pyarrow as pa
import xxhash

from seqcore.base.native_library import call
from seqcore.text import native

_BYTES_AT_ONCE = 1 << 18  # Each might need an offset, so this bounds the room for those.


def find_byte(text: bytes | memoryview, byte: bytes) -> np.ndarray:
    """Return the offset of each occurrence of a single byte."""
    data = np.frombuffer(text, np.uint8)
    if (kernels := native.library()) is None or not len(data):
        return np.flatnonzero(data == ord(byte))
    room, found = np.empty(min(len(data), _BYTES_AT_ONCE), np.int64), []
    for start in range(0, len(data), _BYTES_AT_ONCE):
        part = data[start : start + _BYTES_AT_ONCE]
        found.append(room[: call(kernels, "find_byte", part, len(part), ord(byte), room)] + start)
    return np.concatenate(found)


def _as_bytes(strings: pa.Array) -> list[bytes]:
    values: list[bytes] = strings.cast(pa.large_binary()).to_pylist()
    return values


def hash_64(strings: pa.Array) -> np.ndarray:
    """Return each string's XXH3 hash of 64 bits. Chunks are cut by it, so it must never change."""
    if (kernels := native.library()) is None:
        return np.fromiter(map(xxhash.xxh3_64_intdigest, _as_bytes(strings)), np.uint64)
    hashes = np.empty(len(strings), np.uint64)
    call(kernels, "hash_64", *native.buffers_of(strings), len(strings), hashes)
    return hashes


def hash_strings(strings: pa.Array) -> np.ndarray:
    """Return 128 bits for each string, as uint64 of shape (2, strings). Stores hold these."""
    if (kernels := native.library()) is None:
        digests = b"".join(map(xxhash.xxh3_128_digest, _as_bytes(strings)))
        return np.ascontiguousarray(np.frombuffer(digests, "<u8").reshape(-1, 2).T)
    hashes = np.empty((2, len(strings)), np.uint64)
    call(kernels, "hash_128", *native.buffers_of(strings), len(strings), hashes)
    return hashes
