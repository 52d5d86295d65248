"""A model folder's list of digests, in the form that `sha256sum --check` reads."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from seqcore.errors import InputError

CHECKSUMS_FILE = "SHA256SUMS"


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _names(folder: Path, patterns: Iterable[str]) -> set[str]:
    files = (each for pattern in patterns for each in folder.glob(pattern) if each.is_file())
    return {each.relative_to(folder).as_posix() for each in files} - {CHECKSUMS_FILE}


def seal(folder: Path) -> None:
    lines = (f"{file_digest(folder / name)}  {name}\n" for name in sorted(_names(folder, ["**/*"])))
    (folder / CHECKSUMS_FILE).write_text("".join(lines), encoding="utf-8")


def verify(folder: Path, patterns: Iterable[str]) -> None:
    """Check each listed file. Those that match the patterns must be listed; others are ignored."""
    damaged = CHECKSUMS_FILE
    if (listing := folder / CHECKSUMS_FILE).is_file():
        lines = listing.read_text(encoding="utf-8", errors="replace").splitlines()
        listed = {line[66:]: line[:64] for line in lines}
        present = _names(folder, ["*", "*/*"])
        for damaged in sorted({*listed, *_names(folder, patterns)}):
            if damaged not in present or file_digest(folder / damaged) != listed.get(damaged):
                break
        else:
            return
    raise InputError(
        f"The model in {folder} is damaged: {damaged} is missing, or not as it was written. Copy "
        "the model anew, or run its job again."
    )
