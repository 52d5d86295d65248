"""A stretch is the rest of a file from one line on. A scanner turns its start into a run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from seqmill.sources.base.cutting import Cutter
from seqmill.sources.base.lines import cut_into_chunks
from seqmill.sources.scanning.line_runs import LineRun, scan_line_run, until
from seqmill.sources.scanning.runs import Run
from seqmill.sources.scanning.scan import Scan
from seqmill.store import Store


@dataclass(frozen=True)
class Stretch:
    """The rest of a file from one line on, and where its run starts and stops."""

    blocks: Iterator[bytes]  # From the offset `start` to the file's end.
    start: int
    starts_at_cut: bool  # If not, the first chunk only leads up to the run's first cut.
    stop: int  # The offset at which the task's range ends.
    rows_beyond: int  # The run ends with the chunk in which this many rows have ended past `stop`.
    line: int  # The first line's number in the file, or 1 if that is not known.


class StretchScanner(Protocol):
    run_type: ClassVar[type[Run]]

    def scan(self, stretch: Stretch, cutter: Cutter, store: Store | None) -> Run:
        """Cut the stretch into chunks, and store those of its run."""

    def join(self, runs: Sequence[Any]) -> Scan:
        """Return the scan of a file that these runs cover, in order."""


class LineScanner:
    run_type: ClassVar[type[Run]] = LineRun

    def scan(self, stretch: Stretch, cutter: Cutter, store: Store | None) -> LineRun:
        raw_chunks = cut_into_chunks(stretch.blocks, cutter, stretch.line)
        start = stretch.start + (0 if stretch.starts_at_cut else len(next(raw_chunks, b"")))
        own_chunks = until(raw_chunks, stretch.stop - start, stretch.rows_beyond)
        return scan_line_run(own_chunks, start, store)

    def join(self, runs: Sequence[LineRun]) -> Scan:
        return Scan.of_line_runs(runs)
