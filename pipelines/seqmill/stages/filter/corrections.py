"""Keeps only the latest translation of each source text, so that a correction replaces it.

This comes before the search for duplicates. Otherwise a translation that was changed and changed
back would be lost: its first row as superseded, and its last as a duplicate.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa

from seqcore.text.filters.reasons import Reason
from seqmill.engine.exchange import sorted_by_bucket
from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import read_table, read_words, write_table
from seqmill.stages.filter import duplicates
from seqmill.stages.filter.chunks import TrainingChunk, by_source, map_chunks
from seqmill.stages.filter.duplicates import RANK, ChunkDuplicates
from seqmill.stages.filter.results import MASK, read_reasons
from seqmill.stages.filter.rules import write_rescreened
from seqmill.stages.filter.text_hashes import HASHES
from seqmill.store import StoredFolder, StoredPath

_SECONDS_BITS = 38  # They reach the year 9999.


def hash_sources(
    folder: Path, shard: StoredPath, mask: StoredPath, source: int, is_dated: bool
) -> None:
    """Rank each kept row by its source's place in the job, and then by its date if it has one."""
    table, rows = read_table(shard.path), np.flatnonzero(read_reasons(mask) == Reason.KEPT)
    high, low = read_words(table)[0].take(rows).hashes()
    ranks = np.full(len(rows), source << _SECONDS_BITS, np.int64)
    if is_dated and "score" in table.column_names:
        ranks += np.nan_to_num(table["score"].to_numpy()[rows]).clip(min=0).astype(np.int64)
    columns = {"row": rows.astype(np.int32), "high": high, "low": low, RANK: ranks}
    write_table(folder / HASHES, sorted_by_bucket(pa.table(columns), high))


def drop(folder: Path, screened: StoredFolder, superseded: ChunkDuplicates) -> None:
    reasons = read_reasons(screened.file(MASK)).copy()
    reasons[superseded.rows()] = Reason.SUPERSEDED
    write_rescreened(folder, screened, reasons)


HASH_SOURCES = Step("filter.source_texts", 1, hash_sources)
DROP = Step("filter.superseded", 1, drop)


def without_superseded(
    runner: Runner, screened: Mapping[TrainingChunk, StoredFolder], partitions: int | None
) -> dict[TrainingChunk, StoredFolder]:
    calls = {
        chunk: {
            "shard": chunk.shard,
            "mask": screened[chunk].file(MASK),
            "source": place,
            "is_dated": not chunk.scanned.source.score_column,
        }
        for place, chunks in enumerate(by_source(x for x in screened if x.rules.keep_latest))
        for chunk in chunks
    }
    found = duplicates.by_chunk(runner, map_chunks(runner, HASH_SOURCES, calls), partitions)
    drops = {chunk: {"screened": screened[chunk], "superseded": rows} for chunk, rows in found}
    return {**screened, **map_chunks(runner, DROP, drops)}
