"""Questions about the characters and bytes of a column of text, answered with NumPy."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.ragged import Ragged, offsets_of
from seqcore.text.native import buffers_of


def code_points(strings: pa.Array) -> Ragged:
    """Return each string's characters, as int32."""
    text = str(buffers_of(strings)[0].data, "utf-8")
    lengths = np.asarray(pc.utf8_length(strings))
    return Ragged(np.frombuffer(text.encode("utf-32-le"), np.int32), offsets_of(lengths))


def count_characters(strings: pa.Array, pattern: str) -> np.ndarray:
    """Count each string's characters that match an RE2 class."""
    rows = code_points(strings)
    is_match = np.bincount(rows.values)
    present = np.flatnonzero(is_match)
    is_match[present] = pc.match_substring_regex(
        pa.array(map(chr, present.tolist()), pa.string()), pattern
    )
    return rows.with_values(is_match.take(rows.values)).sums()


def have_any_byte(strings: pa.Array, byte_values: Iterable[int]) -> np.ndarray:
    """Say which strings hold one of these bytes. It is a quick way to narrow down a search."""
    text, offsets = buffers_of(strings)
    is_wanted = np.zeros(256, np.uint8)
    is_wanted[list(byte_values)] = 1
    is_hit = np.frombuffer(text.tobytes().translate(is_wanted.tobytes()) + b"\0", bool)
    has_one: np.ndarray = np.logical_or.reduceat(is_hit, offsets)[:-1] & (np.diff(offsets) > 0)
    return has_one


def first_eight_bytes(strings: pa.Array) -> np.ndarray:
    """Return each string's start as a uint64. These sort as the strings do, or else tie."""
    text, offsets = buffers_of(strings)
    at_every_byte = np.ndarray(len(text) + 1, ">u8", np.pad(text, (0, 8)), strides=(1,))
    spare_bits = (8 * (8 - np.diff(offsets)).clip(min=0)).astype(np.uint64)
    starts: np.ndarray = at_every_byte[offsets[:-1]] >> spare_bits << spare_bits
    return starts
