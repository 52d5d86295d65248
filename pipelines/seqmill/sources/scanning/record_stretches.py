"""Scanning a stretch of a file whose rows a reader parses, such as CSV or JSON Lines.

A reader infers a file's columns from its first rows. So it is given those rows and then the
stretch, as if nothing lay between them, and their records are thrown away.
"""

import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqmill.sources.base.cutting import Cutter
from seqmill.sources.base.interface import MAX_ROW_BYTES, FormatError, ReadOptions
from seqmill.sources.base.lines import line_ends
from seqmill.sources.base.records import last_line_of, regroup_into_chunks, with_lines_moved
from seqmill.sources.columns.sample import SAMPLE_LINES
from seqmill.sources.files.byte_ranges import SizedFile
from seqmill.sources.formats import READERS
from seqmill.sources.scanning.record_runs import RecordRun, scan_record_run
from seqmill.sources.scanning.runs import Run
from seqmill.sources.scanning.scan import Scan
from seqmill.sources.scanning.stretches import Stretch
from seqmill.store import Store

_MOST_FALSE_STARTS = 100  # Each one parses the file's first rows again.


class _BlockStream(io.RawIOBase):
    """A stream that fetches a block only when the one before it is used up, to read no excess."""

    def __init__(self, blocks: Iterable[bytes]) -> None:
        self._blocks, self._rest = filter(None, blocks), memoryview(b"")

    def readinto(self, buffer: Any) -> int:
        block = self._rest or memoryview(next(self._blocks, b""))
        count = min(len(block), len(buffer))
        buffer[:count], self._rest = block[:count], block[count:]
        return count


def _read(blocks: Iterable[bytes], options: ReadOptions) -> Iterator[pa.Table]:
    stream: Any = _BlockStream(blocks)
    return READERS[options.format].read(stream, options)


class _LineOffsets:
    """Notes where a stretch's lines end while its blocks are read."""

    def __init__(self, stretch: Stretch, file_size: int) -> None:
        self._first_line, self._file_size = stretch.line, file_size
        self._ends, self._position = [np.array([stretch.start])], stretch.start
        self.blocks = map(self._add, stretch.blocks)

    def _add(self, block: bytes) -> bytes:
        self._ends.append(line_ends(block) + self._position)
        self._position += len(block)
        return block

    def after(self, lines: np.ndarray | int) -> np.ndarray:
        """Return the offset past each line. The file's last line may have no line end."""
        return np.concatenate([*self._ends, [self._file_size]]).take(lines - self._first_line + 1)


def _until_stop(
    chunks: Iterator[pa.Table], stretch: Stretch, offsets: _LineOffsets
) -> Iterator[pa.Table]:
    rows_beyond = 0
    for chunk in chunks:
        yield chunk
        rows_beyond += int((offsets.after(chunk["last_line"].to_numpy()) > stretch.stop).sum())
        if rows_beyond >= stretch.rows_beyond:
            return


@dataclass(frozen=True)
class RecordScanner:
    file: SizedFile
    options: ReadOptions
    first_rows_size: int  # In bytes, from `measure_first_rows`.

    run_type: ClassVar[type[Run]] = RecordRun

    def _tables(self, first_rows: bytes, blocks: Iterable[bytes], line: int) -> Iterator[pa.Table]:
        """Yield the records of the blocks, whose lines are numbered from `line`."""
        skipped = first_rows.count(b"\n")
        shift = line - 1 - skipped
        try:
            for table in _read(chain([first_rows], blocks), self.options):
                yield with_lines_moved(table.filter(pc.greater(table["line"], skipped)), shift)
        except FormatError as error:
            raise FormatError(error.line + shift, error.problem) from None

    def _end_of_early_fault(self, first_rows: bytes, sample: bytes) -> int | None:
        """Return the offset past the line of a fault in the sample's first half, if it has one.

        A later fault may only mean that the sample ends inside a cell.
        """
        try:
            list(self._tables(first_rows, [sample], line=1))
        except FormatError as error:
            ends = line_ends(sample)
            if 0 < error.line <= len(ends) // 2:
                return int(ends[error.line - 1])
        return None

    def _past_false_starts(self, first_rows: bytes, stretch: Stretch) -> Stretch:
        """Skip lines until they parse, since the stretch may start inside a quoted cell.

        This hides no real fault, because the lines before a run are read by another task.
        """
        block, skipped = next(stretch.blocks, b""), 0
        for _ in range(_MOST_FALSE_STARTS):
            sample = block[skipped : skipped + len(first_rows)]
            if not (end := self._end_of_early_fault(first_rows, sample)):
                break
            skipped += end
        blocks = chain([block[skipped:]], stretch.blocks)
        return replace(stretch, blocks=blocks, start=stretch.start + skipped)

    def scan(self, stretch: Stretch, cutter: Cutter, store: Store | None) -> RecordRun:
        first_rows = self.file.read(0, self.first_rows_size) if stretch.start else b""
        if not stretch.starts_at_cut:
            stretch = self._past_false_starts(first_rows, stretch)
        offsets = _LineOffsets(stretch, self.file.size)
        chunks = regroup_into_chunks(self._tables(first_rows, offsets.blocks, stretch.line), cutter)
        lead = None if stretch.starts_at_cut else next(chunks, None)
        lines_before = stretch.line - 1 if lead is None else last_line_of(lead)
        own = _until_stop(chunks, stretch, offsets)
        run = scan_record_run(own, store, self.options.is_open, lines_before)
        # A run with no chunk has found only blank lines, up to the file's end.
        end = int(offsets.after(lines_before + run.lines)) if run.pieces else self.file.size
        return replace(run, start=int(offsets.after(lines_before)), end=end)

    def join(self, runs: Sequence[RecordRun]) -> Scan:
        return Scan.of_record_runs(runs, self.options.format)


def measure_first_rows(file: SizedFile, options: ReadOptions, store: Store | None) -> int | None:
    """Return the size of the rows that a reader samples, or None if tasks cannot share the file.

    Those rows must be a valid file on their own, which rules out a JSON array. Each stretch is read
    after them, so it passes any check of a whole file, such as having a row in the job's languages.
    """
    head, last_lines = file.read(0, MAX_ROW_BYTES), list[int]()
    ends = line_ends(head)
    with suppress(FormatError):
        for table in _read([head[: head.rfind(b"\n") + 1]], options):
            last_lines += table["last_line"].to_pylist()
            if len(last_lines) >= SAMPLE_LINES:
                size = int(ends[last_lines[SAMPLE_LINES - 1] - 1])
                list(_read([head[:size]], options))
                return size
    return None
