"""A job's sources as chunks, checked for every fault that shows before cleaning."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from seqcore.base.errors import InputError
from seqmill.base.addresses import shown_path
from seqmill.cluster import Cluster
from seqmill.config.data import DataConfig, Source
from seqmill.sources.base.grouping import group_by_hash
from seqmill.sources.base.interface import ReadOptions
from seqmill.sources.files.archives import with_sole_members
from seqmill.sources.files.locate import locate
from seqmill.sources.files.location import Location
from seqmill.sources.formats import QUOTED_TSV, READERS
from seqmill.sources.packs import Chunk, Extent, FilePart, pack
from seqmill.sources.rows import TsvLayout
from seqmill.sources.scanning.bundles import SmallScan
from seqmill.sources.scanning.chunk_layout import FileLayout, find_layouts
from seqmill.sources.scanning.format_choice import check_keys, read_options
from seqmill.sources.scanning.scan import Scan, ScannedFiles, ScanRequest
from seqmill.sources.scanning.schedule import scan_all
from seqmill.sources.scanning.tsv_quoting import is_quoted
from seqmill.sources.uploaded import UploadedData
from seqmill.store import Store

# Each file's first lines are in memory until its layout is known, so files are taken in batches.
_GROUPS_AT_ONCE = 1024
_MAX_NEIGHBOURS = 512  # After an edit, at most this many small files are read again.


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


@dataclass(frozen=True)
class _Neighbourhood:
    """Consecutive files of a source. Its small files share their blobs and notes in the store."""

    owner: ScannedSource
    groups: Sequence[_FileGroup]
    may_share: bool  # Only files that will be packed, since a task reads a whole bundle.
    parts: list[FilePart]  # Those of the whole source, so far.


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


def _extent(files: ScannedFiles) -> Extent | None:
    small = [scan for _, scan in files if isinstance(scan, SmallScan)]
    if len(small) < len(files):
        return None
    return Extent(small[0].span, sum(scan.stop - scan.start for scan in small))


def _parts_of(files: ScannedFiles, found: FileLayout, store: Store) -> Iterator[FilePart]:
    locations, scans = zip(*files, strict=True)
    by_part = zip(*(scan.raw_chunks(store) for scan in scans), strict=True)
    for index, (rows, raw_chunks) in enumerate(zip(scans[0].lengths, by_part, strict=True)):
        layout, sides = found
        if scans[0].places:
            sides = tuple(sides[place] for place in scans[0].places[index])
        if isinstance(layout, TsvLayout):
            start = scans[0].first_lines[index] - 1
            layout = replace(layout, lines_above_data=max(layout.lines_above_data - start, 0))
            rows -= layout.lines_above_data
        if rows > 0:
            first_lines = tuple(scan.first_lines[index] for scan in scans)
            yield FilePart(locations, first_lines, rows, raw_chunks, layout, sides, _extent(files))


def _checked(files: ScannedFiles, options: ReadOptions, owner: ScannedSource) -> ScannedFiles:
    """Return the group's files in the order of the job's sides, unless they have a fault."""
    for location, scan in files:
        _check_decodable(location, scan, owner.source, owner.split)
    _check_aligned(files, "segments" if options.format in READERS else "lines")
    if len(files) > 1 and options.columns:
        return [files[int(number) - 1] for number in options.columns]
    return files


def _parts_in(
    neighbourhood: _Neighbourhood, scanned: Sequence[ScannedFiles], store: Store, may_write: bool
) -> Iterator[FilePart]:
    owner, pairs = neighbourhood.owner, zip(scanned, neighbourhood.groups, strict=True)
    groups = [(_checked(files, each.options, owner), each.options) for files, each in pairs]
    find = partial(
        find_layouts, is_format_stated=bool(owner.source.format), store=store, may_write=may_write
    )
    small = iter(find([(files, options) for files, options in groups if _extent(files)]))
    for files, options in groups:
        layout = next(small) if _extent(files) else find([(files, options)])[0]
        yield from _parts_of(files, layout, store)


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
        options = read_options(source, locations, languages, data.chunk_lines, key)
        return _FileGroup(options, locations, uploaded)

    if isinstance(data, UploadedData) and (uploads := data.groups(key)):
        return [group([location for location, _ in files], files) for files in uploads]
    located = locate(source, data.root, sides, owner.split, key)
    groups = [group(with_sole_members(each, store, may_write)) for each in located]
    check_keys(source, data.root, {each.options.format for each in groups}, key)
    return groups


def _neighbours(groups: Sequence[_FileGroup], root: str) -> Iterator[Sequence[_FileGroup]]:
    names = [str(group.locations[0]).removeprefix(root) for group in groups]
    return group_by_hash(groups, names, [[1]] * len(groups), [_MAX_NEIGHBOURS])


def _batches(neighbourhoods: Sequence[_Neighbourhood]) -> Iterator[list[_Neighbourhood]]:
    batch, size = [], 0
    for each in neighbourhoods:
        batch.append(each)
        if (size := size + len(each.groups)) >= _GROUPS_AT_ONCE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _is_quoted_tsv(options: ReadOptions, scan: Scan) -> bool:
    fewest_cells = 2 if options.is_open else len(options.languages)
    return options.format == "tsv" and (
        scan.format == QUOTED_TSV
        or is_quoted(scan.quotes, scan.opening, fewest_cells, options.encoding)
    )


def _scan_batch(
    batch: Sequence[_Neighbourhood], store: Store, cluster: Cluster | None, may_write: bool
) -> list[list[ScannedFiles]]:
    groups = [group for each in batch for group in each.groups]
    scans: dict[ScanRequest, Scan] = {}

    def unread(among: Sequence[_FileGroup]) -> list[ScanRequest]:
        requests = (each for group in among for each in group.requests(scans))
        return list(dict.fromkeys(each for each in requests if each not in scans))

    def scan_unread() -> None:
        if requests := unread(groups):
            neighbourhoods = [unread(each.groups) for each in batch if each.may_share]
            scans.update(scan_all(requests, store, cluster, may_write, neighbourhoods))

    scan_unread()
    # Only a scan shows that a TSV file's cells are quoted, or where a group's first file is cut.
    # The second round parses the quoted files, and cuts the other files of each group.
    for group in groups:
        if _is_quoted_tsv(group.options, group.with_scans(scans)[0][1]):
            group.options = replace(group.options, format=QUOTED_TSV)
    scan_unread()
    return [[group.with_scans(scans) for group in each.groups] for each in batch]


def scan_sources(
    data: DataConfig,
    languages: tuple[str, ...],
    store: Store,
    cluster: Cluster | None,
    splits: Sequence[str] = ("train", "valid", "test"),
    to_upload: Callable[[Source], bool] | None = None,
    may_pack: bool = True,
) -> list[ScannedSource]:
    """Scan the sources, and return them in job order. With no cluster, nothing is stored.

    With `to_upload`, only the sources that it accepts are scanned, and they are always stored.
    With `may_pack`, a training source's small files share chunks.
    """
    sources, may_write = list[tuple[ScannedSource, list[FilePart]]](), bool(cluster or to_upload)
    neighbourhoods: list[_Neighbourhood] = []
    for split in splits:
        for index, source in enumerate(getattr(data, split)):
            owner, parts = ScannedSource(split, source, [], [], data.root), list[FilePart]()
            sources.append((owner, parts))
            if not to_upload or to_upload(source):
                key = f"data.{split}[{index}]"
                groups = _file_groups(owner, data, languages, key, store, may_write)
                may_share = may_pack and split == "train" and len(groups) > 1
                for each in _neighbours(groups, data.root):
                    neighbourhoods.append(_Neighbourhood(owner, each, may_share, parts))
    for batch in _batches(neighbourhoods):
        for near, scanned in zip(batch, _scan_batch(batch, store, cluster, may_write), strict=True):
            near.parts.extend(_parts_in(near, scanned, store, may_write))
            for files in scanned:
                if not to_upload:  # The cluster infers an upload's layout again.
                    files = [(location, replace(scan, opening="")) for location, scan in files]
                near.owner.groups.append(files)
    for owner, parts in sources:
        is_packed = may_pack and owner.split == "train"
        owner.chunks.extend(pack(parts, data.chunk_lines) if is_packed else map(Chunk, zip(parts)))
    return [owner for owner, _ in sources]
