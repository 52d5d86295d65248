"""A Bloom filter: a compact set of hashes, with rare false positives."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from seqcore.base.hashing import splitmix64

# With this many bits for each key, about one answer in three million is a false positive.
_BITS_PER_KEY, _MAX_PROBES = 32, 16


@dataclass(frozen=True)
class BloomFilter:
    """A filter's parameters. The caller keeps its bits, in a uint8 array of `size` bytes.

    Model folders store these bits, so the positions that a key sets must never change.
    """

    size: int
    probes: int
    error_rate: float

    @classmethod
    def for_keys(cls, count: int, most_bytes: int) -> "BloomFilter":
        count = max(count, 1)
        size = min(max(count * _BITS_PER_KEY // 8, 1024), most_bytes)
        probes = min(max(round(8 * size / count * math.log(2)), 1), _MAX_PROBES)
        return cls(size, probes, round((1 - math.exp(-probes * count / (8 * size))) ** probes, 9))

    def _bit_positions(self, keys: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield, for each probe, the byte that each key falls in and its bit there."""
        for _ in range(self.probes):
            keys = splitmix64(keys)
            byte = (keys >> np.uint64(3)) % np.uint64(self.size)
            yield byte.astype(np.intp), np.uint8(1) << (keys.astype(np.uint8) & 7)

    def add(self, bits: np.ndarray, keys: np.ndarray) -> None:
        for byte, bit in self._bit_positions(keys):
            # Of several writes to one byte, only one holds. Repeating the others is several times
            # faster than `np.bitwise_or.at`.
            while len(byte):
                bits[byte] |= bit
                lost = np.flatnonzero((bits.take(byte) & bit) == 0)
                byte, bit = byte[lost], bit[lost]

    def contains(self, bits: np.ndarray, keys: np.ndarray) -> np.ndarray:
        is_present = np.ones(len(keys), bool)
        for byte, bit in self._bit_positions(keys):
            is_present &= (bits[byte] & bit) > 0
        return is_present
