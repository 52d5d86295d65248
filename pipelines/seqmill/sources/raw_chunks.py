"""Reading a chunk's rows from the store, whether they come from one file or from many."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqmill.sources.rows import ChunkLayout, RawRows, TsvLayout, read_rows
from seqmill.store import StoredPath, read_blob


@dataclass(frozen=True)
class BundledChunk(StoredPath):
    """A small file's raw chunk, which shares a blob with those of its neighbours.

    `digest` is that of its own bytes, so no key depends on the blob that it is in.
    """

    bundle: str  # The blob's digest.
    start: int
    stop: int


def blob_of(raw_chunk: StoredPath) -> StoredPath:
    if isinstance(raw_chunk, BundledChunk):
        return StoredPath(raw_chunk.where, raw_chunk.bundle)
    return raw_chunk


def read_raw_chunks(raw_chunks: Sequence[StoredPath]) -> list[bytes]:
    read_bundle = lru_cache(4)(read_blob)  # Each side of aligned files may be in another bundle.
    return [
        read_bundle(blob_of(each))[each.start : each.stop]
        if isinstance(each, BundledChunk)
        else read_blob(each)
        for each in raw_chunks
    ]


@dataclass(frozen=True)
class PackLayout:
    """How a chunk of several files is read. Each tuple has an entry for each of its parts."""

    layouts: tuple[ChunkLayout, ...]
    widths: tuple[int, ...]  # How many raw chunks the part has: one for each aligned file.
    starts: tuple[int, ...]  # The chunk's number for the part's first line.


class _PartText(NamedTuple):
    layout: ChunkLayout  # It skips no lines, so that files with and without a header are alike.
    texts: list[bytes]
    start: int
    lines_above_data: int


def _part_texts(texts: Iterator[bytes], pack: PackLayout) -> Iterator[_PartText]:
    for layout, width, start in zip(pack.layouts, pack.widths, pack.starts, strict=True):
        skipped = 0
        if isinstance(layout, TsvLayout):
            layout, skipped = replace(layout, lines_above_data=0), layout.lines_above_data
        yield _PartText(layout, list(islice(texts, width)), start, skipped)


def _read_alike(parts: Sequence[_PartText]) -> RawRows:
    """Read parts with one layout as one text, since each read has a fixed cost."""
    texts = [b"".join(each) for each in zip(*(part.texts for part in parts), strict=True)]
    raw = read_rows(texts, parts[0].layout)
    lines = raw.lines + parts[0].start
    headers = [part.start + line for part in parts for line in range(part.lines_above_data)]
    if not headers:
        return replace(raw, lines=lines)
    rows = np.flatnonzero(~np.isin(lines, headers))
    scores = None if raw.scores is None else raw.scores[rows]
    return RawRows(lines[rows], [side.take(rows) for side in raw.sides], raw.reasons[rows], scores)


def _joined(runs: Sequence[RawRows]) -> RawRows:
    scores = [np.full(len(x.lines), np.nan) if x.scores is None else x.scores for x in runs]
    return RawRows(
        np.concatenate([run.lines for run in runs]),
        [pa.concat_arrays(side) for side in zip(*(run.sides for run in runs), strict=True)],
        np.concatenate([run.reasons for run in runs]),
        None if all(run.scores is None for run in runs) else np.concatenate(scores),
    )


def read_chunk(raw_chunks: Sequence[StoredPath], layout: ChunkLayout | PackLayout) -> RawRows:
    texts = read_raw_chunks(raw_chunks)
    if not isinstance(layout, PackLayout):
        return read_rows(texts, layout)
    runs: list[RawRows] = []
    for shared, alike in groupby(_part_texts(iter(texts), layout), lambda part: part.layout):
        parts = list(alike)
        # Lines can be joined end to end, but Arrow's streams of records cannot.
        runs += map(_read_alike, zip(parts) if shared == "records" else [parts])
    return _joined(runs)
