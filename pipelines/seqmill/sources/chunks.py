"""A job's sources as chunks, checked for every fault that shows before cleaning."""

from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from seqcore.errors import ConfigError, InputError
from seqcore.prefetch import THREADS
from seqcore.text.languages import closeness
from seqmill.cluster import Cluster
from seqmill.credentials import redact
from seqmill.progress import progress_bar
from seqmill.sources.config import TAGS, DataConfig, Source
from seqmill.sources.formats import READERS, format_of, suffix_of
from seqmill.sources.locate import Location, locate
from seqmill.sources.records import Reading
from seqmill.sources.rows import Columns, Layout
from seqmill.sources.scan import Request, Scan, recall, scan
from seqmill.sources.text import FormatError
from seqmill.sources.tsv import find_columns
from seqmill.sources.uploaded import Files, UploadedData
from seqmill.store import Store, Stored

# Below this, files are read and checked before Ray starts, so that a fault shows at once.
_WORTH_RAY_BYTES = 32 << 20
_UNREADABLE = ("xls", "ods", "doc", "docx", "pdf", "tar", "tgz", "7z", "rar")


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

    @property
    def files(self) -> Files:
        return [each for group in self.groups for each in group]

    @property
    def label(self) -> str:
        return self.source.name or redact(self.source.paths[0])


def _check_names(group: Sequence[Location], languages: tuple[str, ...], key: str) -> None:
    """Refuse what the files' names show to be a mistake."""
    suffixes = [suffix_of(each.name).removeprefix(".") for each in group]
    if suffixes[0] in _UNREADABLE:
        raise InputError(f"{group[0]}: .{suffixes[0]} is not read. Unpack it, or save it as CSV.")
    fits_reversed = len(group) == 2 and all(map(closeness, languages, suffixes[::-1]))
    if fits_reversed and not any(map(closeness, languages, suffixes)):
        raise ConfigError(f"{key}.path", f"must list its files in the order {list(languages)}")


def _reading(
    source: Source, group: Sequence[Location], languages: tuple[str, ...], lines: int, key: str
) -> Reading:
    stated = None if source.format == "datasets" else source.format
    if not stated:
        _check_names(group, languages, key)
    kind = (
        stated
        or format_of(group[0].name)
        or ("tsv" if suffix_of(group[0].name) == ".tsv" else None)
    )
    if len(group) > 1 and kind != "sgml":
        if kind:
            raise ConfigError(
                f"{key}.path",
                f"lists {kind} files as one per language. Give each its own source, or set "
                'format = "text".',
            )
        kind = "text"
    elif languages[-1] == TAGS and not stated and kind in (None, "tsv"):
        kind = "tagged"
    elif not kind:
        by_columns = len(languages) > 1 or source.columns or source.score_column
        kind = "tsv" if by_columns else "text"
    if kind == "sgml" and len(group) != len(languages):
        raise ConfigError(f"{key}.path", "is SGML, which needs a list with one file per language")
    unusable = {
        "score_column": kind == "text" or (kind in READERS and not READERS[kind].has_columns),
        "separator": kind != "csv",
        "sheet": kind != "xlsx",
    }
    for name, is_unusable in unusable.items():
        if is_unusable and getattr(source, name):
            raise ConfigError(f"{key}.{name}", f"does not apply to {kind}. Check its `format`.")
    options = source.columns, source.score_column, source.separator, source.sheet
    return Reading(kind, source.encoding, lines, languages, *options)


def _request(location: Location, reading: Reading) -> Request:
    """Lines are stored as they are, so a new choice of columns reads no file again."""
    as_lines = Reading("text", reading.encoding, reading.chunk_lines)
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


def _layout(location: Location, found: Scan, reading: Reading) -> Layout:
    if reading.format != "tsv":
        return "records" if reading.format in READERS else "lines"
    try:
        return find_columns(found, reading)
    except FormatError as error:
        raise InputError(f"{location}:{error}") from None


def _cut(files: Sequence[tuple[Location, Scan]], reading: Reading, store: Store) -> list[Chunk]:
    _check_aligned(files, "segments" if reading.format in READERS else "lines")
    locations, scans = zip(*files, strict=True)
    layout, chunks = _layout(*files[0], reading), []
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
    scanned = []
    groups: list[tuple[ScannedSource, Reading, Sequence[tuple[Location, Scan | None]]]] = []
    for split in splits:
        for index, source in enumerate(getattr(data, split)):
            key, sides = f"data.{split}[{index}]", source.sides(languages)
            scanned.append(result := ScannedSource(split, source, [], []))
            if to_upload and not to_upload(source):
                continue
            uploaded = data.groups(key) if isinstance(data, UploadedData) else None
            for files in uploaded or ():
                group = [location for location, _ in files]
                groups.append(
                    (result, _reading(source, group, sides, data.chunk_lines, key), files)
                )
            for each in () if uploaded else locate(source, data.root, sides, split, key):
                reading = _reading(source, each, sides, data.chunk_lines, key)
                groups.append((result, reading, [(location, None) for location in each]))
    wanted = (_request(file, how) for _, how, files in groups for file, found in files if not found)
    scans = _scan_all(list(dict.fromkeys(wanted)), store, cluster, bool(cluster or to_upload))
    for result, reading, known in groups:
        read = ((file, found or scans[_request(file, reading)]) for file, found in known)
        files = [(replace(file, member=found.member), found) for file, found in read]
        for location, found in files:
            _check_decodable(location, found, result.source, result.split)
        result.groups.append(files)
        result.chunks.extend(_cut(files, reading, store))
    return scanned
