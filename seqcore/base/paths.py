"""Paths that the user typed, and files that are written there."""

import os
import tempfile
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from seqcore.base.compression import COMPRESSORS
from seqcore.base.errors import InputError


def with_home(path: str | os.PathLike[str]) -> Path:
    """Unlike `Path.expanduser`, this lets ~data be a folder's name if it is no user's."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def local_target(path: str | os.PathLike[str]) -> Path:
    """An address would else pass for a folder named "s3:"."""
    if "://" in os.fspath(path):
        raise InputError("An export is written on this machine. Name a local path, and copy that.")
    return with_home(path)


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
