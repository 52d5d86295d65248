"""A chunk and the files that its rows are from. Neighbouring small files share one: a pack."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqcore.text.columns import text_array
from seqmill.base.json_values import JsonDict
from seqmill.sources.base.grouping import group_by_hash
from seqmill.sources.base.interface import MAX_CHUNK_BYTES
from seqmill.sources.files.location import Location
from seqmill.sources.raw_chunks import PackLayout, blob_of, read_chunk
from seqmill.sources.rows import ChunkLayout, RawRows
from seqmill.store import StoredPath

_MAX_LINES = 2**31 - 1  # A shard numbers its lines in 32 bits.
_MAX_PARTS = 10_000  # A task's arguments list every part.


class Extent(NamedTuple):
    lines: int  # Unlike its rows, these include a header, markup and the like.
    size: int  # The bytes of its raw chunks.


@dataclass(frozen=True)
class FilePart:
    """A run of rows from one file, or from one group of line-aligned files."""

    files: tuple[Location, ...]
    first_lines: tuple[int, ...]  # One for each file.
    rows: int
    raw_chunks: tuple[StoredPath, ...]  # One for each file, as the store keeps it.
    layout: ChunkLayout
    sides: tuple[str, ...]  # The language of each side that the layout gives, and any label.
    extent: Extent | None = None  # Set only for a whole small file, which may be packed.


@dataclass(frozen=True)
class Places:
    """Turns a chunk's line numbers, which run on from part to part, into files and their lines."""

    files: Sequence[str]
    first_lines: Sequence[int]
    starts: Sequence[int]  # The chunk's number for each part's first line.

    def of_line(self, line: int) -> tuple[str, int]:
        part = bisect_right(self.starts, line) - 1
        return self.files[part], self.first_lines[part] + line - self.starts[part]

    def name(self, line: int) -> str:
        return "{}:{}".format(*self.of_line(line))

    def of_lines(self, lines: np.ndarray) -> tuple[pa.Array, np.ndarray]:
        parts = np.searchsorted(self.starts, lines, "right") - 1
        shifts = np.subtract(self.first_lines, self.starts)
        return text_array(self.files).take(parts), lines + shifts[parts]


@dataclass(frozen=True)
class Chunk:
    """The rows that one task cleans: a part of a file, or several small files."""

    parts: Sequence[FilePart]

    @cached_property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)

    @property
    def sides(self) -> tuple[str, ...]:
        return self.parts[0].sides

    @cached_property
    def places(self) -> Places:
        spans = (part.extent.lines for part in self.parts[:-1] if part.extent)
        return Places(
            [str(part.files[0]) for part in self.parts],
            [part.first_lines[0] for part in self.parts],
            list(accumulate(spans, initial=0)),
        )

    def origin(self, line: int = 0) -> JsonDict:
        return dict(zip(("file", "line"), self.places.of_line(line), strict=True))

    @property
    def raw_chunks(self) -> tuple[StoredPath, ...]:
        return tuple(each for part in self.parts for each in part.raw_chunks)

    @property
    def blobs(self) -> set[str | None]:
        """The digests of the blobs that hold its raw chunks."""
        return {blob_of(each).digest for each in self.raw_chunks}

    @property
    def layout(self) -> ChunkLayout | PackLayout:
        if len(self.parts) == 1:
            return self.parts[0].layout
        layouts = tuple(part.layout for part in self.parts)
        widths = tuple(len(part.raw_chunks) for part in self.parts)
        return PackLayout(layouts, widths, tuple(self.places.starts))

    def read_rows(self) -> RawRows:
        return read_chunk(self.raw_chunks, self.layout)


def pack(parts: Sequence[FilePart], chunk_lines: int) -> Iterator[Chunk]:
    """Yield a source's chunks. Its files' contents, not their names, decide where packs end."""
    limits = chunk_lines, _MAX_PARTS, _MAX_LINES, MAX_CHUNK_BYTES
    for (are_small, _), neighbours in groupby(parts, lambda x: (x.extent is not None, x.sides)):
        if not are_small:
            yield from (Chunk([part]) for part in neighbours)
            continue
        small = list(neighbours)
        keys = ["".join(str(each.digest) for each in part.raw_chunks) for part in small]
        sizes = [(part.rows, 1, *part.extent) for part in small if part.extent]
        yield from map(Chunk, group_by_hash(small, keys, sizes, limits))
