"""A Bloom filter: a set of hashes in few bytes, which may claim a hash that it was never given."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from seqcore.base.hashing import scramble

# With room for this, about one answer in three million is a false "yes".
_BITS_PER_KEY, _MOST_PROBES = 32, 16


@dataclass(frozen=True)
class BloomFilter:
    """The shape of a filter. Its bits are a uint8 array of `size` bytes, kept by the caller.

    Model folders store such bits, so the places that a key sets never change.
    """

    size: int
    probes: int
    error_rate: float

    @classmethod
    def for_keys(cls, count: int, most_bytes: int) -> "BloomFilter":
        count = max(count, 1)
        size = min(max(count * _BITS_PER_KEY // 8, 1024), most_bytes)
        probes = min(max(round(8 * size / count * math.log(2)), 1), _MOST_PROBES)
        return cls(size, probes, round((1 - math.exp(-probes * count / (8 * size))) ** probes, 9))

    def _places(self, keys: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield, for each probe, the byte that each key falls in and its bit there."""
        for _ in range(self.probes):
            keys = scramble(keys)
            byte = (keys >> np.uint64(3)) % np.uint64(self.size)
            yield byte.astype(np.intp), np.uint8(1) << (keys.astype(np.uint8) & 7)

    def add(self, bits: np.ndarray, keys: np.ndarray) -> None:
        for byte, bit in self._places(keys):
            np.bitwise_or.at(bits, byte, bit)

    def contains(self, bits: np.ndarray, keys: np.ndarray) -> np.ndarray:
        found = np.ones(len(keys), bool)
        for byte, bit in self._places(keys):
            found &= (bits[byte] & bit) > 0
        return found
