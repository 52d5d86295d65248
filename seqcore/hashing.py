"""Hashes that are the same on every machine and in every release: stored data rests on them."""

from collections.abc import Sequence

import numpy as np
import xxhash

from seqcore.ragged import Ragged

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


def scramble(values: np.ndarray) -> np.ndarray:
    """Spread each bit of uint64 values over all 64, with the SplitMix64 finaliser."""
    values = values + _GOLDEN_RATIO
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


def hash_strings(strings: Sequence[str]) -> np.ndarray:
    """Return 128 bits for each string, as uint64 of shape (2, strings)."""
    digests = b"".join(map(xxhash.xxh3_128_digest, map(str.encode, strings)))
    return np.ascontiguousarray(np.frombuffer(digests, "<u8").reshape(-1, 2).T)


def hash_rows(rows: Ragged, item_hashes: np.ndarray) -> np.ndarray:
    """Return 128 bits for each row of indexes into `item_hashes`, in shape (2, rows).

    A row's hash is the sum of its items' hashes, each times an odd number for its position.
    """
    longest = int(rows.lengths.max(initial=0))
    factors = scramble(np.arange(2 * longest, dtype=np.uint64)) | np.uint64(1)
    positions = rows.positions()
    halves = [
        rows.with_values(item_hashes[half][rows.values] * factors[half::2][positions]).sums()
        for half in range(2)
    ]
    return scramble(np.stack(halves))


def hash_together(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Combine integer arrays of one shape into one hash per element. Their order matters."""
    combined = np.zeros(columns[0].shape, np.uint64)
    for column in columns:
        combined = scramble(combined) + column.astype(np.uint64)
    return scramble(combined)
