"""A model folder's list of digests, in the form that `sha256sum --check` reads."""

import hashlib
from collections.abc import Iterable, Sequence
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
    """The slashes make the pattern match the whole name, and not only its end."""
    return PurePosixPath(f"/{name}").match(f"/{pattern}")


def seal(folder: Path) -> None:
    lines = (f"{file_digest(folder / name)}  {name}\n" for name in sorted(_names(folder, ["**/*"])))
    (folder / CHECKSUMS_FILE).write_text("".join(lines), encoding="utf-8")


def verify(folder: Path, patterns: Sequence[str]) -> list[Path]:
    """Return the files that match the patterns, which must be just those listed, and unchanged.

    No other file is read.
    """
    damaged = CHECKSUMS_FILE
    if (listing := folder / CHECKSUMS_FILE).is_file():
        lines = listing.read_text(encoding="utf-8", errors="replace").splitlines()
        listed = {line[66:]: line[:64] for line in lines}
        present = _names(folder, patterns)
        wanted = {name for name in listed if any(_matches(name, each) for each in patterns)}
        for damaged in sorted(wanted | present):
            if damaged not in present or file_digest(folder / damaged) != listed.get(damaged):
                break
        else:
            return [folder / name for name in sorted(present)]
    raise InputError(
        f"The model in {folder} is damaged: {damaged} is missing, or not as it was written. Copy "
        "the model anew, or run its job again."
    )
