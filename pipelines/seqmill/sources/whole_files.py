"""Small files that a command reads whole, such as references and glossaries."""

import tempfile
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from seqcore.base.errors import InputError
from seqcore.text.filters.reasons import Reason
from seqmill.base.addresses import is_url
from seqmill.config.data import DataConfig, Source
from seqmill.sources.chunks import scan_sources
from seqmill.sources.formats import format_of, keys_of
from seqmill.sources.raw_chunks import read_raw_chunks
from seqmill.store import FolderStore

_MAX_BYTES = 1 << 30


class FileRow(NamedTuple):
    line: int
    sides: tuple[str, ...]
    texts: list[str]
    reason: Reason


def _require_small(path: str, size: int) -> None:
    if size > _MAX_BYTES:
        raise InputError(f"{path} holds over {_MAX_BYTES >> 30} GiB. Give a part of it.")


def read_whole(path: str, sides: tuple[str, ...], encoding: str, is_text: bool) -> list[FileRow]:
    """Read a file with the readers of corpora, through a temporary store."""
    if not is_url(path) and not Path(path).is_file():
        raise InputError(f"There is no file {path}.")
    _require_small(path, 0 if is_url(path) else Path(path).stat().st_size)
    # One --encoding serves all of a command's files, so formats with no encoding ignore it.
    keys = keys_of("text" if is_text else format_of(path) or "tsv")
    source = Source(
        path=path,
        format="text" if is_text else None,
        encoding=encoding if "encoding" in keys else "utf-8",
        undecodable="drop" if "undecodable" in keys else "error",
    )
    data, rows = DataConfig(root=str(Path.cwd()), train=(source,)), []
    with tempfile.TemporaryDirectory() as scratch:
        store = FolderStore(Path(scratch))
        [scanned] = scan_sources(data, sides, store, None, to_upload=lambda _: True)
        if line := scanned.files[0][1].first_undecodable:
            raise InputError(
                f"{path}:{line}: the bytes are not valid {encoding}. Give the file's --encoding, "
                "such as cp1252 or utf-16."
            )
        sizes = (len(raw) for chunk in scanned.chunks for raw in read_raw_chunks(chunk.raw_chunks))
        for unpacked in accumulate(sizes):
            _require_small(path, unpacked)
        for chunk in scanned.chunks:
            raw = chunk.read_rows()
            cells = (side.to_pylist() for side in raw.trimmed_sides())
            lines = chunk.places.of_lines(raw.lines)[1].tolist()
            for line, reason, *texts in zip(lines, raw.reasons, *cells, strict=True):
                rows.append(FileRow(line, chunk.sides, texts, Reason(reason)))
    return rows


def read_lines(path: str, encoding: str) -> list[str]:
    """Return a file's lines, blank ones included. SGML gives a line for each segment."""
    rows = read_whole(path, ("text",), encoding, is_text=format_of(path) != "sgml")
    return [row.texts[0] for row in rows]
