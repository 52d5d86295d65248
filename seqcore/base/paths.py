"""Resolves paths that the user typed, and writes files there."""

import os
import tempfile
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from seqcore.base.compression import COMPRESSORS
from seqcore.base.errors import InputError

File = str | os.PathLike[str]


def expand_home(path: str | os.PathLike[str]) -> Path:
    """Expand ~. Unlike `Path.expanduser`, this keeps "~data" as it is if data is not a user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def local_target(path: str | os.PathLike[str]) -> Path:
    """Return the path of an output. A URL is refused, as it would create a folder named "s3:"."""
    if "://" in os.fspath(path):
        raise InputError("An export is written on this machine. Name a local path, and copy that.")
    return expand_home(path)


def write_atomically(path: str | os.PathLike[str], blocks: Iterable[Any], overwrite: bool) -> None:
    """Write the file completely or not at all, compressed according to its suffix."""
    if (target := local_target(path)).is_dir():
        raise InputError(f"{target} is a folder. Name a file.")
    if target.exists() and not overwrite:
        raise InputError(f"{target} exists. Name another file, or add --overwrite.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".unfinished-") as scratch:
        compress = COMPRESSORS.get(target.suffix.lower(), nullcontext)
        with Path(scratch, target.name).open("wb") as file, compress(file) as output:
            for block in blocks:
                output.write(memoryview(block))
        Path(scratch, target.name).replace(target)
