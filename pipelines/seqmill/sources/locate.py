"""From the paths, globs and URLs of a source to the files that they name."""

import glob
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from seqcore.errors import InputError
from seqcore.paths import with_home
from seqmill import s3
from seqmill.credentials import redact
from seqmill.sources import hub
from seqmill.sources.config import Source
from seqmill.sources.remote import is_url


@dataclass(frozen=True)
class Location:
    """An absolute path or a URL, and for a zip archive the member to read."""

    address: str
    member: str | None = None
    language: str | None = None  # Picks the member of an OPUS archive, whose name is not known yet.
    sha256: str | None = None

    def __str__(self) -> str:
        return f"{self.shown}/{self.member}" if self.member else self.shown

    @property
    def shown(self) -> str:
        return redact(self.address) if self.is_remote else self.address

    @property
    def is_remote(self) -> bool:
        return is_url(self.address)

    @property
    def name(self) -> str:
        is_web = self.is_remote and not s3.is_s3(self.address)
        return Path(self.member or (urlsplit(self.address).path if is_web else self.address)).name


def local_path(address: str) -> Path:
    if address.startswith("file://"):
        address = url2pathname("/" + address.removeprefix("file://").partition("/")[2])
    if "://" in address or "\0" in address:
        raise InputError(f"{address!r} cannot be opened. Use a local path, http(s):// or s3://.")
    return with_home(address)


def _glob_s3(pattern: str) -> list[str]:
    wanted = pattern.split("/")
    fixed = next(index for index, part in enumerate(wanted) if glob.has_magic(part))
    try:
        folder = "/".join(wanted[:fixed])
        found = [f"{folder}/{name}" for name in s3.objects(folder)]
    except OSError as error:
        raise InputError(f"{pattern} cannot be listed: {error}") from error
    if "**" in wanted:
        return [each for each in found if fnmatchcase(each, pattern.replace("**/", "*"))]
    return [each for each in found if fnmatchcase(each, pattern) and each.count("/") < len(wanted)]


def _expand(pattern: str, root: str, key: str) -> list[str]:
    if is_url(root) and not is_url(pattern) and not local_path(pattern).is_absolute():
        pattern = f"{root.rstrip('/')}/{pattern}"
    if s3.is_s3(pattern) and set("@:") & set(pattern.split("/")[2]):
        raise InputError(f"{key} has keys in its address. Put them in the usual AWS variables.")
    if is_url(pattern):
        if not s3.is_s3(pattern) or not glob.has_magic(pattern):
            return [pattern]
        whole, files = pattern, _glob_s3(pattern)
    else:
        path = local_path(pattern)
        if Path(whole := str(Path(root) / path)).is_dir():
            raise InputError(
                f'{whole} is a folder. In {key}, use a glob such as "{path / "*.tsv"}", or '
                'format = "datasets".'
            )
        if Path(whole).exists():
            return [whole]
        matches = glob.glob(str(Path(glob.escape(root)) / path), recursive=True)  # noqa: PTH207
        files = [match for match in matches if not Path(match).is_dir()]
    if files:
        # Without its fixed ending, so that x.en and x.old.en keep the order of x.pt and x.old.pt.
        ending = re.split(r"[]*?]", pattern)[-1]
        return sorted(files, key=lambda file: file.removesuffix(ending))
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
    """Return groups of line-aligned files. The matches of each glob pair up in name order."""
    first = source.paths[0]
    folder = None if is_url(first) else Path(root) / local_path(first)
    if source.format == "datasets" or (folder and hub.is_dataset(folder)):
        name = str(folder) if folder and folder.is_dir() else first
        found = _with_checksums(
            [(f,) for f in hub.data_files(name, source, split, key)], source, key
        )
        return [(Location(address, sha256=checksum),) for [(address, checksum)] in found]
    matches = [_expand(pattern, root, key) for pattern in source.paths]
    if len({len(files) for files in matches}) > 1:
        pairs = zip(source.paths, matches, strict=True)
        counts = " and ".join(f"{pattern} matches {len(files)}" for pattern, files in pairs)
        raise InputError(f"In {key}.path, {counts}. Each side needs the same number of files.")
    groups = _with_checksums(list(zip(*matches, strict=True)), source, key)
    return [_group(files, source, languages) for files in groups]
