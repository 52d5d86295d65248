"""Compressors and decompressors for streams of bytes, by a file's suffix in lower case."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any

import pyarrow as pa

DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    **dict.fromkeys((".zst", ".zstd"), partial(pa.CompressedInputStream, compression="zstd")),
}
COMPRESSORS: dict[str, Callable[[Any], Any]] = {
    ".gz": partial(gzip.open, mode="wb", compresslevel=6),
    ".bz2": partial(bz2.open, mode="wb"),
    ".xz": partial(lzma.open, mode="wb"),
    **dict.fromkeys((".zst", ".zstd"), partial(pa.CompressedOutputStream, compression="zstd")),
}
READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, pa.ArrowException)
