"""The loops that touch every word of a corpus.

Each function calls word_kernels.cpp if that could be compiled. Otherwise it gets the same result,
more slowly, from Arrow or NumPy.
"""

import ctypes
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.base.native_library import call, load_library
from seqcore.base.ragged import Ragged


@cache
def library() -> ctypes.CDLL | None:
    return load_library(Path(__file__).parent)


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
    if (kernels := library()) is None or not len(lines) or lines.null_count:
        return _split_with_arrow(lines)
    lines = lines.cast(pa.large_string())
    _, starts, data = lines.buffers()
    edges = np.frombuffer(starts, np.int64, len(lines) + 1, 8 * lines.offset)
    size = int(edges[-1] - edges[0])
    # The outputs are sized for the worst case. Memory that is never written to costs nothing.
    max_words = (size + len(lines)) // 2 + 1
    values, offsets = np.empty(max_words, np.int32), np.empty(len(lines) + 1, np.int64)
    spellings, ends = np.empty(size, np.uint8), np.empty(max_words + 1, np.int64)
    text = np.frombuffer(data or b"", np.uint8)
    count = call(kernels, "split_words", text, edges, len(lines), values, offsets, spellings, ends)
    buffers = map(pa.py_buffer, (ends[: count + 1], spellings[: ends[count]]))
    return Ragged(values[: offsets[-1]], offsets), pa.LargeStringArray.from_buffers(count, *buffers)


def expand_rows(rows: Ragged, table: Ragged) -> Ragged:
    """Replace each value v by the whole of the table's row v."""
    if (kernels := library()) is None:
        return rows.expand(table)
    values, parts = (np.ascontiguousarray(each.values, np.int32) for each in (rows, table))
    edges, part_edges = (np.ascontiguousarray(each.offsets, np.int64) for each in (rows, table))
    # This product raises on a value beyond the table, before C++ could read out of bounds.
    size = np.bincount(values, minlength=len(table)) @ table.lengths
    out, offsets = np.empty(size, np.int32), np.empty(len(rows) + 1, np.int64)
    call(kernels, "expand_rows", values, edges, len(rows), parts, part_edges, out, offsets)
    return Ragged(out, offsets)


def weighted_sums(rows: Ragged, weights: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Sum `weights[value] * factors[position]` over each row. `factors` covers the longest row."""
    if (kernels := library()) is None or rows.values.max(initial=0) >= len(weights):
        return rows.with_values(weights[rows.values] * factors[rows.positions()]).sums()
    values = np.ascontiguousarray(rows.values, np.int32)
    edges, sums = np.ascontiguousarray(rows.offsets, np.int64), np.empty(len(rows), np.uint64)
    weights, factors = (np.ascontiguousarray(each, np.uint64) for each in (weights, factors))
    call(kernels, "weighted_sums", values, edges, len(rows), weights, factors, sums)
    return sums
