"""A chunk's pieces as rows. In line-based text only LF ends a line, and quotes are text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.text.filters.config import Reason, mark
from seqcore.text.filters.measures import matches
from seqcore.text.words import text_array
from seqmill.engine.tables import array, side_columns
from seqmill.sources.columns.direction import LanguageFields
from seqmill.sources.decoding import is_valid_utf8, line_ends
from seqmill.sources.records import from_piece

_BLANK = r"^[\s\p{Z}\x{feff}]*$"
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


@dataclass(frozen=True)
class Columns:
    """Which tab-separated fields, counted from 0, hold the sides."""

    picked: tuple[int, ...]
    # False where rows have no other fields as a rule, so that one more means a stray tab.
    allows_more: bool
    score: int | None = None
    lines_above_data: int = 0
    fields: LanguageFields | None = None
    width: int = 0  # Where rows have further fields as a rule, how many they have in all.


# Pieces hold one side's lines each, or records; or the one piece holds tab-separated lines.
Layout = Literal["lines", "records"] | Columns


@dataclass(frozen=True)
class RawRows:
    lines: np.ndarray  # Counted from the chunk's first line.
    sides: list[pa.Array]
    reasons: np.ndarray
    scores: np.ndarray | None = None  # NaN where a row has no number.


def _lines(piece: bytes) -> tuple[pa.Array, np.ndarray]:
    """Return the lines, with their ends, and a mask of those that are not UTF-8."""
    offsets = np.append(0, line_ends(piece))
    count = len(offsets) - 1
    lines = pa.LargeStringArray.from_buffers(count, pa.py_buffer(offsets), pa.py_buffer(piece))
    if not is_valid_utf8(piece):
        raw = piece.split(b"\n")[:-1]
        texts = [line.decode(errors="replace") for line in raw]
        changed = [text.encode() != line for text, line in zip(texts, raw, strict=True)]
        return text_array(texts), np.array(changed)
    return lines, np.zeros(count, bool)


def _has_text(strings: pa.Array) -> np.ndarray:
    return ~matches(strings, _BLANK)


def _numbers(texts: pa.Array) -> np.ndarray:
    """Spreadsheets in many countries write a decimal comma."""
    texts = pc.replace_substring(pc.utf8_trim_whitespace(texts), ",", ".")
    numbers = pc.if_else(pc.match_substring_regex(texts, _NUMBER), texts, "nan")
    values: np.ndarray = numbers.cast(pa.float64()).to_numpy()
    return values


def _split_columns(piece: bytes, columns: Columns) -> RawRows:
    lines, undecodable = _lines(piece)
    if undecodable.any():
        piece = piece.decode(errors="replace").encode()
    # Each field keeps the tab or line end after it, so that none has to be copied.
    data = np.frombuffer(piece, np.uint8)
    ends = np.flatnonzero(data - np.uint8(ord("\t")) < 2)
    buffers = pa.py_buffer(np.append(0, ends + 1)), pa.py_buffer(piece)
    fields = pa.LargeStringArray.from_buffers(len(ends), *buffers)
    edges = np.append(0, np.flatnonzero(data[ends] == ord("\n")) + 1)[columns.lines_above_data :]
    starts, widths = edges[:-1], np.diff(edges)
    lines, undecodable = lines[columns.lines_above_data :], undecodable[columns.lines_above_data :]
    reasons = np.zeros(len(lines), np.uint8)
    mark(reasons, undecodable, Reason.UNDECODABLE)
    picked = columns.picked + (columns.fields.columns if columns.fields else ())
    needed = max(*picked, columns.score or 0) + 1
    malformed = np.zeros(len(lines), bool)
    short = np.flatnonzero(widths < needed)
    malformed[short] = _has_text(lines.take(short))
    if not columns.allows_more:
        most = max(needed, columns.width)
        long = np.flatnonzero(widths > most)
        rest = pc.split_pattern(lines.take(long), "\t", max_splits=most)
        malformed[long] = _has_text(pc.list_element(rest, most))
    mark(reasons, malformed, Reason.MALFORMED)

    def column(index: int) -> pa.Array:
        return fields.take(pa.array(starts + index, mask=malformed | (widths <= index))).fill_null(
            ""
        )

    sides = list(map(column, picked))
    if columns.fields:
        sides = columns.fields.arrange(sides, reasons)
    if malformed.any():  # Such a row keeps its whole line on the first side, for `show dropped`.
        sides[0] = pc.if_else(malformed, lines, sides[0])
    scores = None if columns.score is None else _numbers(column(columns.score))
    return RawRows(np.arange(len(lines)) + columns.lines_above_data, sides, reasons, scores)


def read_rows(pieces: Sequence[bytes], layout: Layout) -> RawRows:
    if isinstance(layout, Columns):
        return _split_columns(pieces[0], layout)
    if layout == "lines":
        sides, undecodable = zip(*map(_lines, pieces), strict=True)
        reasons = np.zeros(len(sides[0]), np.uint8)
        mark(reasons, np.any(undecodable, axis=0), Reason.UNDECODABLE)
        return RawRows(np.arange(len(reasons)), list(sides), reasons)
    tables = list(map(from_piece, pieces))
    scores = _numbers(array(tables[0], "score"))
    return RawRows(
        tables[0]["line"].to_numpy(),
        [side for table in tables for side in side_columns(table, "text")],
        np.max([table["reason"].to_numpy() for table in tables], axis=0),
        None if np.isnan(scores).all() else scores,
    )
