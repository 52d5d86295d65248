"""A file's digest: its SHA-256, or a composite digest that many tasks can compute together.

As in S3's multipart uploads, a composite digest is the SHA-256 of the SHA-256s of the file's parts,
then a hyphen and the number of parts.
"""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from seqcore.base.errors import InputError
from seqmill.sources.files.location import Location

PART_BYTES = 16 << 20
MAX_SHA256_BYTES = 1 << 30  # A larger file gets a composite digest, if many tasks read it.


def is_composite(digest: str | None) -> bool:
    return "-" in (digest or "")


def composite_of(parts: Sequence[str]) -> str:
    return f"{hashlib.sha256(bytes.fromhex(''.join(parts))).hexdigest()}-{len(parts)}"


class PartHasher:
    """Hashes each part of the bytes that it is given. It is used like a hash from `hashlib`."""

    def __init__(self) -> None:
        self._finished: list[str] = []
        self._open, self._filled = hashlib.sha256(), 0

    def update(self, data: bytes | memoryview) -> None:
        rest = memoryview(data)
        while rest:
            taken, rest = rest[: PART_BYTES - self._filled], rest[PART_BYTES - self._filled :]
            self._open.update(taken)
            self._filled += len(taken)
            if self._filled == PART_BYTES:
                self._finished.append(self._open.hexdigest())
                self._open, self._filled = hashlib.sha256(), 0

    def parts(self) -> list[str]:
        return [*self._finished, self._open.hexdigest()] if self._filled else self._finished

    def hexdigest(self) -> str:
        return composite_of(self.parts())


def digests_of_file(path: Path) -> set[str]:
    """Return each digest that a scan may have recorded for the file."""
    whole, parts = hashlib.sha256(), PartHasher()
    hashers = (whole, parts) if path.stat().st_size > MAX_SHA256_BYTES else (whole,)
    with path.open("rb") as file:
        while block := file.read(PART_BYTES):
            for each in hashers:
                each.update(block)
    return {each.hexdigest() for each in hashers}


def check_digest(location: Location, digest: str) -> None:
    if location.sha256 not in (None, digest):
        kind = "composite SHA-256" if is_composite(digest) else "SHA-256"
        raise InputError(
            f"{location.shown} has the {kind} {digest}, and the job expects {location.sha256}. "
            "Fetch the file again, or correct the source's `sha256`."
        )
