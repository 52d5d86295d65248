"""From the paths, globs and URLs of a source to the files that they name."""

import glob
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from seqcore.errors import InputError
from seqmill.sources.config import Source


@dataclass(frozen=True)
class Location:
    """An absolute path or a URL, and for a zip archive the member to read."""

    address: str
    member: str | None = None

    def __str__(self) -> str:
        return f"{self.address}/{self.member}" if self.member else self.address

    @property
    def is_remote(self) -> bool:
        return is_url(self.address)

    @property
    def name(self) -> str:
        path = urlsplit(self.address).path if self.is_remote else self.address
        return Path(self.member or path).name


def is_url(address: str) -> bool:
    return address.lower().startswith(("http://", "https://"))


def local_path(address: str) -> Path:
    if address.startswith("file://"):
        return Path(url2pathname(urlsplit(address).path))
    if "://" in address:
        raise InputError(f"{address} cannot be opened. Use a local path or an http(s) URL.")
    return Path(address).expanduser()


def _expand(pattern: str, root: str, key: str) -> list[str]:
    if is_url(pattern):
        return [pattern]
    path = local_path(pattern)
    if is_url(root) and not path.is_absolute():
        return [f"{root.rstrip('/')}/{pattern}"]
    whole = Path(root) / path
    if whole.is_dir():
        raise InputError(f'{whole} is a folder. In {key}, use a glob such as "{path / "*.tsv"}".')
    if whole.exists():
        return [str(whole)]
    matches = glob.glob(str(Path(glob.escape(root)) / path), recursive=True)  # noqa: PTH207
    if files := sorted(match for match in matches if not Path(match).is_dir()):
        return files
    hint = " Separate folders with /, not \\." if "\\" in pattern else ""
    raise InputError(
        f"No file matches {whole}. Correct {key}.path, or data.root, which is relative to the "
        f"job file.{hint}"
    )


def locate(source: Source, root: str, key: str) -> list[tuple[Location, ...]]:
    """Return groups of line-aligned files. The matches of each glob pair up in name order."""
    matches = [_expand(pattern, root, key) for pattern in source.paths]
    if len({len(files) for files in matches}) > 1:
        found = zip(source.paths, matches, strict=True)
        counts = " and ".join(f"{pattern} matches {len(files)}" for pattern, files in found)
        raise InputError(f"In {key}.path, {counts}. Each side needs the same number of files.")
    if len(matches) == 1:
        matches *= source.files_per_row
    members = source.members or (None,) * len(matches)
    return [tuple(map(Location, group, members)) for group in zip(*matches, strict=True)]
