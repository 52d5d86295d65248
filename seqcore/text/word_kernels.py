"""The loops that touch every word of a corpus.

Each function calls word_kernels.cpp if that could be compiled. Otherwise it gets the same result,
more slowly, from Arrow or NumPy.
"""

import ctypes

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.native_library import call
from seqcore.base.ragged import Ragged
from seqcore.text import native

_SPARE = 16  # The C++ writes this many bytes at a time, also at the end of its output.


def _as_arguments(rows: Ragged) -> tuple[np.ndarray, np.ndarray, int]:
    values = np.ascontiguousarray(rows.values, np.int32)
    return values, np.ascontiguousarray(rows.offsets, np.int64), len(rows)


def _split_with_arrow(lines: pa.Array) -> tuple[Ragged, pa.Array]:
    lists = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
    encoded, offsets = pc.dictionary_encode(lists.flatten()), lists.offsets.to_numpy()
    values, dictionary = encoded.indices.to_numpy(), encoded.dictionary.cast(pa.large_string())
    # Arrow splits an empty line into one empty word, which has to be taken out again.
    if (empty := pc.index(dictionary, "").as_py()) >= 0:
        is_word = values != empty
        offsets = offsets - np.searchsorted(np.flatnonzero(~is_word), offsets)
        values = values[is_word]
        values -= values > empty
        dictionary = pa.concat_arrays([dictionary[:empty], dictionary[empty + 1 :]])
    return Ragged(values, offsets.astype(np.int64)), dictionary


def split_words(lines: pa.Array) -> tuple[Ragged, pa.Array]:
    """Return each line as indices into the distinct words, and those words as they first occur."""
    if (kernels := native.library()) is None or lines.null_count:
        return _split_with_arrow(lines)
    text, edges = native.buffers_of(lines)
    # The outputs are sized for the worst case. Memory that is never written to costs nothing.
    max_words = (len(text) + len(lines)) // 2 + 1
    values, offsets = np.empty(max_words, np.int32), np.empty(len(lines) + 1, np.int64)
    spellings, ends = np.empty(len(text), np.uint8), np.empty(max_words + 1, np.int64)
    count = call(kernels, "split_words", text, edges, len(lines), values, offsets, spellings, ends)
    return Ragged(values[: offsets[-1]], offsets), native.strings_of(spellings, ends[: count + 1])


def number_strings(strings: pa.Array | pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    """Return each string's index among the distinct ones, and those as they first occur."""
    text, edges = native.buffers_of(strings)
    if (kernels := native.library()) is None:
        encoded = pc.dictionary_encode(native.strings_of(text, edges))
        return encoded.indices.to_numpy(), encoded.dictionary
    values = np.empty(len(strings), np.int32)
    spellings, ends = np.empty_like(text), np.empty_like(edges)
    count = call(kernels, "number_strings", text, edges, len(strings), values, spellings, ends)
    return values, native.strings_of(spellings, ends[: count + 1])


def _expanded_size(kernels: ctypes.CDLL, values: np.ndarray, edges: np.ndarray) -> int:
    size = call(kernels, "expanded_size", values, len(values), edges, len(edges) - 1)
    if size < 0:
        raise IndexError(f"a value is not one of the table's {len(edges) - 1} rows")
    return size


def expand_rows(rows: Ragged, table: Ragged) -> Ragged:
    """Replace each value v by the whole of the table's row v."""
    if (kernels := native.library()) is None:
        return rows.expand(table)
    arguments, (parts, edges, _) = _as_arguments(rows), _as_arguments(table)
    size = _expanded_size(kernels, arguments[0], edges)
    out, offsets = np.empty(size + _SPARE, np.int32), np.empty(len(rows) + 1, np.int64)
    call(kernels, "expand_rows", *arguments, parts, edges, len(parts), out, offsets)
    return Ragged(out[:size], offsets)


def join_rows(rows: Ragged, dictionary: pa.Array, separator: str) -> pa.Array:
    """Return each row's words as one string."""
    if (kernels := native.library()) is None or len(separator.encode()) > 1:
        lists = pa.LargeListArray.from_arrays(rows.offsets, dictionary.take(rows.values))
        return pc.binary_join(lists, pa.scalar(separator, pa.large_string()))
    arguments, (text, edges) = _as_arguments(rows), native.buffers_of(dictionary)
    size = _expanded_size(kernels, arguments[0], edges) + len(separator) * len(rows.values)
    out, offsets = np.empty(size + _SPARE, np.uint8), np.empty(len(rows) + 1, np.int64)
    byte = ord(separator) if separator else -1
    call(kernels, "join_rows", *arguments, text, edges, len(text), byte, out, offsets)
    return native.strings_of(out, offsets)


def weighted_sums(rows: Ragged, weights: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Sum `weights[value] * factors[position]` over each row. `factors` covers the longest row."""
    weights, factors = (np.ascontiguousarray(each, np.uint64) for each in (weights, factors))
    if (kernels := native.library()) is None or rows.values.max(initial=0) >= len(weights):
        return rows.with_values(weights[rows.values] * factors[rows.positions()]).sums()
    sums = np.empty(len(rows), np.uint64)
    call(kernels, "weighted_sums", *_as_arguments(rows), weights, factors, sums)
    return sums
