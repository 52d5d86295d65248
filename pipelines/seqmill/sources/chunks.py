"""A job's sources as chunks, checked for every fault that shows before cleaning."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from seqcore.base.errors import InputError
from seqmill.base.addresses import shown_path
from seqmill.base.json_values import JsonDict
from seqmill.cluster import Cluster
from seqmill.config.data import DataConfig, Source
from seqmill.sources.base.interface import ReadOptions
from seqmill.sources.files.archives import with_sole_members
from seqmill.sources.files.locate import locate
from seqmill.sources.files.location import Location
from seqmill.sources.formats import QUOTED_TSV, READERS
from seqmill.sources.rows import ChunkLayout, RawRows, TsvLayout, read_rows
from seqmill.sources.scanning.chunk_layout import find_layout
from seqmill.sources.scanning.format_choice import check_keys, read_options
from seqmill.sources.scanning.scan import Scan, ScannedFiles, ScanRequest
from seqmill.sources.scanning.schedule import scan_all
from seqmill.sources.scanning.tsv_quoting import is_quoted
from seqmill.sources.uploaded import UploadedData
from seqmill.store import Store, StoredPath, read_blob

# Each file's first lines are in memory until its layout is known, so files are taken in batches.
_GROUPS_AT_ONCE = 1024


@dataclass(frozen=True)
class Chunk:
    """A run of rows from one file, or from one group of line-aligned files."""

    files: tuple[Location, ...]
    first_lines: tuple[int, ...]  # One for each file.
    rows: int
    raw_chunks: tuple[StoredPath, ...]  # Each file's part of the chunk, as the store keeps it.
    layout: ChunkLayout

    @property
    def first_line(self) -> int:
        return self.first_lines[0]

    def origin(self, line: int = 0) -> JsonDict:
        return {"file": str(self.files[0]), "line": self.first_line + line}

    def read_rows(self) -> RawRows:
        return read_rows(list(map(read_blob, self.raw_chunks)), self.layout)


@dataclass(frozen=True)
class ScannedSource:
    split: str
    source: Source
    groups: list[ScannedFiles]  # Each group is one file, or several line-aligned files.
    chunks: list[Chunk]
    root: str = "."

    @property
    def files(self) -> ScannedFiles:
        return [each for group in self.groups for each in group]

    @property
    def label(self) -> str:
        return self.source.name or shown_path(self.source.paths[0], self.root)


@dataclass
class _FileGroup:
    """One file of a source, or several line-aligned files, while they are being scanned."""

    owner: ScannedSource
    options: ReadOptions
    locations: Sequence[Location]
    uploaded: ScannedFiles | None = None  # Set if a submitting client has scanned the files.

    def requests(self, scans: Mapping[ScanRequest, Scan]) -> list[ScanRequest]:
        """Return the first file's request and, once its scan tells where to cut, the others'."""
        if self.uploaded:
            return []
        options = self.options
        if options.format not in READERS:
            # Lines are stored as they are, so a new choice of columns reads no file again.
            options = ReadOptions("text", options.encoding, options.chunk_lines)
        if (first := ScanRequest(self.locations[0], options)) not in scans:
            return [first]
        lengths = tuple(scans[first].lengths)
        return [first, *(ScanRequest(each, options, lengths) for each in self.locations[1:])]

    def with_scans(self, scans: Mapping[ScanRequest, Scan]) -> ScannedFiles:
        pairs = ((each.location, scans[each]) for each in self.requests(scans) if each in scans)
        return self.uploaded or [(replace(file, member=scan.member), scan) for file, scan in pairs]


def _check_decodable(location: Location, scan: Scan, source: Source, split: str) -> None:
    can_drop = split == "train"
    if scan.first_undecodable and (source.undecodable == "error" or not can_drop):
        other_fix = ', or set undecodable = "drop" to drop and count such rows' if can_drop else ""
        raise InputError(
            f"{location}:{scan.first_undecodable}: the bytes are not valid {source.encoding}. "
            f'Set the source\'s `encoding`, such as "cp1252" or "utf-16"{other_fix}.'
        )


def _check_aligned(files: ScannedFiles, rows: str) -> None:
    if len({scan.lines for _, scan in files}) > 1:
        counts = " but ".join(f"{location} has {scan.lines} {rows}" for location, scan in files)
        rule = f"Aligned files need the same number of {rows}, blank ones included."
        raise InputError(f"{counts}. {rule}")
    if len({scan.keys for _, scan in files}) > 1:
        names = " and ".join(str(location) for location, _ in files)
        fix = "Put both in one order."
        raise InputError(f"{names} differ in their documents or segment ids. {fix}")


def _chunks_of(
    files: ScannedFiles, source: Source, options: ReadOptions, store: Store, may_write: bool
) -> Iterable[Chunk]:
    _check_aligned(files, "segments" if options.format in READERS else "lines")
    if len(files) > 1 and options.columns:
        files = [files[int(number) - 1] for number in options.columns]
    locations, scans = zip(*files, strict=True)
    file_layout = find_layout(files, options, bool(source.format), store, may_write)
    for index, rows in enumerate(scans[0].lengths):
        layout = file_layout
        if isinstance(layout, TsvLayout):
            start = scans[0].first_lines[index] - 1
            layout = replace(layout, lines_above_data=max(layout.lines_above_data - start, 0))
            rows -= layout.lines_above_data
        if rows > 0:
            first_lines = tuple(scan.first_lines[index] for scan in scans)
            raw_chunks = tuple(store.blob(scan.pieces[index]) for scan in scans)
            yield Chunk(locations, first_lines, rows, raw_chunks, layout)


def _file_groups(
    owner: ScannedSource,
    data: DataConfig,
    languages: tuple[str, ...],
    key: str,
    store: Store,
    may_write: bool,
) -> list[_FileGroup]:
    source, sides = owner.source, owner.source.sides(languages)

    def group(locations: Sequence[Location], uploaded: ScannedFiles | None = None) -> _FileGroup:
        options = read_options(source, locations, sides, data.chunk_lines, key)
        return _FileGroup(owner, options, locations, uploaded)

    if isinstance(data, UploadedData) and (uploads := data.groups(key)):
        return [group([location for location, _ in files], files) for files in uploads]
    located = locate(source, data.root, sides, owner.split, key)
    groups = [group(with_sole_members(each, store, may_write)) for each in located]
    check_keys(source, data.root, {each.options.format for each in groups}, key)
    return groups


def _is_quoted_tsv(options: ReadOptions, scan: Scan) -> bool:
    return options.format == "tsv" and (
        scan.format == QUOTED_TSV
        or is_quoted(scan.quotes, scan.opening, len(options.languages), options.encoding)
    )


def _scan_groups(
    groups: Sequence[_FileGroup], store: Store, cluster: Cluster | None, may_write: bool
) -> list[ScannedFiles]:
    scans: dict[ScanRequest, Scan] = {}

    def scan_unread() -> None:
        unread = (each for group in groups for each in group.requests(scans) if each not in scans)
        if requests := list(dict.fromkeys(unread)):
            scans.update(scan_all(requests, store, cluster, may_write))

    scan_unread()
    # Only a scan shows that a TSV file's cells are quoted, or where a group's first file is cut.
    # The second round parses the quoted files, and cuts the other files of each group.
    for group in groups:
        if _is_quoted_tsv(group.options, group.with_scans(scans)[0][1]):
            group.options = replace(group.options, format=QUOTED_TSV)
    scan_unread()
    return [group.with_scans(scans) for group in groups]


def scan_sources(
    data: DataConfig,
    languages: tuple[str, ...],
    store: Store,
    cluster: Cluster | None,
    splits: Sequence[str] = ("train", "valid", "test"),
    to_upload: Callable[[Source], bool] | None = None,
) -> list[ScannedSource]:
    """Scan the sources, and return them in job order. With no cluster, nothing is stored.

    With `to_upload`, only the sources that it accepts are scanned, and they are always stored.
    """
    sources, may_write = [], bool(cluster or to_upload)
    groups: list[_FileGroup] = []
    for split in splits:
        for index, source in enumerate(getattr(data, split)):
            sources.append(owner := ScannedSource(split, source, [], [], data.root))
            if not to_upload or to_upload(source):
                key = f"data.{split}[{index}]"
                groups += _file_groups(owner, data, languages, key, store, may_write)
    for start in range(0, len(groups), _GROUPS_AT_ONCE):
        batch = groups[start : start + _GROUPS_AT_ONCE]
        for group, files in zip(batch, _scan_groups(batch, store, cluster, may_write), strict=True):
            owner = group.owner
            for location, scan in files:
                _check_decodable(location, scan, owner.source, owner.split)
            owner.chunks.extend(_chunks_of(files, owner.source, group.options, store, may_write))
            if not to_upload:  # The cluster infers an upload's layout again.
                files = [(location, replace(scan, opening="")) for location, scan in files]
            owner.groups.append(files)
    return sources
