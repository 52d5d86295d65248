"""Scanning a run of a structured file's chunks."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from seqcore.text.filters.reasons import Reason
from seqmill.sources.base.records import last_line_of, serialize_records, without_empty_sides
from seqmill.sources.scanning.runs import Run, store_chunks
from seqmill.store import Store


@dataclass
class RecordRun(Run):
    first_lines: list[int] = field(default_factory=list)  # The first line of each raw chunk.
    # For a file with some of a job's many languages, the places of those that each raw chunk has.
    places: list[list[int]] = field(default_factory=list)


def scan_record_run(
    chunks: Iterable[pa.Table],
    store: Store | None,
    is_open: bool,
    lines_before: int = 0,
    on_raw_chunk: Callable[[bytes], None] | None = None,
) -> RecordRun:
    """Store the chunks. Records have no offsets, so the run's `start` and `end` are left at 0."""
    run = RecordRun(0, 0)

    def serialize(chunk: pa.Table) -> bytes:
        undecodable = chunk["line"].filter(pc.equal(chunk["reason"], int(Reason.UNDECODABLE)))
        if len(undecodable) and not run.first_undecodable:
            run.first_undecodable = pc.min(undecodable).as_py() - lines_before
        if is_open:
            chunk, places = without_empty_sides(chunk)
            run.places.append(places)
        first_line, raw_chunk = serialize_records(chunk)
        run.first_lines.append(first_line - lines_before)
        run.lengths.append(len(chunk))
        run.lines = last_line_of(chunk) - lines_before
        if on_raw_chunk:
            on_raw_chunk(raw_chunk)
        return raw_chunk

    run.pieces = store_chunks(map(serialize, chunks), store)
    return run
