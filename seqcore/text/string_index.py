"""Finds strings in a fixed list, such as a vocabulary."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.native_library import call
from seqcore.text import native

_SLOT_BYTES = 24


@dataclass(frozen=True)
class StringIndex:
    """Arrow hashes the whole list again for every look-up, and the C++ does so only once."""

    strings: pa.Array

    @cached_property
    def table(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
        """The fields of a `WordTable`, for a kernel to take. It needs the compiled library."""
        kernels, capacity = native.library(), 1 << (3 * len(self.strings) // 2).bit_length()
        assert kernels
        slots = np.zeros(capacity * _SLOT_BYTES, np.uint8)
        table = *native.buffers_of(self.strings), slots, capacity
        call(kernels, "fill_index", *table, len(self.strings))
        return table

    def find(self, wanted: pa.Array) -> np.ndarray:
        """Return the index of each string's first occurrence in the list, or -1."""
        if (kernels := native.library()) is None:
            indices: np.ndarray = pc.index_in(wanted, self.strings).fill_null(-1).to_numpy()
            return indices
        found = np.empty(len(wanted), np.int32)
        call(kernels, "find_in_index", *self.table, *native.buffers_of(wanted), len(wanted), found)
        return found
