"""The reader for line-based corpora: one file per side, or tab-separated columns.

Only LF ends a line, and quotes are text.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.text.filters import Reason, mark
from seqcore.text.words import text_array

_BLANK = r"^[\s\p{Z}\x{feff}]*$"


@dataclass(frozen=True)
class Columns:
    """Which fields, counted from 0, hold the sides."""

    picked: tuple[int, ...]
    # False where rows have no other fields as a rule, so that one more means a stray tab.
    allows_more: bool


@dataclass(frozen=True)
class RawRows:
    sides: list[pa.Array]
    reasons: np.ndarray


def line_ends(data: bytes) -> np.ndarray:
    """Return the offset just past each LF."""
    return np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1


def _lines(piece: bytes) -> tuple[pa.Array, np.ndarray]:
    """Return the lines, with their ends, and a mask of those that are not UTF-8."""
    offsets = np.append(0, line_ends(piece))
    count = len(offsets) - 1
    lines = pa.LargeStringArray.from_buffers(count, pa.py_buffer(offsets), pa.py_buffer(piece))
    try:
        lines.validate(full=True)
    except pa.ArrowInvalid:
        raw = piece.split(b"\n")[:-1]
        texts = [line.decode(errors="replace") for line in raw]
        changed = [text.encode() != line for text, line in zip(texts, raw, strict=True)]
        return text_array(texts), np.array(changed)
    return lines, np.zeros(count, bool)


def _has_text(strings: pa.Array) -> np.ndarray:
    return ~pc.match_substring_regex(strings, _BLANK).to_numpy(zero_copy_only=False)


def _split_columns(lines: pa.Array, columns: Columns, reasons: np.ndarray) -> list[pa.Array]:
    needed = max(columns.picked) + 1
    lists = pc.split_pattern(lines, "\t", max_splits=needed)
    fields, widths = lists.flatten(), pc.list_value_length(lists).to_numpy()
    starts = lists.offsets.to_numpy()[:-1]
    malformed = np.zeros(len(lines), bool)
    short = np.flatnonzero(widths < needed)
    malformed[short] = _has_text(lines.take(short))
    if not columns.allows_more:
        long = np.flatnonzero(widths > needed)
        malformed[long] = _has_text(fields.take(starts[long] + needed))
    mark(reasons, malformed, Reason.MALFORMED)
    sides = [
        fields.take(pa.array(starts + column, mask=malformed | (widths <= column))).fill_null("")
        for column in columns.picked
    ]
    # A malformed row keeps its whole line on the first side, for `show dropped`.
    return [pc.if_else(malformed, lines, sides[0]), *sides[1:]] if malformed.any() else sides


def read_rows(pieces: Sequence[bytes], columns: Columns | None) -> RawRows:
    """Return one row per line. `pieces` has one entry per side, or one to split into `columns`."""
    sides, undecodable = zip(*map(_lines, pieces), strict=True)
    reasons = np.zeros(len(sides[0]), np.uint8)
    mark(reasons, np.any(undecodable, axis=0), Reason.UNDECODABLE)
    return RawRows(_split_columns(sides[0], columns, reasons) if columns else list(sides), reasons)
