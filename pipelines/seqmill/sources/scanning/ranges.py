"""Scanning a large file in ranges of bytes, with the result of a single pass.

A task looks for the first cut in its range, and scans from there to the first cut in the next
range. Those chunks are its run. It cannot be sure of its start, so the driver accepts only a run
that starts where the one before it ends. Where there is none, as among many equal lines or after a
misread quote, a further task fills the gap. The store keeps each task's result, so a scan that dies
goes on from there.
"""

import hashlib
from bisect import bisect_right
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, chain, pairwise
from typing import Any

from seqmill.base.json_values import JsonDict
from seqmill.sources.base.cutting import fewest_rows, make_cutter
from seqmill.sources.base.interface import FormatError, naming_file
from seqmill.sources.base.lines import line_ends
from seqmill.sources.files import digests
from seqmill.sources.files.byte_ranges import SizedFile
from seqmill.sources.scanning.runs import Run
from seqmill.sources.scanning.scan import Scan, ScanRequest
from seqmill.sources.scanning.stretches import Stretch, StretchScanner
from seqmill.store import Store, digest_of

ScanTask = Callable[[Store | None], Any]
# A file's scan yields rounds of tasks, is sent each round's results, and returns the `Scan`.
Rounds = Generator[Sequence[ScanTask], list[Any], Scan]


@dataclass(frozen=True)
class _Range:
    """What a task reads. `span` starts at a multiple of PART_BYTES, unless it fills a gap."""

    file: SizedFile
    span: range
    scan_key: str | None
    scanner: StretchScanner

    def note_key(self, *work: object) -> str | None:
        where = [self.scan_key, self.file.version, self.span.start, self.span.stop]
        return self.scan_key and digest_of([where, work])


def _noted(key: str | None, store: Store | None, make: Callable[[], JsonDict]) -> JsonDict:
    if not (key and store):
        return make()
    if not (note := store.read_note("scans", key)):
        store.write_note("scans", key, note := make())
    return note


class _Tally:
    """Counts the line ends of a range, and hashes its parts, while its blocks are read."""

    def __init__(self, where: _Range) -> None:
        self._hasher, self._line_ends = digests.PartHasher(), 0
        self.blocks = map(self._add, where.file.blocks(where.span))

    def _add(self, block: bytes) -> bytes:
        self._hasher.update(block)
        self._line_ends += len(line_ends(block))
        return block

    def finish(self) -> JsonDict:
        for _ in self.blocks:
            pass
        return {"line_ends": self._line_ends, "parts": self._hasher.parts()}


def _tally(where: _Range, store: Store | None) -> JsonDict:
    return _noted(where.note_key("tally"), store, lambda: _Tally(where).finish())


def _sha256(where: _Range, store: Store | None) -> str:
    def make() -> JsonDict:
        hasher = hashlib.sha256()
        for block in where.file.blocks(where.span):
            hasher.update(block)
        return {"sha256": hasher.hexdigest()}

    return str(_noted(where.note_key("sha256"), store, make)["sha256"])


def _after_line_ends(blocks: Iterator[bytes], count: int) -> tuple[int, Iterator[bytes]]:
    """Skip that many line ends, and return how many bytes that took and the remaining blocks."""
    skipped = 0
    while count and (block := next(blocks, None)):
        ends = line_ends(block)
        if len(ends) >= count:
            end = int(ends[count - 1])
            return skipped + end, chain([block[end:]], blocks)
        skipped, count = skipped + len(block), count - len(ends)
    return skipped, blocks


@dataclass(frozen=True)
class _RunTask:
    """Scans from a cut in the range to the first cut beyond it."""

    where: _Range
    usual: int
    lengths: tuple[int, ...] | None  # As in `ScanRequest`, from the run's first chunk on.
    skipped_line_ends: int = 0
    line: int = 1  # The number of the run's first line, if it is known.

    def _scan(self, blocks: Iterator[bytes], rows_beyond: int, store: Store | None) -> Run:
        span = self.where.span
        blocks = chain(blocks, self.where.file.blocks_after(span))
        skipped, blocks = _after_line_ends(blocks, self.skipped_line_ends)
        stretch = Stretch(
            blocks,
            start=span.start + skipped,
            starts_at_cut=self.lengths is not None or not self.skipped_line_ends,
            stop=span.stop,
            rows_beyond=rows_beyond,
            line=self.line,
        )
        return self.where.scanner.scan(stretch, make_cutter(self.usual, self.lengths), store)

    def _kept_or_scanned(
        self, blocks: Iterator[bytes], rows_beyond: int, store: Store | None
    ) -> Run:
        key = self.where.note_key("run", self.skipped_line_ends)
        if not (run := self.where.scanner.run_type.recall(key, store)):
            (run := self._scan(blocks, rows_beyond, store)).save(key, store)
        return run

    def attempt(self, store: Store | None) -> tuple[Run | None, JsonDict]:
        """Return the run and the range's tally.

        A fault only leaves a gap: it may come from a misread quote, and its line is not known yet.
        """
        tally, run = _Tally(self.where), None
        # The next range's task skips a line end, and its first chunk has at least `fewest_rows`.
        rows_beyond = 1 + fewest_rows(self.usual) if self.lengths is None else 1
        with suppress(FormatError):
            run = self._kept_or_scanned(tally.blocks, rows_beyond, store)
        return run, _noted(self.where.note_key("tally"), store, tally.finish)

    def fill_gap(self, store: Store | None) -> Run:
        """Stop at the very first cut beyond the span, where the next run may start."""
        with naming_file(self.where.file.location):
            return self._kept_or_scanned(self.where.file.blocks(self.where.span), 1, store)


def _at_given_cuts(
    ranges: Sequence[_Range], tallies: Sequence[JsonDict], usual: int, lengths: tuple[int, ...]
) -> Iterator[_RunTask]:
    """Tell each range's task how many lines to skip to reach its first chunk."""
    ends_before = list(accumulate((each["line_ends"] for each in tallies), initial=0))
    cuts = list(accumulate(lengths, initial=0))
    cuts += range(cuts[-1] + usual, ends_before[-1] + usual + 1, usual)
    firsts = [0, *(bisect_right(cuts, count) for count in ends_before[1:])]
    for index, (first, stop) in enumerate(pairwise(firsts)):
        if first < stop:
            skipped = cuts[first] - ends_before[index]
            yield _RunTask(ranges[index], usual, lengths[first:stop], skipped)


def _joined(
    runs: Sequence[Run], request: ScanRequest, first: _Range
) -> Generator[Sequence[ScanTask], list[Any], Scan]:
    """Follow the runs from the file's start, and fill each gap, at most a range at a time."""
    by_start = {run.start: run for run in runs}
    starts, usual = [*sorted(by_start), first.file.size], request.reading.chunk_lines
    joined, offset, chunks, line = [], 0, 0, 1
    while offset < first.file.size:
        if not (run := by_start.get(offset)):
            stop = min(starts[bisect_right(starts, offset)], offset + len(first.span))
            # The row that ends exactly at `stop` must count as beyond the span, to end the run.
            gap = replace(first, span=range(offset, stop - 1))
            [run] = yield [_RunTask(gap, usual, request.lengths_after(chunks), line=line).fill_gap]
        joined.append(run)
        offset, chunks, line = run.end, chunks + len(run.lengths), line + run.lines
    return first.scanner.join(joined)


def scan_in_ranges(
    request: ScanRequest, key: str | None, file: SizedFile, size: int, scanner: StretchScanner
) -> Rounds:
    usual, stated = request.reading.chunk_lines, request.location.sha256
    ranges = [_Range(file, range(at, at + size), key, scanner) for at in range(0, file.size, size)]
    if request.lengths is None:
        # Every range but the first may start in the middle of a line.
        tasks = [_RunTask(ranges[0], usual, None)]
        tasks += [_RunTask(each, usual, None, skipped_line_ends=1) for each in ranges[1:]]
    else:  # These cuts are at line numbers, so the lines before each range are counted first.
        tallies = yield [partial(_tally, each) for each in ranges]
        tasks = list(_at_given_cuts(ranges, tallies, usual, request.lengths))
    is_composite = digests.is_composite(stated) if stated else file.size > digests.MAX_SHA256_BYTES
    whole_file = replace(ranges[0], span=range(file.size))
    hashing = [] if is_composite else [partial(_sha256, whole_file)]
    results = yield [*hashing, *(each.attempt for each in tasks)]
    attempts = results[len(hashing) :]
    if request.lengths is None:
        tallies = [tally for _, tally in attempts]
    parts = [part for each in tallies for part in each["parts"]]
    digest = results[0] if hashing else digests.composite_of(parts)
    scan = yield from _joined([run for run, _ in attempts if run], request, ranges[0])
    digests.check_digest(request.location, digest)
    return replace(scan, sha256=digest, size=file.size)
