"""The content-addressed store. A unit of work appears in it whole, or not at all."""

import dataclasses
import hashlib
import json
import logging
import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import filelock
import pyarrow as pa

from seqcore.errors import InputError, SeqmillError, require_format

log = logging.getLogger(__name__)

FORMAT = 1
_MANIFEST = "manifest.json"

Facts = dict[str, Any]


@dataclass(frozen=True)
class Stored:
    """A file or folder in the store. In a plan, one that is yet to be made has no digest."""

    path: Path
    digest: str | None


@dataclass(frozen=True)
class Output(Stored):
    """What one unit of work made: a folder, its files' digests and a few facts about them."""

    files: Mapping[str, str] = field(default_factory=dict)
    facts: Facts = field(default_factory=dict)

    def file(self, name: str) -> Stored:
        return Stored(self.path / name, self.files[name] if self.digest else None)

    def folder(self, name: str) -> Stored:
        """Its digest is that of any folder with the same files, wherever that is."""
        inside = (each for each in self.files if each.startswith(f"{name}/"))
        digests = {each.removeprefix(f"{name}/"): self.files[each] for each in inside}
        return Stored(self.path / name, digest_of(digests) if self.digest else None)

    def is_unaltered(self) -> bool:
        """Read every file and compare it with its digest."""
        return all(_file_digest(self.path / name) == digest for name, digest in self.files.items())


PENDING = Output(Path(), None)


@dataclass(frozen=True)
class Unkeyed:
    """An argument that stays out of a unit's key, because it does not decide the result."""

    value: Any


class _NotMadeYetError(Exception):
    pass


def _canonical(value: Any) -> Any:
    if isinstance(value, Stored):
        if value.digest is None:
            raise _NotMadeYetError
        return value.digest
    if isinstance(value, Unkeyed):
        return None
    return {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def digest_of(value: Any) -> str:
    """Hash plain data and dataclasses. What is in the store counts by its content."""
    return sha256(json.dumps(value, sort_keys=True, default=_canonical).encode())[:32]


def key_of(value: Any) -> str | None:
    """Return `digest_of(value)`, or None if it depends on something that is yet to be made."""
    try:
        return digest_of(value)
    except _NotMadeYetError:
        return None


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _describe_files(folder: Path) -> dict[str, Facts]:
    return {
        path.relative_to(folder).as_posix(): {
            "sha256": _file_digest(path),
            "size": path.stat().st_size,
        }
        for path in sorted(filter(Path.is_file, folder.rglob("*")))
    }


def describe(folder: Path) -> Output:
    """Return the digests of any folder."""
    digests = {name: each["sha256"] for name, each in _describe_files(folder).items()}
    return Output(folder, digest_of(digests), digests)


def read_blob(blob: Stored) -> bytes:
    try:
        with pa.input_stream(blob.path, compression="zstd") as stream:
            data: bytes = stream.read()
    except OSError:
        data = b""
    if sha256(data) != blob.digest:
        blob.path.unlink(missing_ok=True)
        raise SeqmillError(f"{blob.path} was damaged and is now removed. Run the job again.")
    return data


@dataclass(frozen=True)
class Store:
    root: Path

    @classmethod
    def at(cls, address: str | os.PathLike[str] | None = None) -> "Store":
        address = os.fspath(address or os.environ.get("SEQMILL_STORE") or ".seqmill")
        root = Path(address).expanduser().resolve()
        if "://" in address or not next(filter(Path.exists, [root, *root.parents])).is_dir():
            raise InputError(f"The store must be a local folder, and {address} is not one.")
        return cls(root)

    def find(self, group: str, key: str) -> Output | None:
        """Return the unit if it is there and whole."""
        folder = self.root / group / key
        try:
            manifest = json.loads((folder / _MANIFEST).read_bytes())
            require_format(manifest, FORMAT, folder)
            files = manifest["files"]
            if any((folder / name).stat().st_size != files[name]["size"] for name in files):
                return None
        except (FileNotFoundError, ValueError):
            return None
        digests = {name: each["sha256"] for name, each in files.items()}
        return Output(folder, digest_of(digests), digests, manifest["facts"])

    def keys(self, group: str) -> list[str]:
        return sorted(path.name for path in (self.root / group).glob("*"))

    def publish(self, group: str, key: str, make: Callable[[Path], Facts | None]) -> Output:
        """Have `make` fill a private folder, then move that into place in one atomic step.

        Units are deterministic, so when two attempts race, either may win.
        """
        target = self.root / group / key
        with self.scratch() as attempt:
            attempt.mkdir()
            facts = make(attempt) or {}
            manifest = {"format": FORMAT, "files": _describe_files(attempt), "facts": facts}
            (attempt / _MANIFEST).write_text(json.dumps(manifest, indent=1))
            target.parent.mkdir(parents=True, exist_ok=True)
            if target.exists() and not self.find(group, key):
                log.warning("%s was damaged, and is replaced.", target)
                self.remove(group, key)
            try:
                attempt.rename(target)
            except OSError:
                if not target.exists():
                    raise
        published = self.find(group, key)
        assert published is not None
        return published

    def remove(self, group: str, key: str) -> None:
        with self.scratch() as doomed:
            (self.root / group / key).rename(doomed)

    def blob(self, digest: str) -> Stored:
        return Stored(self.root / "raw" / f"{digest}.zst", digest)

    def put_blob(self, digest: str, data: bytes) -> None:
        path = self.blob(digest).path
        if not path.exists():
            self._write(path, pa.compress(data, "zstd", asbytes=True))

    def remember(self, group: str, key: str, document: Facts) -> None:
        """Keep a note that saves time or explains a plan. No result depends on one."""
        self._write(self.root / group / f"{key}.json", json.dumps(document).encode())

    def recall(self, group: str, key: str) -> Facts | None:
        try:
            document: Facts = json.loads((self.root / group / f"{key}.json").read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        return document

    @contextmanager
    def exclusive(self, key: str, waiting_for: str) -> Iterator[None]:
        """Hold a lock that the system releases if this process dies."""
        lock = filelock.FileLock(self.root / "locks" / key)
        try:
            lock.acquire(timeout=1)
        except filelock.Timeout:
            log.info("Waiting for %s.", waiting_for)
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def _write(self, path: Path, data: bytes) -> None:
        with self.scratch() as attempt:
            attempt.write_bytes(data)
            path.parent.mkdir(exist_ok=True)
            attempt.replace(path)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        path = self.root / "tmp" / uuid.uuid4().hex
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield path
        finally:
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink(missing_ok=True)
