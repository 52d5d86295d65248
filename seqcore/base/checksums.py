"""Writes and checks a model folder's digests, in the format that `sha256sum --check` reads."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath

from seqcore.base.errors import InputError

CHECKSUMS_FILE = "SHA256SUMS"


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _names(folder: Path, patterns: Iterable[str]) -> set[str]:
    files = (each for pattern in patterns for each in folder.glob(pattern) if each.is_file())
    return {each.relative_to(folder).as_posix() for each in files} - {CHECKSUMS_FILE}


def _matches(name: str, pattern: str) -> bool:
    """Return whether the pattern matches the whole name. `match` alone would accept a suffix."""
    return PurePosixPath(f"/{name}").match(f"/{pattern}")


def write_checksums(folder: Path, known: Mapping[str, str | None] | None = None) -> None:
    """`known` has digests by name, which spares reading those files."""
    known, names = known or {}, sorted(_names(folder, ["**/*"]))
    lines = (f"{known.get(name) or file_digest(folder / name)}  {name}\n" for name in names)
    (folder / CHECKSUMS_FILE).write_text("".join(lines), encoding="utf-8")


def verify_checksums(folder: Path, patterns: Sequence[str]) -> None:
    """Raise if a file that matches a pattern is new, gone or changed. No other file is read."""
    if not (folder / CHECKSUMS_FILE).is_file():
        raise _damaged(folder, CHECKSUMS_FILE)
    lines = (folder / CHECKSUMS_FILE).read_text(encoding="utf-8", errors="replace").splitlines()
    digests = {line[66:]: line[:64] for line in lines}  # 64 hex digits, two spaces and the name.
    present = _names(folder, patterns)
    expected = {name for name in digests if any(_matches(name, each) for each in patterns)}
    for name in sorted(expected | present):
        if name not in present or file_digest(folder / name) != digests.get(name):
            raise _damaged(folder, name)


def _damaged(folder: Path, name: str) -> InputError:
    return InputError(
        f"The model in {folder} is damaged: {name} is missing, or not as it was written. Copy "
        "the model anew, or run its job again."
    )
