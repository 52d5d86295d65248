"""Hashes that must be the same on every machine and in every release, since they are stored."""

from collections.abc import Sequence

import numpy as np

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


def splitmix64(values: np.ndarray) -> np.ndarray:
    """Spread each bit of uint64 values over all 64, with the SplitMix64 finaliser."""
    values = values + _GOLDEN_RATIO
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


def hash_together(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Combine integer arrays of one shape into one hash per element. Their order matters."""
    combined = np.zeros(columns[0].shape, np.uint64)
    for column in columns:
        combined = splitmix64(combined) + column.astype(np.uint64)
    return splitmix64(combined)
