"""The content-addressed store, in which the result of a step appears whole or not at all."""

import os

from seqmill.base.addresses import is_s3
from seqmill.store.base import INPUTS, Store, blob_name, read_blob
from seqmill.store.bucket import BucketStore
from seqmill.store.folder import FolderStore
from seqmill.store.stored import (
    PENDING,
    Output,
    ReadOnlyError,
    Stored,
    UnitMetadata,
    Unkeyed,
    describe,
    digest_of,
    key_of,
    sha256,
    without_defaults,
)

__all__ = [
    "INPUTS",
    "PENDING",
    "FolderStore",
    "Output",
    "ReadOnlyError",
    "Store",
    "StorePath",
    "Stored",
    "UnitMetadata",
    "Unkeyed",
    "blob_name",
    "describe",
    "digest_of",
    "key_of",
    "open_store",
    "read_blob",
    "sha256",
    "without_defaults",
]

StorePath = str | os.PathLike[str] | None


def open_store(address: StorePath = None) -> Store:
    address = os.fspath(address or os.environ.get("SEQMILL_STORE") or ".seqmill")
    return BucketStore.at(address) if is_s3(address) else FolderStore.at(address)
