"""Turning raw chunks into rows. In plain text and TSV, only LF ends a line, and quotes are text."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.text.byte_kernels import find_byte
from seqcore.text.columns import matches
from seqcore.text.filters.reasons import Reason, mark_dropped
from seqcore.text.native import strings_of
from seqmill.engine.tables import array, side_columns
from seqmill.sources.base.lines import is_valid_utf8, lines_with_ends
from seqmill.sources.base.records import deserialize_records
from seqmill.sources.columns.language_fields import LanguageFields

_BLANK = r"^[\s\p{Z}\x{feff}]*$"
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


@dataclass(frozen=True)
class TsvLayout:
    """Which fields of a TSV file hold the sides and the score. Fields are counted from 0."""

    picked: tuple[int, ...]
    allows_more: bool  # If False, a row with text in an extra field has a stray tab.
    score: int | None = None
    lines_above_data: int = 0  # A title and a header.
    fields: LanguageFields | None = None
    width: int = 0  # The usual number of fields, if nearly all rows have it and some are unread.


# How a chunk is stored: as plain lines for each side, as Arrow records, or as tab-separated lines.
ChunkLayout = Literal["lines", "records"] | TsvLayout


@dataclass(frozen=True)
class RawRows:
    lines: np.ndarray  # Counted from the chunk's first line.
    sides: list[pa.Array]
    reasons: np.ndarray
    scores: np.ndarray | None = None  # NaN where a row has no number.

    def trimmed_sides(self) -> list[pa.Array]:
        """Return the sides without the tab, line end or byte-order mark that each was read with."""
        return [pc.utf8_trim(side, "\t\r\n\ufeff") for side in self.sides]


def _repair(raw_chunk: bytes) -> tuple[bytes, list[int]]:
    """Return the chunk as valid UTF-8, and the indexes of the lines that were not valid."""
    if is_valid_utf8(raw_chunk):
        return raw_chunk, []
    repaired = raw_chunk.decode(errors="replace").encode()
    pairs = zip(raw_chunk.split(b"\n"), repaired.split(b"\n"), strict=True)
    return repaired, [index for index, (before, after) in enumerate(pairs) if before != after]


def _has_text(strings: pa.Array) -> np.ndarray:
    return ~matches(strings, _BLANK)


def _numbers(texts: pa.Array) -> np.ndarray:
    """Parse scores, with NaN for other text. Many countries' spreadsheets write a decimal comma."""
    texts = pc.replace_substring(pc.utf8_trim_whitespace(texts), ",", ".")
    numbers = pc.if_else(pc.match_substring_regex(texts, _NUMBER), texts, "nan")
    values: np.ndarray = numbers.cast(pa.float64()).to_numpy()
    return values


def _split_tsv(raw_chunk: bytes, layout: TsvLayout) -> RawRows:
    text, undecodable = _repair(raw_chunk)
    data, skipped = np.frombuffer(text, np.uint8), layout.lines_above_data
    separators = np.sort(np.append(find_byte(text, b"\t"), find_byte(text, b"\n")))
    offsets = np.append(0, separators + 1)
    first_fields = np.append(0, np.flatnonzero(data[separators] == ord("\n")) + 1)[skipped:]
    # Each field keeps the tab or line end after it, which saves a copy.
    fields, lines = strings_of(text, offsets), strings_of(text, offsets[first_fields])
    starts, widths = first_fields[:-1], np.diff(first_fields)
    line_numbers = np.arange(len(lines)) + skipped
    reasons = np.zeros(len(lines), np.uint8)
    mark_dropped(reasons, np.isin(line_numbers, undecodable), Reason.UNDECODABLE)
    picked = layout.picked + (layout.fields.columns if layout.fields else ())
    needed = max(*picked, layout.score or 0) + 1
    malformed = np.zeros(len(lines), bool)
    short = np.flatnonzero(widths < needed)
    malformed[short] = _has_text(lines.take(short))
    if not layout.allows_more:
        most = max(needed, layout.width)
        long = np.flatnonzero(widths > most)
        rest = pc.split_pattern(lines.take(long), "\t", max_splits=most)
        malformed[long] = _has_text(pc.list_element(rest, most))
    mark_dropped(reasons, malformed, Reason.MALFORMED)

    def column(index: int) -> pa.Array:
        is_missing = malformed | (widths <= index)
        return fields.take(pa.array(starts + index, mask=is_missing)).fill_null("")

    sides = list(map(column, picked))
    if layout.fields:
        sides = layout.fields.arrange(sides, reasons)
    if malformed.any():  # Such a row keeps its whole line on the first side, for `show dropped`.
        sides[0] = pc.if_else(malformed, lines, sides[0])
    scores = None if layout.score is None else _numbers(column(layout.score))
    return RawRows(line_numbers, sides, reasons, scores)


def read_rows(raw_chunks: Sequence[bytes], layout: ChunkLayout) -> RawRows:
    if isinstance(layout, TsvLayout):
        return _split_tsv(raw_chunks[0], layout)
    if layout == "lines":
        texts, undecodable = zip(*map(_repair, raw_chunks), strict=True)
        sides = list(map(lines_with_ends, texts))
        reasons = np.zeros(len(sides[0]), np.uint8)
        reasons[list(chain(*undecodable))] = Reason.UNDECODABLE
        return RawRows(np.arange(len(reasons)), sides, reasons)
    tables = list(map(deserialize_records, raw_chunks))
    scores = _numbers(array(tables[0], "score"))
    return RawRows(
        tables[0]["line"].to_numpy(),
        [side for table in tables for side in side_columns(table, "text")],
        np.max([table["reason"].to_numpy() for table in tables], axis=0),
        None if np.isnan(scores).all() else scores,
    )
