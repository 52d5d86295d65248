"""The compiled loops of words.cpp. Each returns None where they are not available."""

import ctypes
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa

from seqcore.base.native_library import call, load_library
from seqcore.base.ragged import Ragged


@cache
def library() -> ctypes.CDLL | None:
    return load_library(Path(__file__).parent)


def split_words(lines: pa.Array) -> tuple[Ragged, pa.Array] | None:
    if (kernels := library()) is None or not len(lines) or lines.null_count:
        return None
    lines = lines.cast(pa.large_string())
    _, starts, data = lines.buffers()
    edges = np.frombuffer(starts, np.int64, len(lines) + 1, 8 * lines.offset)
    size = int(edges[-1] - edges[0])
    # Room for the worst case costs nothing until it is written to.
    most = (size + len(lines)) // 2 + 1
    values, offsets = np.empty(most, np.int32), np.empty(len(lines) + 1, np.int64)
    spellings, ends = np.empty(size, np.uint8), np.empty(most + 1, np.int64)
    text = np.frombuffer(data or b"", np.uint8)
    count = call(kernels, "split_words", text, edges, len(lines), values, offsets, spellings, ends)
    buffers = map(pa.py_buffer, (ends[: count + 1], spellings[: ends[count]]))
    return Ragged(values[: offsets[-1]], offsets), pa.LargeStringArray.from_buffers(count, *buffers)


def expand_rows(rows: Ragged, table: Ragged) -> Ragged | None:
    if (kernels := library()) is None:
        return None
    values, parts = (np.ascontiguousarray(each.values, np.int32) for each in (rows, table))
    edges, part_edges = (np.ascontiguousarray(each.offsets, np.int64) for each in (rows, table))
    # This product also fails on a value that the table lacks, before C++ could misread it.
    size = np.bincount(values, minlength=len(table)) @ table.lengths
    out, offsets = np.empty(size, np.int32), np.empty(len(rows) + 1, np.int64)
    call(kernels, "expand_rows", values, edges, len(rows), parts, part_edges, out, offsets)
    return Ragged(out, offsets)


def weigh_rows(rows: Ragged, weights: np.ndarray, factors: np.ndarray) -> np.ndarray | None:
    """`factors` must cover the longest row."""
    if (kernels := library()) is None or rows.values.max(initial=0) >= len(weights):
        return None
    values = np.ascontiguousarray(rows.values, np.int32)
    edges, sums = np.ascontiguousarray(rows.offsets, np.int64), np.empty(len(rows), np.uint64)
    weights, factors = (np.ascontiguousarray(each, np.uint64) for each in (weights, factors))
    call(kernels, "weigh_rows", values, edges, len(rows), weights, factors, sums)
    return sums
