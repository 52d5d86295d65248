"""A job's sources as chunks, checked for every fault that shows before cleaning."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from seqcore.base.errors import InputError
from seqcore.base.prefetch import THREADS
from seqmill.base.addresses import shown_path
from seqmill.base.progress import progress_bar
from seqmill.cluster import Cluster
from seqmill.config.data import DataConfig, Source
from seqmill.sources.columns.quoting import is_quoted
from seqmill.sources.files.archives import with_only_members
from seqmill.sources.files.locate import Location, locate
from seqmill.sources.formats import QUOTED_TSV, READERS
from seqmill.sources.layouts import find_layout
from seqmill.sources.read_options import check_keys, reading_of
from seqmill.sources.records import ReadOptions
from seqmill.sources.rows import Columns, Layout
from seqmill.sources.scan import Request, Scan, recall, scan
from seqmill.sources.uploaded import Files, UploadedData
from seqmill.store import Store, Stored

# Below this, files are read and checked before Ray starts, so that a fault shows at once.
_WORTH_RAY_BYTES = 32 << 20


@dataclass(frozen=True)
class Chunk:
    """A run of rows from one file, or from one group of line-aligned files."""

    files: tuple[Location, ...]
    first_lines: tuple[int, ...]
    rows: int
    pieces: tuple[Stored, ...]
    layout: Layout

    @property
    def first_line(self) -> int:
        return self.first_lines[0]

    def origin(self, line: int = 0) -> dict[str, Any]:
        return {"file": str(self.files[0]), "line": self.first_line + line}


@dataclass(frozen=True)
class ScannedSource:
    split: str
    source: Source
    groups: list[Files]  # Of line-aligned files.
    chunks: list[Chunk]
    root: str = "."

    @property
    def files(self) -> Files:
        return [each for group in self.groups for each in group]

    @property
    def label(self) -> str:
        return self.source.name or shown_path(self.source.paths[0], self.root)


@dataclass
class _Group:
    """One file, or several that are line-aligned, with the scans that are known so far."""

    owner: ScannedSource
    reading: ReadOptions
    files: Sequence[tuple[Location, Scan | None]]

    @property
    def unread(self) -> list[Request]:
        return [_request(file, self.reading) for file, found in self.files if not found]

    def with_scans(self, scans: Mapping[Request, Scan]) -> Files:
        read = ((file, found or scans[_request(file, self.reading)]) for file, found in self.files)
        return [(replace(file, member=found.member), found) for file, found in read]


def _request(location: Location, reading: ReadOptions) -> Request:
    """Lines are stored as they are, so a new choice of columns reads no file again."""
    as_lines = ReadOptions("text", reading.encoding, reading.chunk_lines)
    return Request(location, reading if reading.format in READERS else as_lines)


def _local_bytes(requests: Iterable[Request]) -> int:
    places = (each.location for each in requests)
    return sum(Path(each.address).stat().st_size for each in places if not each.is_remote)


def _for_tasks(unread: Collection[Request], cluster: Cluster) -> list[Request]:
    """Other nodes can fetch a remote file, and only this one is sure to see a local one."""
    if unread and cluster.has_several_nodes:
        return [each for each in unread if each.location.is_remote]
    if _local_bytes(unread) <= _WORTH_RAY_BYTES:
        return []
    return [r for r in unread if r.reading.format in READERS and not r.location.is_remote]


def _scan_all(
    requests: list[Request], store: Store, cluster: Cluster | None, keep: bool
) -> dict[Request, Scan]:
    """Read in threads, so that a job with nothing to do never starts Ray. Parse much in tasks."""
    pool = ThreadPoolExecutor(THREADS)
    try:
        keys = dict(zip(requests, pool.map(Request.note_key, requests), strict=True))
        recalled = zip(requests, pool.map(partial(recall, store=store), keys.values()), strict=True)
        scans = {each: found for each, found in recalled if found}
        unread = {r: (r, keys[r], store if keep else None) for r in requests if r not in scans}
        tasks = [unread.pop(each) for each in _for_tasks(unread, cluster)] if cluster else []
        results = pool.map(lambda call: scan(*call), unread.values())
        if cluster and (tasks or _local_bytes(unread) > _WORTH_RAY_BYTES):
            results = chain((each for _, each in cluster.map(scan, tasks, "clean")), results)
        with progress_bar("read", len(requests)) as bar:
            for request, found in results:
                scans[request] = found
                bar.show(len(scans))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return scans


def _check_decodable(location: Location, found: Scan, source: Source, split: str) -> None:
    if found.first_undecodable and (source.undecodable == "error" or split != "train"):
        can_drop = ', or set undecodable = "drop" to drop and count such rows' * (split == "train")
        raise InputError(
            f"{location}:{found.first_undecodable}: the bytes are not valid {source.encoding}. "
            f'Set the source\'s `encoding`, such as "cp1252" or "utf-16"{can_drop}.'
        )


def _check_aligned(files: Sequence[tuple[Location, Scan]], unit: str) -> None:
    if len({found.lines for _, found in files}) > 1:
        counts = " but ".join(f"{location} has {found.lines} {unit}" for location, found in files)
        raise InputError(
            f"{counts}. Aligned files need the same number of {unit}, blank ones included."
        )
    if len({found.keys for _, found in files}) > 1:
        names = " and ".join(str(location) for location, _ in files)
        raise InputError(
            f"{names} differ in their documents or segment ids. Put both in one order."
        )


def _cut(
    files: Files, source: Source, reading: ReadOptions, store: Store, keep: bool
) -> list[Chunk]:
    _check_aligned(files, "segments" if reading.format in READERS else "lines")
    if len(files) > 1 and reading.columns:
        files = [files[int(number) - 1] for number in reading.columns]
    locations, scans = zip(*files, strict=True)
    layout, chunks = find_layout(files, reading, bool(source.format), store, keep), []
    for index, start in enumerate(range(0, scans[0].lines, reading.chunk_lines)):
        rows, own = min(reading.chunk_lines, scans[0].lines - start), layout
        if isinstance(layout, Columns):
            own = replace(layout, lines_above_data=max(layout.lines_above_data - start, 0))
            rows -= own.lines_above_data
        if rows > 0:
            first_lines = tuple(found.first_lines[index] for found in scans)
            pieces = tuple(store.blob(found.pieces[index]) for found in scans)
            chunks.append(Chunk(locations, first_lines, rows, pieces, own))
    return chunks


def _groups(
    owner: ScannedSource,
    data: DataConfig,
    sides: tuple[str, ...],
    key: str,
    store: Store,
    keep: bool,
) -> list[_Group]:
    source = owner.source
    if isinstance(data, UploadedData) and (uploaded := data.groups(key)):
        return [
            _Group(owner, reading_of(source, [at for at, _ in f], sides, data.chunk_lines, key), f)
            for f in uploaded
        ]
    located = locate(source, data.root, sides, owner.split, key)
    groups = [
        _Group(
            owner, reading_of(source, each, sides, data.chunk_lines, key), [(f, None) for f in each]
        )
        for each in (with_only_members(group, store, keep) for group in located)
    ]
    check_keys(source, data.root, {each.reading.format for each in groups}, key)
    return groups


def _is_quoted_tsv(reading: ReadOptions, found: Scan) -> bool:
    return reading.format == "tsv" and (
        found.format == QUOTED_TSV
        or is_quoted(found.quotes, found.opening, len(reading.languages), reading.encoding)
    )


def scan_sources(
    data: DataConfig,
    languages: tuple[str, ...],
    store: Store,
    cluster: Cluster | None,
    splits: Sequence[str] = ("train", "valid", "test"),
    to_upload: Callable[[Source], bool] | None = None,
) -> list[ScannedSource]:
    """Return the sources in job order. With no cluster, write nothing.

    With `to_upload`, read only the sources that it picks, and write them in any case.
    """
    scanned, keep = [], bool(cluster or to_upload)
    groups: list[_Group] = []
    for split in splits:
        for index, source in enumerate(getattr(data, split)):
            scanned.append(owner := ScannedSource(split, source, [], [], data.root))
            if not to_upload or to_upload(source):
                key = f"data.{split}[{index}]"
                groups += _groups(owner, data, source.sides(languages), key, store, keep)
    scans: dict[Request, Scan] = {}

    def scan_unread() -> None:
        wanted = (each for group in groups for each in group.unread if each not in scans)
        if requests := list(dict.fromkeys(wanted)):
            scans.update(_scan_all(requests, store, cluster, keep))

    scan_unread()
    # Only a pass over a tab-separated file shows that its cells are quoted, and need a parser.
    for group in groups:
        if _is_quoted_tsv(group.reading, group.with_scans(scans)[0][1]):
            group.reading = replace(group.reading, format=QUOTED_TSV)
    scan_unread()
    for group in groups:
        owner, files = group.owner, group.with_scans(scans)
        for location, found in files:
            _check_decodable(location, found, owner.source, owner.split)
        owner.groups.append(files)
        owner.chunks.extend(_cut(files, owner.source, group.reading, store, keep))
    return scanned
