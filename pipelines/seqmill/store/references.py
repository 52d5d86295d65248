"""References to stored files and folders, and the digests that make up a unit's key."""

import dataclasses
import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any, Protocol

from seqcore.base.checksums import file_digest
from seqcore.base.errors import InputError, SeqmillError
from seqcore.base.prefetch import run_prefetched
from seqmill.base.json_values import JsonDict

UnitMetadata = JsonDict  # What a step returns, which is kept in its unit's manifest.

# Twice this many downloads can finish before a file is opened, and the cache pins only eight.
_DOWNLOADS_AHEAD = 3


class DamagedError(SeqmillError):
    def __str__(self) -> str:
        return f"{self.args[0]} is missing or damaged. Run the job again, which makes it anew."


class ReadOnlyError(InputError):
    def __str__(self) -> str:
        return (
            f"The store {self.args[0]} is read-only, and this command must write to it. Allow "
            "writing there, or copy it and give the copy with --store."
        )


class Remote(Protocol):
    """A file or folder that is not on this machine. `str` gives its address."""

    def __truediv__(self, name: str) -> "Remote": ...

    def fetch(self) -> Path: ...


@dataclass(frozen=True)
class StoredPath:
    """A file or folder in the store. In a plan, its digest is None if it is yet to be made."""

    where: Path | Remote
    digest: str | None

    @property
    def path(self) -> Path:
        """A local path. Open it at once, since a cached copy of a remote file may be evicted."""
        return self.where if isinstance(self.where, Path) else self.where.fetch()

    @property
    def address(self) -> Path | str:
        return self.where if isinstance(self.where, Path) else str(self.where)


def local_paths(files: Iterable[StoredPath]) -> Iterator[Path]:
    """Yield each file's `path`, while the next few download. Open each before taking the next."""
    return run_prefetched((partial(getattr, file, "path") for file in files), _DOWNLOADS_AHEAD)


@dataclass(frozen=True)
class StoredFolder(StoredPath):
    """A folder with the digest of each file. If it is a unit, it also has the step's metadata."""

    files: Mapping[str, str] = field(default_factory=dict, hash=False)
    metadata: UnitMetadata = field(default_factory=dict, hash=False)

    def file(self, name: str) -> StoredPath:
        return StoredPath(self.where / name, self.files[name] if self.digest else None)

    def folder(self, name: str) -> "StoredFolder":
        """Return a subfolder. Its digest depends only on the files in it, not on its place."""
        inside = (each for each in self.files if each.startswith(f"{name}/"))
        digests = {each.removeprefix(f"{name}/"): self.files[each] for each in inside}
        return StoredFolder(self.where / name, digest_of(digests) if self.digest else None, digests)

    def is_unaltered(self) -> bool:
        """Read every file, and return whether all match their digests."""
        try:
            folder = self.path
        except DamagedError:
            return False
        return all(file_digest(folder / name) == digest for name, digest in self.files.items())


PENDING = StoredFolder(Path(), None)  # Stands for a unit that is not in the store yet.


@dataclass(frozen=True)
class Unkeyed:
    """A step's argument that is left out of the unit's key, as it does not affect the result."""

    value: Any


class _NotMadeYetError(Exception):
    pass


@cache
def field_defaults(kind: Any) -> dict[str, Any]:
    return {
        each.name: each.default_factory() if callable(each.default_factory) else each.default
        for each in dataclasses.fields(kind)
    }


def _canonical(value: Any) -> Any:
    if isinstance(value, StoredPath):
        if value.digest is None:
            raise _NotMadeYetError
        return value.digest
    if isinstance(value, Unkeyed):
        return None
    return without_defaults(value)


def without_defaults(value: Any) -> JsonDict:
    """Return a dataclass's `kind` and non-default fields, so that a new field changes no key."""
    defaults = field_defaults(value.__class__)
    fields = {name: getattr(value, name) for name in defaults}
    return {name: each for name, each in fields.items() if each != defaults[name] or name == "kind"}


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def digest_of(value: Any) -> str:
    """Hash plain data and dataclasses. A stored file or folder counts by its content."""
    return sha256(json.dumps(value, sort_keys=True, default=_canonical).encode())[:32]


def digest_if_known(value: Any) -> str | None:
    """Return `digest_of(value)`, or None if it depends on something that is yet to be made."""
    try:
        return digest_of(value)
    except _NotMadeYetError:
        return None


def describe_files(folder: Path) -> dict[str, JsonDict]:
    paths = sorted(filter(Path.is_file, folder.rglob("*")))
    entries = {path: {"sha256": file_digest(path), "size": path.stat().st_size} for path in paths}
    return {path.relative_to(folder).as_posix(): entry for path, entry in entries.items()}


def digests_in(files: Mapping[str, JsonDict]) -> dict[str, str]:
    return {name: each["sha256"] for name, each in files.items()}


def hash_folder(folder: Path) -> StoredFolder:
    """Hash the files of a local folder, which need not be in a store."""
    digests = digests_in(describe_files(folder))
    return StoredFolder(folder, digest_of(digests), digests)
