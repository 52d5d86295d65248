"""What a store does, on top of the few operations that a folder and a bucket each provide.

A name is a path within the store, such as "clean/KEY".
"""

import json
import shutil
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import pyarrow as pa

from seqcore.base.errors import require_format
from seqmill.store import s3
from seqmill.store.stored import (
    DamagedError,
    Output,
    ReadOnlyError,
    Remote,
    Stored,
    UnitMetadata,
    describe_files,
    digest_of,
    digests_in,
    sha256,
)

A = TypeVar("A")
B = TypeVar("B")

FORMAT = 1
MANIFEST = "manifest.json"
INPUTS = "inputs"
_KEPT = "files"
_UNREADABLE = ValueError, KeyError, TypeError, RecursionError

# Raises if the lock has gone to another process.
Confirm = Callable[[], None]


def blob_name(digest: str | None) -> str:
    return f"raw/{digest}.zst"


def read_blob(blob: Stored) -> bytes:
    where = blob.address
    try:
        packed = where.read_bytes() if isinstance(where, Path) else s3.read(where)
    except FileNotFoundError:
        raise DamagedError(where) from None
    with suppress(OSError):
        data: bytes = pa.input_stream(pa.py_buffer(packed), compression="zstd").read()
        if sha256(data) == blob.digest:
            return data
    if isinstance(where, Path):
        where.unlink(missing_ok=True)
    else:
        s3.delete([where])
    raise DamagedError(where)


class Store(ABC):
    @abstractmethod
    def address(self, name: str = "") -> Path | str: ...

    @abstractmethod
    def require_usable(self) -> None:
        """Fail soon, and with the reason, where every later step would fail."""

    @abstractmethod
    def require_writable(self) -> None:
        """Raise ReadOnlyError if this process may only read."""

    @property
    def is_read_only(self) -> bool:
        try:
            self.require_writable()
        except ReadOnlyError:
            return True
        return False

    @abstractmethod
    def why_unseen(self) -> str:
        """Explain why this machine does not find what another has just written."""

    @abstractmethod
    def read(self, name: str) -> bytes | None: ...

    @abstractmethod
    def write(self, name: str, data: bytes) -> None:
        """Replace the file in one step."""

    @abstractmethod
    def has(self, name: str) -> bool:
        """Say whether that file is there."""

    @abstractmethod
    def keys(self, group: str) -> list[str]: ...

    @abstractmethod
    def sizes(self, name: str) -> dict[str, int]:
        """Return the size of each file below the name, by its relative name."""

    @abstractmethod
    def removing(self) -> AbstractContextManager[Callable[[Iterable[str]], None]]:
        """Yield a function that takes files and units out. Their space is free by the end."""

    @abstractmethod
    def exclusive(self, key: str, waiting_for: str) -> AbstractContextManager[Confirm]:
        """Hold a lock, which does not outlast this process for long."""

    @abstractmethod
    def is_held(self, key: str) -> bool: ...

    @property
    @abstractmethod
    def scratch_folder(self) -> Path: ...

    @abstractmethod
    def _place(self, name: str, manifest: UnitMetadata | None = None) -> Path | Remote:
        """Return where a file is, or the files of the unit with that manifest."""

    @abstractmethod
    def _move_in(self, attempt: Path, group: str, key: str, manifest: UnitMetadata) -> UnitMetadata:
        """Make the folder the unit, unless a whole one is there. Return the unit's manifest."""

    def each(self, function: Callable[[A], B], items: Iterable[A]) -> Iterator[B]:
        """Map a function that looks at the store."""
        return map(function, items)

    def _is_unaltered(self, name: str, manifest: UnitMetadata) -> bool:
        """A store that fetches its files compares them with their digests only then."""
        return True

    def _whole_manifest(self, name: str) -> UnitMetadata | None:
        try:
            manifest: UnitMetadata = json.loads(self.read(f"{name}/{MANIFEST}") or b"")
            require_format(manifest, FORMAT, self.address(name))
            if manifest["checksum"] != digest_of([manifest["files"], manifest["facts"]]):
                return None
        except _UNREADABLE:
            return None
        sizes = self.sizes(f"{name}/{manifest.get('folder', '')}".rstrip("/"))
        is_whole = all(sizes.get(file) == each["size"] for file, each in manifest["files"].items())
        return manifest if is_whole and self._is_unaltered(name, manifest) else None

    def _output(self, name: str, manifest: UnitMetadata) -> Output:
        digests = digests_in(manifest["files"])
        return Output(self._place(name, manifest), digest_of(digests), digests, manifest["facts"])

    def find(self, group: str, key: str) -> Output | None:
        """Return the unit if it is there and whole."""
        manifest = self._whole_manifest(f"{group}/{key}")
        return self._output(f"{group}/{key}", manifest) if manifest else None

    def publish(self, group: str, key: str, make: Callable[[Path], UnitMetadata | None]) -> Output:
        """Have `make` fill a private folder, which then becomes the unit in one atomic step.

        When two attempts race, either may win, and both get the winner.
        """
        with self.scratch() as attempt:
            attempt.mkdir()
            metadata, files = json.loads(json.dumps(make(attempt) or {})), describe_files(attempt)
            manifest = {"format": FORMAT, "files": files, "facts": metadata}
            manifest["checksum"] = digest_of([files, metadata])
            manifest = self._move_in(attempt, group, key, manifest)
        return self._output(f"{group}/{key}", manifest)

    def keep(self, found: Output) -> Output:
        """Return the store's copy of a described folder, which is made only once."""

        def copy(folder: Path) -> None:
            shutil.copytree(found.path, folder / _KEPT)

        key = str(found.digest)
        return (self.find(INPUTS, key) or self.publish(INPUTS, key, copy)).folder(_KEPT)

    def remove(self, group: str, key: str) -> None:
        with self.removing() as remove:
            remove([f"{group}/{key}"])

    def blob(self, digest: str) -> Stored:
        return Stored(self._place(blob_name(digest)), digest)

    def has_blobs(self, digests: Iterable[str]) -> bool:
        return all(self.each(self.has, map(blob_name, digests)))

    def put_blob(self, digest: str, data: bytes) -> None:
        if not self.has(blob_name(digest)):
            self.write(blob_name(digest), pa.compress(data, "zstd", asbytes=True))

    def remember(self, group: str, key: str, document: UnitMetadata) -> None:
        """Keep a note that saves time or explains a plan. No result depends on one."""
        with suppress(ReadOnlyError, PermissionError):
            self.write(f"{group}/{key}.json", json.dumps([digest_of(document), document]).encode())

    def recall(self, group: str, key: str) -> UnitMetadata | None:
        try:
            checksum, document = json.loads(self.read(f"{group}/{key}.json") or b"")
        except _UNREADABLE:
            return None
        return document if checksum == digest_of(document) else None

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """Yield a local path that is free, and remove what is there afterwards."""
        path = self.scratch_folder / uuid.uuid4().hex
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield path
        finally:
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink(missing_ok=True)
