"""Finds what became of one line of a corpus file: kept, held out or dropped, and why."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from seqcore.base.errors import InputError
from seqcore.text.filters.reasons import Reason
from seqmill.base.credentials import redact
from seqmill.base.json_values import JsonDict
from seqmill.engine.tables import read_table, side_columns
from seqmill.sources.base.records import deserialize_records
from seqmill.sources.packs import Chunk, FilePart
from seqmill.sources.raw_chunks import read_raw_chunks
from seqmill.sources.rows import TsvLayout
from seqmill.stages.clean.results import Cleaned, CleanedShard, EvalSet
from seqmill.stages.filter.results import Filtered
from seqmill.stages.filter.stage import Findings
from seqmill.workflows.show.filter_views import why_dropped


def _file_named(name: str, cleaned: Cleaned) -> str:
    """Return the one file of the job that has this path, or else a path that ends in it."""
    files = {str(file): file.spellings for each in cleaned.sources for file, _ in each.files}
    paths, ending = {name, str(Path(name).resolve())}, f"/{name.removeprefix('./')}"
    matches = [file for file in files if files[file] & paths]
    matches = matches or [file for file in files if any(s.endswith(ending) for s in files[file])]
    if len(matches) != 1:
        problem = "could mean several files" if matches else "is not one of the job's files"
        choices = ", ".join((matches or list(files))[:10])
        raise InputError(f"{redact(name)} {problem}. Name one of {choices}.")
    return matches[0]


def _rows_in_part(part: FilePart, side: int, line: int) -> tuple[np.ndarray, np.ndarray]:
    line -= part.first_lines[side]
    if part.layout != "records":
        skipped = part.layout.lines_above_data if isinstance(part.layout, TsvLayout) else 0
        rows = np.array([line - skipped] if 0 <= line - skipped < part.rows else [], int)
        return rows, rows + skipped
    raw_chunks = read_raw_chunks([part.raw_chunks[0], part.raw_chunks[side]])
    first, own = map(deserialize_records, raw_chunks)
    rows = np.flatnonzero((own["line"].to_numpy() <= line) & (line <= own["last_line"].to_numpy()))
    return rows, first["line"].to_numpy()[rows]


def _rows_at(
    chunks: Sequence[Chunk], file: str, line: int
) -> Iterator[tuple[Chunk, np.ndarray, np.ndarray]]:
    """Yield a chunk, its rows at that line of the file, and their values in a shard's `line`."""
    found = [
        (chunk, index, names.index(file))
        for chunk in chunks
        for index, part in enumerate(chunk.parts)
        if file in (names := list(map(str, part.files)))
    ]
    starts = [chunk.parts[index].first_lines[side] for chunk, index, side in found]
    # Records that share a line, as in XML with no line ends, can fill several chunks.
    first, end = max(bisect_right(starts, line - 1) - 1, 0), bisect_right(starts, line)
    for chunk, index, side in found[first:end]:
        rows, lines = _rows_in_part(chunk.parts[index], side, line)
        rows_before = sum(part.rows for part in chunk.parts[:index])
        yield chunk, rows + rows_before, lines + chunk.places.starts[index]


def _in_sets(
    filtered: Filtered, chunk: Chunk, lines: np.ndarray
) -> Iterator[tuple[EvalSet, list[str]]]:
    """Yield the set and the texts of each valid or test row from those lines."""
    for each in filtered.sets:
        for part in each.parts:
            if places := [index for index, other in enumerate(part.chunks) if other is chunk]:
                table = read_table(part.rows.path)
                is_wanted = np.isin(table["chunk"], places) & np.isin(table["line"], lines)
                sides = side_columns(table.filter(is_wanted), "text")
                for text in zip(*(side.to_pylist() for side in sides), strict=True):
                    yield each, list(text)


def _trace_training_rows(
    filtered: Filtered,
    findings: Findings,
    index: int,
    shard: CleanedShard,
    rows: np.ndarray,
    lines: np.ndarray,
) -> Iterator[JsonDict]:
    kept = filtered.kept[index]
    stored = read_table(kept.shard.path)["line"].to_numpy()
    if len(stored) < shard.chunk.rows:  # It has only the chunk's rows for its own pair.
        rows = np.flatnonzero(np.isin(stored, lines))
    texts = (side.text().to_pylist() for side in kept.read(rows)[1])
    for row, reason, *text in zip(rows, map(Reason, kept.reasons()[rows]), *texts, strict=True):
        if reason == Reason.KEPT:
            yield {"fate": "kept", "split": "train", "text": text}
        elif reason == Reason.HOLDOUT:
            sets = (
                x.name
                for x, held in _in_sets(filtered, shard.chunk, lines)
                if (x.pair, held) == (shard.pair, text)
            )
            yield {"fate": reason.label, "split": next(sets, None), "text": text}
        else:
            [why] = why_dropped(filtered, findings, index, np.array([row]))
            yield {"fate": "dropped", "reason": reason.label, "text": text} | why


def _trace_set_rows(
    filtered: Filtered, chunk: Chunk, rows: np.ndarray, lines: np.ndarray
) -> list[JsonDict]:
    kept = _in_sets(filtered, chunk, lines)
    records = [
        {"fate": "kept", "split": x.name, "text": text} | filtered.directions.label(x.pair)
        for x, text in kept
    ]
    if records or not len(rows):
        return records
    reasons = chunk.read_rows().reasons[rows]
    return [{"fate": "dropped", "reason": Reason(each or Reason.EMPTY).label} for each in reasons]


def trace_line(
    cleaned: Cleaned, filtered: Filtered, findings: Findings, place: str
) -> list[JsonDict]:
    """Return a record for each row at FILE:LINE. A file may be in a job more than once."""
    if not (parts := re.fullmatch(r"(.+):0*([1-9]\d{0,17})", place)):
        raise InputError(
            f"{redact(place)!r} is not a place. Write FILE:LINE, such as corpus.tsv:12."
        )
    file, line = _file_named(parts[1], cleaned), int(parts[2])
    records: list[JsonDict] = []
    for source in cleaned.sources:
        for chunk, rows, lines in _rows_at(source.chunks, file, line):
            if source.split == "train":
                for index, shard in enumerate(cleaned.training):
                    if shard.chunk is chunk:
                        traced = _trace_training_rows(filtered, findings, index, shard, rows, lines)
                        records += (x | cleaned.directions.label(shard.pair) for x in traced)
            elif source.split == "in_domain":
                records += ({"fate": "kept", "split": source.split} for _ in rows)
            else:
                records += _trace_set_rows(filtered, chunk, rows, lines)
    fields = {"file": file, "line": line} | dict.fromkeys(("fate", "split", "reason", "text"))
    return [fields | each for each in records or [{"fate": "no_row"}]]
