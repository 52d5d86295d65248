"""What became of one line of a corpus file."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from seqcore.base.errors import InputError
from seqcore.text.filters.reasons import Reason
from seqmill.base.credentials import redact
from seqmill.engine.tables import read_table, side_columns
from seqmill.sources.chunks import Chunk
from seqmill.sources.records import from_piece
from seqmill.sources.rows import Columns, read_rows
from seqmill.stages.clean import Cleaned
from seqmill.stages.filter.results import Filtered, KeptRows
from seqmill.store import read_blob

Record = dict[str, Any]


def _file_named(name: str, cleaned: Cleaned) -> str:
    names = {str(file): file.spellings for each in cleaned.sources for file, _ in each.files}
    exact = [file for file, own in names.items() if own & {name, str(Path(name).resolve())}]
    ending = f"/{name.removeprefix('./')}"
    found = exact or [file for file, own in names.items() if any(s.endswith(ending) for s in own)]
    if len(found) != 1:
        problem = "could mean several files" if found else "is not one of the job's files"
        choices = ", ".join((found or list(names))[:10])
        raise InputError(f"{redact(name)} {problem}. Name one of {choices}.")
    return found[0]


def _rows_at(chunk: Chunk, side: int, line: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows at a line of one side's file, and their lines as shards have them."""
    line -= chunk.first_lines[side]
    if chunk.layout != "records":
        skipped = chunk.layout.lines_above_data if isinstance(chunk.layout, Columns) else 0
        rows = np.array([line - skipped] * (0 <= line - skipped < chunk.rows), int)
        return rows, rows + skipped
    first, own = (from_piece(read_blob(chunk.pieces[each])) for each in (0, side))
    rows = np.flatnonzero((own["line"].to_numpy() <= line) & (line <= own["last_line"].to_numpy()))
    return rows, first["line"].to_numpy()[rows]


def _in_sets(
    filtered: Filtered, chunk: Chunk, lines: np.ndarray
) -> Iterator[tuple[str, list[str]]]:
    for each in filtered.sets:
        for part in each.parts:
            if places := [index for index, other in enumerate(part.chunks) if other is chunk]:
                table = read_table(part.rows.path)
                table = table.filter(
                    np.isin(table["chunk"], places) & np.isin(table["line"], lines)
                )
                for text in zip(*(s.to_pylist() for s in side_columns(table, "text")), strict=True):
                    yield each.name, list(text)


def _training_fates(
    filtered: Filtered, chunk: Chunk, kept: KeptRows, rows: np.ndarray, lines: np.ndarray
) -> Iterator[Record]:
    texts = (side.text().to_pylist() for side in kept.read(rows)[1])
    for reason, *text in zip(map(Reason, kept.reasons()[rows]), *texts, strict=True):
        if reason == Reason.KEPT:
            yield {"fate": "kept", "split": "train", "text": text}
        elif reason == Reason.HOLDOUT:
            sets = (name for name, held in _in_sets(filtered, chunk, lines) if held == text)
            yield {"fate": reason.label, "split": next(sets, None), "text": text}
        else:
            yield {"fate": "dropped", "reason": reason.label, "text": text}


def trace_line(cleaned: Cleaned, filtered: Filtered, place: str) -> list[Record]:
    """Return a record for each row at FILE:LINE. A file may be in a job more than once."""
    if not (parts := re.fullmatch(r"(.+):0*([1-9]\d{0,17})", place)):
        raise InputError(
            f"{redact(place)!r} is not a place. Write FILE:LINE, such as corpus.tsv:12."
        )
    file, line = _file_named(parts[1], cleaned), int(parts[2])
    masks = dict(zip(map(id, cleaned.chunks), filtered.kept, strict=True))
    found: list[Record] = []
    for source in cleaned.sources:
        sides = ((c, [*map(str, c.files)]) for c in source.chunks)
        chunks = [(chunk, names.index(file)) for chunk, names in sides if file in names]
        starts = [chunk.first_lines[side] for chunk, side in chunks]
        end = bisect_right(starts, line)
        # Records that share a line, as in XML with no line ends, can fill several chunks.
        for chunk, side in chunks[max(bisect_right(starts, line - 1) - 1, 0) : end]:
            rows, lines = _rows_at(chunk, side, line)
            if kept := masks.get(id(chunk)):
                found += _training_fates(filtered, chunk, kept, rows, lines)
            elif source.split == "in_domain":
                found += ({"fate": "kept", "split": source.split} for _ in rows)
            else:
                in_sets = _in_sets(filtered, chunk, lines)
                before = len(found)
                found += ({"fate": "kept", "split": name, "text": text} for name, text in in_sets)
                if len(found) == before and len(rows):
                    reasons = read_rows(list(map(read_blob, chunk.pieces)), chunk.layout).reasons
                    labels = (Reason(each or Reason.EMPTY).label for each in reasons[rows])
                    found += ({"fate": "dropped", "reason": label} for label in labels)
    fields = {"file": file, "line": line} | dict.fromkeys(("fate", "split", "reason", "text"))
    return [fields | each for each in found or [{"fate": "no_row"}]]
