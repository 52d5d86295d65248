"""Scanning a run of a line file's chunks."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from operator import indexOf

import numpy as np

from seqcore.text.byte_kernels import find_byte
from seqmill.sources.base.lines import BLOCK_BYTES, is_valid_utf8, line_ends
from seqmill.sources.scanning.runs import Run, store_chunks
from seqmill.sources.scanning.tsv_quoting import QUOTED_LINES, kinds_of_quoted_lines
from seqmill.store import Store

MAX_OPENING_BYTES = 256 << 10


@dataclass
class LineRun(Run):
    lines_by_columns: dict[str, int] = field(default_factory=dict)
    quotes: str = ""  # The kinds of the first lines that have quotes, each followed by a space.
    opening: str = ""  # The run's share of the file's first bytes, decoded as Latin-1.


def until(raw_chunks: Iterator[bytes], size: int, lines_beyond: int = 1) -> Iterator[bytes]:
    """Take raw chunks until they hold `size` bytes, and then that many line ends."""
    for raw_chunk in raw_chunks:
        yield raw_chunk
        lines_beyond -= raw_chunk.count(b"\n", max(size, 0))
        size -= len(raw_chunk)
        if lines_beyond <= 0:
            return


def _columns_per_line(text: bytes, ends: np.ndarray) -> np.ndarray:
    """Return the number of tab-separated fields of each line that is not blank."""
    data = np.frombuffer(text, np.uint8)
    tabs = np.zeros(len(ends), np.int64)
    for start in range(0, len(data), BLOCK_BYTES):  # In blocks: each offset takes eight bytes.
        offsets = find_byte(data[start : start + BLOCK_BYTES].data, b"\t")
        tabs += np.diff(np.searchsorted(offsets, ends - start), prepend=0)
    has_text = np.maximum.reduceat(data, np.append(0, ends[:-1])) > ord(" ")
    return tabs[has_text] + 1


def _in_blocks(raw_chunks: Iterable[bytes]) -> Iterator[list[bytes]]:
    """Gather small chunks, so that few quoted cells with line breaks are seen only in part."""
    block, size = [], 0
    for raw_chunk in raw_chunks:
        block.append(raw_chunk)
        if (size := size + len(raw_chunk)) >= BLOCK_BYTES:
            yield block
            block, size = [], 0
    if block:
        yield block


def _noting_facts(raw_chunks: Iterable[bytes], run: LineRun) -> Iterator[bytes]:
    widths: Counter[str] = Counter()
    for block in _in_blocks(raw_chunks):
        text = b"".join(block)
        if not (run.first_undecodable or is_valid_utf8(text)):
            validity = map(is_valid_utf8, text.split(b"\n"))
            run.first_undecodable = run.lines + indexOf(validity, False) + 1
        ends = line_ends(text)
        counted = np.unique_counts(_columns_per_line(text, ends))
        widths.update(dict(zip(map(str, counted.values), counted.counts.tolist(), strict=True)))
        kinds = islice(kinds_of_quoted_lines(text), QUOTED_LINES - run.quotes.count(" "))
        run.quotes += "".join(f"{kind} " for kind in kinds)
        run.opening += text[: max(MAX_OPENING_BYTES - run.end, 0)].decode("latin-1")
        lines = np.searchsorted(ends, np.cumsum(list(map(len, block))), "right")
        run.lengths += np.diff(lines, prepend=0).tolist()
        run.lines += len(ends)
        run.end += len(text)
        yield from block
    run.lines_by_columns = dict(widths)


def scan_line_run(raw_chunks: Iterable[bytes], start: int, store: Store | None) -> LineRun:
    run = LineRun(start, start)
    run.pieces = store_chunks(_noting_facts(raw_chunks, run), store)
    return run
