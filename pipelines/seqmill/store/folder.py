"""A store in a folder. It publishes a unit by renaming it, and its locks are file locks."""

import fcntl
import json
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import filelock

from seqcore.base.checksums import file_digest
from seqcore.base.errors import InputError
from seqcore.base.paths import expand_home
from seqmill.base.credentials import redact
from seqmill.base.json_values import JsonDict
from seqmill.store.base import MANIFEST, ConfirmLock, Store
from seqmill.store.references import ReadOnlyError, digest_of

log = logging.getLogger(__name__)

_STAMPS = "stamps"
_BYTES_TO_STAMP = 1 << 20  # A smaller unit has no stamp, and is hashed on every look-up.


def is_writable(path: Path) -> bool:
    """Return whether the path can be written or, if it does not exist, created."""
    return os.access(next(filter(Path.exists, [path, *path.parents])), os.W_OK)


@dataclass(frozen=True)
class FolderStore(Store):
    root: Path

    @classmethod
    def at(cls, address: str) -> "FolderStore":
        root = expand_home(address).resolve()
        if "://" in address or not next(filter(Path.exists, [root, *root.parents])).is_dir():
            raise InputError(
                f"The store must be a folder or s3://BUCKET/PREFIX, and {redact(address)} is not."
            )
        return cls(root)

    def address(self, name: str = "") -> Path:
        return self.root / name

    def require_usable(self) -> None:
        """Do nothing, since `at` has checked all that can be known before a write."""

    def require_writable(self) -> None:
        if not is_writable(self.root):
            raise ReadOnlyError(self.root)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        self.require_writable()
        with super().scratch() as path:
            yield path

    def not_shared_message(self) -> str:
        return (
            f"The store {self.root} is a node-local folder, which other machines do not see. Use "
            "--store s3://BUCKET/PREFIX, or a folder that every node mounts at that path."
        )

    def read(self, name: str) -> bytes | None:
        try:
            return (self.root / name).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write(self, name: str, data: bytes) -> None:
        with self.scratch() as attempt:
            attempt.write_bytes(data)
            (self.root / name).parent.mkdir(exist_ok=True)
            attempt.replace(self.root / name)

    def has(self, name: str) -> bool:
        return (self.root / name).exists()

    def keys(self, group: str) -> list[str]:
        return sorted(path.name for path in (self.root / group).glob("*"))

    def sizes(self, name: str) -> dict[str, int]:
        top, sizes = f"{self.root}/{name}/", {}
        for folder, _, files in os.walk(top):
            for path in (f"{folder.rstrip('/')}/{file}" for file in files):
                with suppress(FileNotFoundError):  # `gc` or a running job may remove it.
                    sizes[path.removeprefix(top)] = os.stat(path).st_size  # noqa: PTH116
        return sizes

    @contextmanager
    def removing(self) -> Iterator[Callable[[Iterable[str]], None]]:
        numbers = count()

        def remove(names: Iterable[str]) -> None:
            for name in names:
                with suppress(FileNotFoundError):
                    (self.root / name).rename(trash / str(next(numbers)))
                    (self.root / _STAMPS / f"{digest_of(name)}.json").unlink()

        with self.scratch() as trash:
            trash.mkdir()
            yield remove

    @contextmanager
    def exclusive(self, key: str, waiting_for: str) -> Iterator[ConfirmLock]:
        self.require_writable()
        lock = filelock.FileLock(self.root / "locks" / key, thread_local=False)
        try:
            lock.acquire(timeout=1)
        except filelock.Timeout:
            log.info("Waiting for %s.", waiting_for)
            lock.acquire()
        try:
            yield lambda: None
        finally:
            lock.release()

    def is_held(self, key: str) -> bool:
        try:  # FileLock would open the file for writing, which a read-only store refuses.
            with (self.root / "locks" / key).open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    @property
    def scratch_folder(self) -> Path:
        return self.root / "tmp"

    def _locate(self, name: str, manifest: JsonDict | None = None) -> Path:
        return self.root / name / str((manifest or {}).get("folder", ""))

    def _stamp(self, name: str, manifest: JsonDict) -> JsonDict | None:
        """Return each file's inode and ctime. If these are unchanged, hashing can be skipped."""
        if sum(each["size"] for each in manifest["files"].values()) < _BYTES_TO_STAMP:
            return None
        stats = {file: (self._locate(name, manifest) / file).stat() for file in manifest["files"]}
        stamps = {file: [each.st_ino, each.st_ctime_ns] for file, each in stats.items()}
        return {"checksum": manifest["checksum"], "files": stamps}

    def _is_unaltered(self, name: str, manifest: JsonDict) -> bool:
        folder, files = self._locate(name, manifest), manifest["files"].items()
        try:
            stamp = self._stamp(name, manifest)
            if stamp and stamp == self.read_note(_STAMPS, digest_of(name)):
                return True
            if any(file_digest(folder / file) != each["sha256"] for file, each in files):
                return False
        except FileNotFoundError:
            return False
        if stamp:
            with suppress(OSError):  # A stamp only saves time.
                self.write_note(_STAMPS, digest_of(name), stamp)
        return True

    def _commit(self, attempt: Path, group: str, key: str, manifest: JsonDict) -> JsonDict:
        target = self.root / group / key
        (attempt / MANIFEST).write_text(json.dumps(manifest, indent=1))
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.exists() and not self.find(group, key):
            log.warning("%s was damaged, and is replaced.", target)
            self.remove(group, key)
        try:
            attempt.rename(target)
        except OSError:
            if winner := self._valid_manifest(f"{group}/{key}"):
                return winner
            raise
        if stamp := self._stamp(f"{group}/{key}", manifest):
            self.write_note(_STAMPS, digest_of(f"{group}/{key}"), stamp)
        return manifest
