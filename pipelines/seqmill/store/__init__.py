"""The content-addressed store, in which the result of a step appears whole or not at all."""

import os

from seqmill.base.addresses import is_s3
from seqmill.store.base import INPUTS, Store, blob_name, read_blob
from seqmill.store.bucket import BucketStore
from seqmill.store.folder import FolderStore
from seqmill.store.references import (
    PENDING,
    ReadOnlyError,
    StoredFolder,
    StoredPath,
    UnitMetadata,
    Unkeyed,
    digest_if_known,
    digest_of,
    hash_folder,
    local_paths,
    sha256,
    without_defaults,
)

__all__ = [
    "INPUTS",
    "PENDING",
    "FolderStore",
    "ReadOnlyError",
    "Store",
    "StoreAddress",
    "StoredFolder",
    "StoredPath",
    "UnitMetadata",
    "Unkeyed",
    "blob_name",
    "digest_if_known",
    "digest_of",
    "hash_folder",
    "local_paths",
    "open_store",
    "read_blob",
    "sha256",
    "without_defaults",
]

StoreAddress = str | os.PathLike[str] | None


def open_store(address: StoreAddress = None) -> Store:
    address = os.fspath(address or os.environ.get("SEQMILL_STORE") or ".seqmill")
    return BucketStore.at(address) if is_s3(address) else FolderStore.at(address)
