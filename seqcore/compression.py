"""Wrappers that unpack or pack a stream of bytes, by a file's suffix in lower case."""

import bz2
import gzip
import lzma
import os
import tempfile
import zlib
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from seqcore.errors import InputError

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


def local_target(path: str | os.PathLike[str]) -> Path:
    """An address would else pass for a folder named "s3:"."""
    if "://" in os.fspath(path):
        raise InputError("An export is written on this machine. Name a local path, and copy that.")
    return Path(path)


def write_whole(path: str | os.PathLike[str], blocks: Iterable[Any], overwrite: bool) -> None:
    """Write the file whole or not at all, packed as its suffix says."""
    if (target := local_target(path)).is_dir():
        raise InputError(f"{target} is a folder. Name a file.")
    if target.exists() and not overwrite:
        raise InputError(f"{target} exists. Name another file, or add --overwrite.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".unfinished-") as scratch:
        packing = COMPRESSORS.get(target.suffix.lower(), nullcontext)
        with Path(scratch, target.name).open("wb") as file, packing(file) as packed:
            for block in blocks:
                packed.write(memoryview(block))
        Path(scratch, target.name).replace(target)
