"""A size-limited cache of files from S3, shared by the processes of one machine.

Each entry is a folder that is named by its content, and the least recently used is evicted first. A
process pins the last few entries that it fetched with a shared lock, which prevents eviction.
"""

import fcntl
import math
import os
import shutil
import threading
import time
import uuid
from collections import OrderedDict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import filelock

from seqcore.base.errors import ConfigError, InputError
from seqcore.base.paths import expand_home

_DEFAULT_GB = "20"
_MAX_PINS = 8
_SHARE_AFTER_EVICTING = 0.9  # Free extra room, or each new file would measure all entries.
_ABANDONED_SECONDS = 86_400

_pins: OrderedDict[Path, int] = OrderedDict()
_pinning = threading.Lock()


class CacheFile(NamedTuple):
    size: int
    write: Callable[[Path], object]  # Puts the file at the given path.


def _lock_shared(entry: Path) -> int:
    while True:
        entry.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):
            descriptor = os.open(entry, os.O_RDONLY)
            fcntl.flock(descriptor, fcntl.LOCK_SH)
            if os.fstat(descriptor).st_nlink:  # With no links, it was evicted before the lock.
                return descriptor
            os.close(descriptor)


def _pin(entry: Path, descriptor: int) -> None:
    with _pinning:
        if entry in _pins:
            os.close(_pins.pop(entry))
        _pins[entry] = descriptor
        while len(_pins) > _MAX_PINS:
            os.close(_pins.popitem(last=False)[1])


def release_pins() -> None:
    with _pinning:
        while _pins:
            os.close(_pins.popitem()[1])


def _size(folder: Path) -> int:
    size = 0
    for file in folder.rglob("*"):
        with suppress(FileNotFoundError):
            size += file.stat().st_size if file.is_file() else 0
    return size


def _evict(entry: Path) -> bool:
    descriptor = os.open(entry, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        shutil.rmtree(entry)
    except BlockingIOError:
        return False
    finally:
        os.close(descriptor)
    return True


@dataclass(frozen=True)
class Cache:
    root: Path
    limit: int

    @classmethod
    def here(cls) -> "Cache":
        default = Path(
            os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "seqmill", "store"
        )
        text, gigabytes = os.environ.get("SEQMILL_CACHE_GB") or _DEFAULT_GB, math.nan
        with suppress(ValueError):
            gigabytes = float(text)
        if not 0 <= gigabytes < math.inf:
            raise ConfigError("SEQMILL_CACHE_GB", f"is {text!r}; use a number, such as 20")
        root = expand_home(os.environ.get("SEQMILL_CACHE") or default).absolute()
        return cls(root, int(gigabytes * 1e9))

    @property
    def scratch_folder(self) -> Path:
        return self.root / "unfinished"

    def fetch(self, key: str, wanted: Mapping[str, CacheFile], is_kept: bool = False) -> Path:
        """Return a folder with the wanted files. `is_kept` pins it until this process ends."""
        entry = self.root / "entries" / key
        descriptor, files = _lock_shared(entry), entry / "files"
        try:
            os.utime(entry)
            files.mkdir(exist_ok=True)
            if self._missing(files, wanted):
                with filelock.FileLock(entry / "fetching"):  # One download serves every process.
                    self._fill(files, self._missing(files, wanted))
        finally:
            if not is_kept:
                _pin(entry, descriptor)
        return files

    def _missing(self, files: Path, wanted: Mapping[str, CacheFile]) -> dict[str, CacheFile]:
        return {
            name: each
            for name, each in wanted.items()
            if not (files / name).exists() or (files / name).stat().st_size != each.size
        }

    def _fill(self, files: Path, missing: Mapping[str, CacheFile]) -> None:
        self.scratch_folder.mkdir(exist_ok=True)
        if unsafe := [name for name in missing if {"", ".", ".."} & set(name.split("/"))]:
            raise InputError(f"The stored file {unsafe[0]!r} leads out of its folder. Delete it.")
        self._reserve(sum(each.size for each in missing.values()))
        for name, each in missing.items():
            part = self.scratch_folder / uuid.uuid4().hex
            try:
                each.write(part)
                (files / name).parent.mkdir(parents=True, exist_ok=True)
                part.replace(files / name)
            finally:
                part.unlink(missing_ok=True)

    def _reserve(self, size: int) -> None:
        with filelock.FileLock(self.root / "counting"):
            ledger, used = self.root / "used", self.limit + 1
            with suppress(FileNotFoundError, ValueError):
                used = int(ledger.read_text())
            if used + size > self.limit:
                used = self._shrink(int(self.limit * _SHARE_AFTER_EVICTING) - size)
            ledger.write_text(str(used + size))

    def _shrink(self, target: int) -> int:
        """Evict unpinned entries until `target` bytes are left, and return the bytes in use."""
        entries = sorted((self.root / "entries").iterdir(), key=lambda each: each.stat().st_mtime)
        sizes = list(map(_size, entries))
        used = sum(sizes)
        for entry, size in zip(entries, sizes, strict=True):
            if used > target and _evict(entry):
                used -= size
        for path in self.scratch_folder.iterdir():  # Killed processes leave files here.
            with suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
        return used
