"""A store on S3-compatible storage, for nodes that share no disk.

S3 has no rename. To publish a unit, an attempt uploads its files to a folder named by their digest,
and then creates the manifest on condition that none exists.
"""

import json
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TypeVar

from seqcore.base.checksums import file_digest
from seqcore.base.errors import InputError
from seqmill.base.addresses import S3_SCHEME, is_s3
from seqmill.base.credentials import redact
from seqmill.base.json_values import JsonDict
from seqmill.store import lease, s3
from seqmill.store.base import MANIFEST, ConfirmLock, Store
from seqmill.store.cache import Cache, CacheFile
from seqmill.store.references import DamagedError, ReadOnlyError, digest_of, digests_in

log = logging.getLogger(__name__)

A = TypeVar("A")
B = TypeVar("B")

_ADDRESS = re.compile(r"s3://[\w.-]+(/[^?#]*)?")


@dataclass(frozen=True)
class BucketPath:
    """The path `inner` within a unit on S3. The other fields come from the unit's manifest."""

    unit: str
    folder: str = ""
    digest: str = ""  # Of the whole unit. It names the unit's entry in the cache.
    inner: str = ""
    # Only the files below `inner`, so that a task is not sent the entries of a unit's other files.
    files: Mapping[str, JsonDict] = field(default_factory=dict, compare=False, repr=False)

    def __str__(self) -> str:
        return "/".join(filter(None, (self.unit, self.folder, self.inner)))

    def __truediv__(self, name: str) -> "BucketPath":
        inner = f"{self.inner}/{name}".lstrip("/")
        below = {k: each for k, each in self.files.items() if f"{k}/".startswith(f"{inner}/")}
        return replace(self, inner=inner, files=below)

    def fetch(self) -> Path:
        wanted = {
            name: CacheFile(each["size"], partial(self._download, name))
            for name, each in self.files.items()
        }
        return Cache.here().fetch(self.digest, wanted) / self.inner

    def _download(self, name: str, target: Path) -> None:
        address = str(replace(self, inner=name))
        with suppress(FileNotFoundError):
            s3.download(address, self.files[name]["size"], target)
            if file_digest(target) == self.files[name]["sha256"]:
                return
            s3.delete([address])  # `find` then sees the damage, and the unit is made again.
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
        return cls(S3_SCHEME + "/".join(filter(None, address.removeprefix(S3_SCHEME).split("/"))))

    def address(self, name: str = "") -> str:
        return f"{self.root}/{name}".rstrip("/")

    def require_usable(self) -> None:
        try:
            self.keys("locks")
        except OSError as error:
            raise InputError(f"The store cannot be used. {error}.") from None

    def require_writable(self) -> None:
        try:  # Only a write shows whether S3 allows one.
            s3.write(probe := self.address("locks/probe"), b"")
        except PermissionError:
            raise ReadOnlyError(self.root) from None
        with suppress(PermissionError):
            s3.delete([probe])

    def not_shared_message(self) -> str:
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
        return {file: size for file, (size, _) in s3.objects(self.address(name)).items()}

    def map(self, function: Callable[[A], B], items: Iterable[A]) -> Iterator[B]:
        pool = ThreadPoolExecutor(s3.THREADS)
        try:
            yield from pool.map(function, items)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    @contextmanager
    def removing(self) -> Iterator[Callable[[Iterable[str]], None]]:
        """Delete manifests first, so that no reader finds a half-deleted unit."""

        def objects(name: str) -> list[str]:
            below = [self.address(f"{name}/{file}") for file in self.sizes(name)]
            return below or [self.address(name)]

        def remove(names: Iterable[str]) -> None:
            addresses = chain.from_iterable(self.map(objects, names))
            s3.delete(sorted(addresses, key=lambda each: not each.endswith(MANIFEST)))

        yield remove

    def exclusive(self, key: str, waiting_for: str) -> AbstractContextManager[ConfirmLock]:
        return lease.held(self.address(f"locks/{key}"), waiting_for)

    def is_held(self, key: str) -> bool:
        return lease.is_held(self.address(f"locks/{key}"))

    @property
    def scratch_folder(self) -> Path:
        return Cache.here().scratch_folder

    def _locate(self, name: str, manifest: JsonDict | None = None) -> BucketPath:
        if not manifest:
            return BucketPath(self.address(name))
        folder, files = manifest.get("folder", ""), manifest["files"]
        return BucketPath(self.address(name), folder, digest_of(digests_in(files)), files=files)

    def _commit(self, attempt: Path, group: str, key: str, manifest: JsonDict) -> JsonDict:
        name, digest = f"{group}/{key}", digest_of(digests_in(manifest["files"]))
        manifest, target = manifest | {"folder": digest}, self.address(f"{name}/{MANIFEST}")

        def upload(file: str) -> None:
            s3.upload(attempt / file, self.address(f"{name}/{digest}/{file}"))

        list(self.map(upload, manifest["files"]))
        document = json.dumps(manifest, indent=1).encode()
        try:
            s3.write(target, document, IfNoneMatch="*")
        except s3.ConditionError:
            if winner := self._valid_manifest(name):
                return winner
            log.warning("%s was damaged, and is replaced.", self.address(name))
            s3.write(target, document)
        sizes = {file: each["size"] for file, each in manifest["files"].items()}
        moves = {file: CacheFile(size, (attempt / file).replace) for file, size in sizes.items()}
        Cache.here().fetch(digest, moves)
        return manifest


def local_folder(address: str, is_kept: bool = False) -> Path:
    """Return a local folder, or a cached copy of one on S3. `is_kept` prevents its eviction."""
    if not is_s3(address):
        return Path(address)
    address = address.rstrip("/")
    try:
        objects = s3.objects(address)
    except OSError as error:
        raise InputError(f"{error}.") from None
    if not objects:
        raise InputError(f"{address} is not a folder of files. Check the address.")
    wanted = {
        name: CacheFile(size, partial(s3.download, f"{address}/{name}", size))
        for name, (size, _) in objects.items()
    }
    return Cache.here().fetch(digest_of([address, objects]), wanted, is_kept)
