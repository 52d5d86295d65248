"""The `Store` class: units, blobs and notes, built on operations that each kind of store has.

A `name` is a path within the store, such as "clean/KEY", and a `group` is its first part.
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
from seqmill.base.json_values import JsonDict
from seqmill.store import s3
from seqmill.store.references import (
    DamagedError,
    ReadOnlyError,
    Remote,
    StoredFolder,
    StoredPath,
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
_INPUT_FILES = "files"
_UNREADABLE = ValueError, KeyError, TypeError, RecursionError

ConfirmLock = Callable[[], None]  # Raises if another process has taken over the lock.


def blob_name(digest: str | None) -> str:
    return f"raw/{digest}.zst"


def read_blob(blob: StoredPath) -> bytes:
    """Return a blob's bytes. A damaged blob is deleted, so that the next run writes it again."""
    address = blob.address
    try:
        compressed = address.read_bytes() if isinstance(address, Path) else s3.read(address)
    except FileNotFoundError:
        raise DamagedError(address) from None
    with suppress(OSError):
        data: bytes = pa.input_stream(pa.py_buffer(compressed), compression="zstd").read()
        if sha256(data) == blob.digest:
            return data
    if isinstance(address, Path):
        address.unlink(missing_ok=True)
    else:
        s3.delete([address])
    raise DamagedError(address)


class Store(ABC):
    @abstractmethod
    def address(self, name: str = "") -> Path | str: ...

    @abstractmethod
    def require_usable(self) -> None:
        """Raise an error that gives the reason if the store cannot be reached."""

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
    def not_shared_message(self) -> str:
        """Return a message for a machine that does not see what another has just written."""

    @abstractmethod
    def read(self, name: str) -> bytes | None: ...

    @abstractmethod
    def write(self, name: str, data: bytes) -> None:
        """Create or replace the file atomically."""

    @abstractmethod
    def has(self, name: str) -> bool: ...

    @abstractmethod
    def keys(self, group: str) -> list[str]: ...

    @abstractmethod
    def sizes(self, name: str) -> dict[str, int]:
        """Return the size of each file below `name`, by its relative path."""

    @abstractmethod
    def removing(self) -> AbstractContextManager[Callable[[Iterable[str]], None]]:
        """Yield a function that removes files and units. Their space is free after the block."""

    @abstractmethod
    def exclusive(self, key: str, waiting_for: str) -> AbstractContextManager[ConfirmLock]:
        """Hold the lock named `key`. If this process dies, the lock is soon released."""

    @abstractmethod
    def is_held(self, key: str) -> bool: ...

    @property
    @abstractmethod
    def scratch_folder(self) -> Path: ...

    @abstractmethod
    def _locate(self, name: str, manifest: JsonDict | None = None) -> Path | Remote:
        """Return where a file is or, given a unit's manifest, where that unit's files are."""

    @abstractmethod
    def _commit(self, attempt: Path, group: str, key: str, manifest: JsonDict) -> JsonDict:
        """Make `attempt` the unit unless a valid one exists, and return the winner's manifest."""

    def map(self, function: Callable[[A], B], items: Iterable[A]) -> Iterator[B]:
        """Apply a function that reads the store to each item, in threads if the store is remote."""
        return map(function, items)

    def _is_unaltered(self, name: str, manifest: JsonDict) -> bool:
        """Return whether the files match their digests. A remote store checks on download."""
        return True

    def _valid_manifest(self, name: str) -> JsonDict | None:
        try:
            manifest: JsonDict = json.loads(self.read(f"{name}/{MANIFEST}") or b"")
            require_format(manifest, FORMAT, self.address(name))
            if manifest["checksum"] != digest_of([manifest["files"], manifest["facts"]]):
                return None
        except _UNREADABLE:
            return None
        sizes = self.sizes(f"{name}/{manifest.get('folder', '')}".rstrip("/"))
        is_whole = all(sizes.get(file) == each["size"] for file, each in manifest["files"].items())
        return manifest if is_whole and self._is_unaltered(name, manifest) else None

    def _output(self, name: str, manifest: JsonDict) -> StoredFolder:
        digests = digests_in(manifest["files"])
        return StoredFolder(
            self._locate(name, manifest), digest_of(digests), digests, manifest["facts"]
        )

    def find(self, group: str, key: str) -> StoredFolder | None:
        """Return the unit, or None if it is missing or damaged."""
        manifest = self._valid_manifest(f"{group}/{key}")
        return self._output(f"{group}/{key}", manifest) if manifest else None

    def publish(
        self, group: str, key: str, make: Callable[[Path], UnitMetadata | None]
    ) -> StoredFolder:
        """Have `make` fill a private folder, which then becomes the unit atomically.

        When two attempts race, either may win, and both return the winner's output.
        """
        with self.scratch() as attempt:
            attempt.mkdir()
            metadata = json.loads(json.dumps(make(attempt) or {}))  # As a later run will read it.
            files = describe_files(attempt)
            manifest = {"format": FORMAT, "files": files, "facts": metadata}
            manifest["checksum"] = digest_of([files, metadata])
            manifest = self._commit(attempt, group, key, manifest)
        return self._output(f"{group}/{key}", manifest)

    def keep(self, source: StoredFolder) -> StoredFolder:
        """Return the store's copy of a folder from outside it, and make the copy if needed."""

        def copy(attempt: Path) -> None:
            shutil.copytree(source.path, attempt / _INPUT_FILES)

        key = str(source.digest)
        return (self.find(INPUTS, key) or self.publish(INPUTS, key, copy)).folder(_INPUT_FILES)

    def remove(self, group: str, key: str) -> None:
        with self.removing() as remove:
            remove([f"{group}/{key}"])

    def blob(self, digest: str) -> StoredPath:
        return StoredPath(self._locate(blob_name(digest)), digest)

    def has_blobs(self, digests: Iterable[str]) -> bool:
        return all(self.map(self.has, map(blob_name, digests)))

    def put_blob(self, digest: str, data: bytes) -> None:
        if not self.has(blob_name(digest)):
            self.write(blob_name(digest), pa.compress(data, "zstd", asbytes=True))

    def write_note(self, group: str, key: str, document: JsonDict) -> None:
        """Write a note that saves time or explains a plan. No result may depend on a note."""
        with suppress(ReadOnlyError, PermissionError):
            self.write(f"{group}/{key}.json", json.dumps([digest_of(document), document]).encode())

    def read_note(self, group: str, key: str) -> JsonDict | None:
        try:
            checksum, document = json.loads(self.read(f"{group}/{key}.json") or b"")
        except _UNREADABLE:
            return None
        return document if checksum == digest_of(document) else None

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """Yield an unused local path, and afterwards remove whatever is there."""
        path = self.scratch_folder / uuid.uuid4().hex
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield path
        finally:
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink(missing_ok=True)
