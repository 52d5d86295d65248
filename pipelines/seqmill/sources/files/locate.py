"""From the paths, globs and URLs of a source to the files that they name."""

import glob
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from seqcore.base.errors import InputError
from seqmill.base.addresses import (
    full_address,
    is_s3,
    is_url,
    is_web,
    local_path,
    shown_path,
)
from seqmill.base.credentials import split_query
from seqmill.config.data import Source
from seqmill.sources.files import globs, hub


@dataclass(frozen=True)
class Location:
    """An absolute path or a URL, and for a zip archive the member to read."""

    address: str
    member: str | None = None
    language: str | None = None  # Picks the member of an OPUS archive, whose name is not known yet.
    sha256: str | None = None
    # For a data set from the Hub: what to call this file of the cache, and the commit it is from.
    alias: str | None = None
    commit: str | None = None

    def __str__(self) -> str:
        return f"{self.shown}/{self.member}" if self.member else self.shown

    @property
    def shown(self) -> str:
        return self.alias or shown_path(self.address)

    @property
    def spellings(self) -> set[str]:
        """Return what a user may call it: as it is shown, as the job has it, or with no query."""
        bare = split_query(self.address)[0] if is_web(self.address) else self.address
        member = f"/{self.member}" if self.member else ""
        return {each + member for each in (self.shown, self.address, bare)}

    @property
    def is_remote(self) -> bool:
        return is_url(self.address)

    @property
    def name(self) -> str:
        path = urlsplit(self.address).path if is_web(self.address) else self.address
        return Path(self.member or path).name


def _expand(pattern: str, root: str, key: str) -> list[globs.GlobMatch]:
    pattern = full_address(pattern, root)
    if is_s3(pattern) and set("@:") & set(pattern.split("/")[2]):
        raise InputError(f"{key} has keys in its address. Put them in the usual AWS variables.")
    if is_url(pattern):
        if not is_s3(pattern) or not glob.has_magic(pattern):
            return [globs.GlobMatch(pattern)]
        whole, files = pattern, globs.s3_matches(pattern)
    else:
        path = local_path(pattern)
        if Path(whole := str(Path(root) / path)).is_dir():
            raise InputError(
                f'{whole} is a folder. In {key}, use a glob such as "{path / "*.tsv"}", or '
                'format = "datasets".'
            )
        if Path(whole).exists():
            return [globs.GlobMatch(whole)]
        files = globs.local_matches(root, path)
    if files:
        return files
    hint = " Separate folders with /, not \\." if "\\" in pattern else ""
    raise InputError(
        f"No file matches {whole}. Correct {key}.path, or data.root, which is relative to the "
        f"job file.{hint}"
    )


def _with_checksums(
    groups: list[tuple[str, ...]], source: Source, key: str
) -> list[list[tuple[str, str | None]]]:
    count, checksums = sum(map(len, groups)), iter(source.checksums)
    if len(source.checksums) not in (0, count):
        raise InputError(
            f"{key}.path matches {count} file(s), and its sha256 lists {len(source.checksums)}. "
            "Put the files back as they were, or list a checksum for each."
        )
    return [[(address, next(checksums, None)) for address in group] for group in groups]


def _group(
    files: list[tuple[str, str | None]], source: Source, languages: tuple[str, ...]
) -> tuple[Location, ...]:
    if source.members:
        files *= len(source.members) // len(files)
        return tuple(
            Location(a, m, sha256=c) for (a, c), m in zip(files, source.members, strict=True)
        )
    if len(files) == 1 and Location(files[0][0]).name.lower().endswith(".zip"):
        return tuple(Location(files[0][0], None, each, files[0][1]) for each in languages)
    return tuple(Location(address, sha256=checksum) for address, checksum in files)


def locate(
    source: Source, root: str, languages: tuple[str, ...], split: str, key: str
) -> list[tuple[Location, ...]]:
    """Return groups of line-aligned files."""
    first = source.paths[0]
    folder = None if is_url(first) else Path(root) / local_path(first)
    if source.format == "datasets" or (folder and hub.is_dataset(folder)):
        name = str(folder.absolute()) if folder and folder.is_dir() else first
        files = hub.data_files(name, source, split, key)
        checked = _with_checksums([(each.path,) for each in files], source, key)
        return [
            (Location(path, sha256=checksum, alias=file.alias, commit=file.commit),)
            for file, [(path, checksum)] in zip(files, checked, strict=True)
        ]
    matches = [_expand(pattern, root, key) for pattern in source.paths]
    patterns = [shown_path(each, root) for each in source.paths]
    groups = _with_checksums(globs.pair_up(matches, patterns, languages, key), source, key)
    return [_group(files, source, languages) for files in groups]
