"""Handles on what is in a store, and the keys that are made from them."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Protocol

from seqcore.base.checksums import file_digest
from seqcore.base.errors import InputError, SeqmillError

UnitMetadata = dict[str, Any]


class DamagedError(SeqmillError):
    def __init__(self, what: object) -> None:
        super().__init__(what)

    def __str__(self) -> str:
        return f"{self.args[0]} is missing or damaged. Run the job again, which makes it anew."


class ReadOnlyError(InputError):
    def __init__(self, store: object) -> None:
        super().__init__(store)

    def __str__(self) -> str:
        return (
            f"The store {self.args[0]} is read-only, and this command must write to it. Allow "
            "writing there, or copy it and give the copy with --store."
        )


class Remote(Protocol):
    """A file or folder that is not on this machine. As text, it is its address."""

    def __truediv__(self, name: str) -> "Remote": ...

    def fetch(self) -> Path: ...


@dataclass(frozen=True)
class Stored:
    """A file or folder in the store. In a plan, one that is yet to be made has no digest."""

    where: Path | Remote
    digest: str | None

    @property
    def path(self) -> Path:
        """Open it at once: a copy in the cache stays only until a few more are asked for."""
        return self.where if isinstance(self.where, Path) else self.where.fetch()

    @property
    def address(self) -> Path | str:
        return self.where if isinstance(self.where, Path) else str(self.where)


@dataclass(frozen=True)
class Output(Stored):
    """A folder and its files' digests. That of a unit of work has a few facts about them too."""

    files: Mapping[str, str] = field(default_factory=dict, hash=False)
    metadata: UnitMetadata = field(default_factory=dict, hash=False)

    def file(self, name: str) -> Stored:
        return Stored(self.where / name, self.files[name] if self.digest else None)

    def folder(self, name: str) -> "Output":
        """Its digest is that of any folder with the same files, wherever that is."""
        inside = (each for each in self.files if each.startswith(f"{name}/"))
        digests = {each.removeprefix(f"{name}/"): self.files[each] for each in inside}
        return Output(self.where / name, digest_of(digests) if self.digest else None, digests)

    def is_unaltered(self) -> bool:
        """Read every file and compare it with its digest."""
        try:
            folder = self.path
        except DamagedError:
            return False
        return all(file_digest(folder / name) == digest for name, digest in self.files.items())


PENDING = Output(Path(), None)


@dataclass(frozen=True)
class Unkeyed:
    """An argument that stays out of a unit's key, because it does not decide the result."""

    value: Any


class _NotMadeYetError(Exception):
    pass


@cache
def _defaults(kind: Any) -> dict[str, Any]:
    return {
        each.name: each.default_factory() if callable(each.default_factory) else each.default
        for each in dataclasses.fields(kind)
    }


def _canonical(value: Any) -> Any:
    if isinstance(value, Stored):
        if value.digest is None:
            raise _NotMadeYetError
        return value.digest
    if isinstance(value, Unkeyed):
        return None
    return without_defaults(value)


def without_defaults(value: Any) -> UnitMetadata:
    """Keys hold only these fields, so a release with a new setting still finds earlier units."""
    defaults = _defaults(value.__class__)
    own = ((name, getattr(value, name), usual) for name, usual in defaults.items())
    return {name: each for name, each, usual in own if each != usual or name == "kind"}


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


def describe_files(folder: Path) -> dict[str, UnitMetadata]:
    return {
        path.relative_to(folder).as_posix(): {
            "sha256": file_digest(path),
            "size": path.stat().st_size,
        }
        for path in sorted(filter(Path.is_file, folder.rglob("*")))
    }


def digests_in(files: Mapping[str, UnitMetadata]) -> dict[str, str]:
    return {name: each["sha256"] for name, each in files.items()}


def describe(folder: Path) -> Output:
    """Return the digests of any folder."""
    digests = digests_in(describe_files(folder))
    return Output(folder, digest_of(digests), digests)
