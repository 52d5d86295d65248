"""A store on S3-compatible storage, for nodes that share no disk.

There is no rename. An attempt uploads its files to a folder that is named by their digest, and then
creates the manifest, on condition that there is none.
"""

import json
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from seqcore.base.checksums import file_digest
from seqcore.base.errors import InputError
from seqmill.base.addresses import is_s3
from seqmill.base.credentials import redact
from seqmill.store import lease, s3
from seqmill.store.base import MANIFEST, Confirm, Store
from seqmill.store.cache import Cache, Wanted
from seqmill.store.stored import DamagedError, ReadOnlyError, UnitMetadata, digest_of, digests_in

log = logging.getLogger(__name__)

A = TypeVar("A")
B = TypeVar("B")

_ADDRESS = re.compile(r"s3://[\w.-]+(/[^?#]*)?")


@dataclass(frozen=True)
class InBucket:
    """A unit's files, or those of them below `inner`."""

    unit: str
    folder: str = ""
    inner: str = ""
    files: Mapping[str, UnitMetadata] = field(default_factory=dict, compare=False, repr=False)

    def __str__(self) -> str:
        return "/".join(filter(None, (self.unit, self.folder, self.inner)))

    def __truediv__(self, name: str) -> "InBucket":
        return replace(self, inner=f"{self.inner}/{name}".lstrip("/"))

    def fetch(self) -> Path:
        wanted = {
            name: Wanted(each["size"], partial(self._download, name))
            for name, each in self.files.items()
            if not self.inner or f"{name}/".startswith(f"{self.inner}/")
        }
        return Cache.here().fetch(digest_of(digests_in(self.files)), wanted) / self.inner

    def _download(self, name: str, target: Path) -> None:
        address = str(replace(self, inner=name))
        with suppress(FileNotFoundError):  # Then `find` no longer takes the unit for whole.
            s3.download(address, self.files[name]["size"], target)
            if file_digest(target) == self.files[name]["sha256"]:
                return
            s3.delete([address])
        raise DamagedError(address)


@dataclass(frozen=True)
class BucketStore(Store):
    root: str

    @classmethod
    def at(cls, address: str) -> "BucketStore":
        if not _ADDRESS.fullmatch(address) or redact(address) != address:
            raise InputError(
                f"The store is {redact(address)}; write s3://BUCKET/PREFIX alone. Keys go in "
                "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and a server in AWS_ENDPOINT_URL."
            )
        return cls(s3.SCHEME + "/".join(filter(None, address.removeprefix(s3.SCHEME).split("/"))))

    def address(self, name: str = "") -> str:
        return f"{self.root}/{name}".rstrip("/")

    def require_usable(self) -> None:
        try:
            self.keys("locks")
        except OSError as error:
            raise InputError(f"The store cannot be used. {error}.") from None

    def require_writable(self) -> None:
        try:  # S3 has no way to ask.
            s3.write(probe := self.address("locks/probe"), b"")
        except PermissionError:
            raise ReadOnlyError(self.root) from None
        with suppress(PermissionError):
            s3.delete([probe])

    def why_unseen(self) -> str:
        return (
            f"{self.root} at {redact(s3.endpoint() or 'Amazon S3')} is not the store that the job "
            "was started with. Point AWS_ENDPOINT_URL at the same server everywhere."
        )

    def read(self, name: str) -> bytes | None:
        try:
            return s3.read(self.address(name))
        except FileNotFoundError:
            return None

    def write(self, name: str, data: bytes) -> None:
        s3.write(self.address(name), data)

    def has(self, name: str) -> bool:
        return s3.exists(self.address(name))

    def keys(self, group: str) -> list[str]:
        return s3.children(self.address(group))

    def sizes(self, name: str) -> dict[str, int]:
        return {file: each.size for file, each in s3.objects(self.address(name)).items()}

    def each(self, function: Callable[[A], B], items: Iterable[A]) -> Iterator[B]:
        pool = ThreadPoolExecutor(s3.THREADS)
        try:
            yield from pool.map(function, items)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    @contextmanager
    def removing(self) -> Iterator[Callable[[Iterable[str]], None]]:
        def objects(name: str) -> list[str]:
            below = [self.address(f"{name}/{file}") for file in self.sizes(name)]
            return below or [self.address(name)]

        def remove(names: Iterable[str]) -> None:
            doomed = [each for found in self.each(objects, names) for each in found]
            s3.delete(sorted(doomed, key=lambda each: not each.endswith(MANIFEST)))

        yield remove

    def exclusive(self, key: str, waiting_for: str) -> AbstractContextManager[Confirm]:
        return lease.held(self.address(f"locks/{key}"), waiting_for)

    def is_held(self, key: str) -> bool:
        return lease.is_held(self.address(f"locks/{key}"))

    @property
    def scratch_folder(self) -> Path:
        return Cache.here().scratch_folder

    def _place(self, name: str, manifest: UnitMetadata | None = None) -> InBucket:
        about = manifest or {}
        return InBucket(self.address(name), about.get("folder", ""), files=about.get("files", {}))

    def _move_in(self, attempt: Path, group: str, key: str, manifest: UnitMetadata) -> UnitMetadata:
        name, digest = f"{group}/{key}", digest_of(digests_in(manifest["files"]))
        manifest, target = manifest | {"folder": digest}, self.address(f"{name}/{MANIFEST}")

        def upload(file: str) -> None:
            s3.upload(attempt / file, self.address(f"{name}/{digest}/{file}"))

        list(self.each(upload, manifest["files"]))
        document = json.dumps(manifest, indent=1).encode()
        try:
            s3.write(target, document, IfNoneMatch="*")
        except s3.ConditionError:
            if winner := self._whole_manifest(name):
                return winner
            log.warning("%s was damaged, and is replaced.", self.address(name))
            s3.write(target, document)
        sizes = {file: each["size"] for file, each in manifest["files"].items()}
        moves = {file: Wanted(size, (attempt / file).replace) for file, size in sizes.items()}
        Cache.here().fetch(digest, moves)
        return manifest


def local_folder(address: str, is_kept: bool = False) -> Path:
    """Return a folder as it is, or a copy of one on S3. `is_kept` keeps that until the exit."""
    if not is_s3(address):
        return Path(address)
    address = address.rstrip("/")
    try:
        found = s3.objects(address)
    except OSError as error:
        raise InputError(f"{error}.") from None
    if not found:
        raise InputError(f"{address} is not a folder of files. Check the address.")
    wanted = {
        name: Wanted(each.size, partial(s3.download, f"{address}/{name}", each.size))
        for name, each in found.items()
    }
    return Cache.here().fetch(digest_of([address, found]), wanted, is_kept)
