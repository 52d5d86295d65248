"""A job's sources as chunks, checked for every fault that shows before cleaning."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from seqcore.errors import InputError
from seqmill.progress import progress_bar
from seqmill.sources.config import DataConfig, Source
from seqmill.sources.lines import Columns
from seqmill.sources.locate import Location, locate
from seqmill.sources.scan import Scan, scan
from seqmill.store import Store, Stored


@dataclass(frozen=True)
class Chunk:
    """A run of lines from one group of line-aligned files."""

    files: tuple[Location, ...]
    first_line: int
    lines: int
    pieces: tuple[Stored, ...]
    columns: Columns | None


@dataclass(frozen=True)
class ScannedSource:
    split: str
    source: Source
    files: list[tuple[Location, Scan]]
    chunks: list[Chunk]


def _check_decodable(location: Location, found: Scan, source: Source, split: str) -> None:
    if found.first_undecodable and (source.undecodable == "error" or split != "train"):
        can_drop = ', or set undecodable = "drop" to drop and count such rows' * (split == "train")
        raise InputError(
            f"{location}:{found.first_undecodable}: the bytes are not valid {source.encoding}. "
            f'Set the source\'s `encoding`, such as "cp1252" or "utf-16"{can_drop}.'
        )


def _looks_like(opening: str) -> str:
    if "\0" in opening:
        return 'UTF-16 or binary; for UTF-16, set the source\'s encoding = "utf-16-le"'
    for start, kind in (("<", "XML or HTML"), ("{", "JSON")):
        if opening.startswith(start):
            return f"{kind}; convert it to tab-separated text"
    lines = opening.split("\n")[:-1] or [opening]
    for separator in ("|||", ";", ",", "|"):
        if sum(separator in line for line in lines) > len(lines) / 2:
            return f'columns separated by "{separator}"; save it with tabs instead'
    return 'text in one language; give one file per language, as path = ["a.en", "a.de"]'


def _columns(location: Location, found: Scan, source: Source, sides: int) -> Columns:
    picked = tuple(column - 1 for column in source.columns or range(1, sides + 1))
    needed = max(picked) + 1
    widths = {int(width): lines for width, lines in found.lines_by_columns.items()}
    total = sum(widths.values())
    too_few = sum(lines for width, lines in widths.items() if width < needed)
    if too_few > total / 2:
        usual = max(widths, key=widths.__getitem__)
        cause = f"It looks like {_looks_like(found.opening)}."
        raise InputError(
            f"{location}:1: {too_few} of {total} lines have fewer than {needed} tab-separated "
            f"columns. {cause if usual == 1 else f'Most have {usual}; correct `columns`.'} "
            f"It starts with {found.opening[:60]!r}."
        )
    return Columns(picked, bool(source.columns) or widths.get(needed, 0) <= total / 2)


def _cut(
    files: Sequence[tuple[Location, Scan]], columns: Columns | None, size: int, store: Store
) -> list[Chunk]:
    locations, scans = zip(*files, strict=True)
    if len({found.lines for found in scans}) > 1:
        counts = " but ".join(f"{location} has {found.lines} lines" for location, found in files)
        raise InputError(
            f"{counts}. Line-aligned files need the same number of lines, blank ones included."
        )
    lines = scans[0].lines
    pieces = zip(*(found.pieces for found in scans), strict=True)
    return [
        Chunk(locations, start + 1, min(size, lines - start), tuple(map(store.blob, each)), columns)
        for start, each in zip(range(0, lines, size), pieces, strict=True)
    ]


def scan_sources(data: DataConfig, sides: int, store: Store, keep: bool) -> list[ScannedSource]:
    """Return every source of the job, in job order."""
    located = [
        (split, source, locate(source, data.root, f"data.{split}[{index}]"))
        for split, sources in data.splits.items()
        for index, source in enumerate(sources)
    ]
    wanted = dict.fromkeys(
        (location, source.encoding)
        for _, source, groups in located
        for group in groups
        for location in group
    )
    scans = {}
    # Threads and not Ray tasks, so that a job with nothing to do never starts Ray.
    with ThreadPoolExecutor(os.cpu_count()) as pool, progress_bar("read", len(wanted)) as bar:
        results = pool.map(
            lambda file: scan(file[0], file[1], data.chunk_lines, store, keep), wanted
        )
        for file, found in zip(wanted, results, strict=True):
            scans[file] = found
            bar.show(len(scans))

    scanned = []
    for split, source, groups in located:
        result = ScannedSource(split, source, [], [])
        for group in groups:
            files = [(location, scans[location, source.encoding]) for location in group]
            for location, found in files:
                _check_decodable(location, found, source, split)
            columns = _columns(*files[0], source, sides) if source.is_tsv(sides) else None
            result.files.extend(files)
            result.chunks.extend(_cut(files, columns, data.chunk_lines, store))
        scanned.append(result)
    return scanned
