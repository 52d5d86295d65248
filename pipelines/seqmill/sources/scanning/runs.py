"""A run is some consecutive chunks of a file. A file's runs, joined, are its scan."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import islice
from typing import Self

from seqcore.base.prefetch import run_prefetched
from seqmill.store import Store, sha256


@dataclass(kw_only=True)
class ScannedChunks:
    """What was found in some raw chunks. The store keeps it under its fields' names."""

    pieces: list[str] = field(default_factory=list)  # The digest of each raw chunk.
    lengths: list[int] = field(default_factory=list)  # The lines or records of each raw chunk.
    first_undecodable: int | None = None

    def save(self, key: str | None, store: Store | None) -> None:
        if key and store:
            store.write_note("scans", key, asdict(self))

    @classmethod
    def recall(cls, key: str | None, store: Store | None) -> Self | None:
        """Return what was saved under `key`, if the store still has all of its raw chunks."""
        note = store.read_note("scans", key) if key and store else None
        return cls(**note) if store and note and store.has_blobs(note["pieces"]) else None


@dataclass
class Run(ScannedChunks):
    """The chunks from the offset `start` up to `end` of the file's text in UTF-8."""

    start: int
    end: int
    lines: int = 0  # How many lines lie between those offsets. The run numbers them from 1.


def store_chunks(raw_chunks: Iterable[bytes], store: Store | None) -> list[str]:
    """Return the raw chunks' digests. A second thread stores each while the next one is read."""

    def store_chunk(raw_chunk: bytes) -> str:
        digest = sha256(raw_chunk)
        if store:
            store.put_blob(digest, raw_chunk)
        return digest

    rest = iter(raw_chunks)
    first = list(map(store_chunk, islice(rest, 1)))  # A file of one chunk thus starts no thread.
    return [*first, *run_prefetched((partial(store_chunk, each) for each in rest), threads=1)]
