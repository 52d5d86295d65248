"""Finds rows that repeat an earlier row, with one task for each partition of the row hashes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.text.filters.row_measures import letter_hashes
from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import read_partition, read_table, read_words, rows_between, write_table
from seqmill.stages.filter.chunks import TrainingChunk, map_chunks
from seqmill.stages.filter.results import MASK, read_reasons
from seqmill.stages.filter.text_hashes import HASHES, write_row_hashes
from seqmill.store import StoredFolder, StoredPath, Unkeyed, digest_if_known

_DUPLICATES = "duplicates.arrow"
ROWS_PER_PARTITION = 2_000_000


def find_duplicates(folder: Path, hashes: Sequence[StoredPath], partition: int, of: int) -> None:
    parts = [read_partition(file.path, partition, of) for file in hashes]
    chunks = np.repeat(np.arange(len(parts), dtype=np.int32), [len(part) for part in parts])
    high, low, rows = (pa.concat_tables(parts)[name].to_numpy() for name in ("high", "low", "row"))
    # Sorting the high 64 bits alone is quick, and shows that most rows are unique.
    ranked = np.sort(high)
    suspects = pc.is_in(high, value_set=pa.array(ranked[1:][np.diff(ranked) == 0]))
    order = np.flatnonzero(suspects)
    # This sort is stable, so the first of each run of equal rows is the first in job order.
    order = order[np.lexsort((low[order], high[order]))]
    repeats = np.sort(order[1:][(np.diff(high[order]) == 0) & (np.diff(low[order]) == 0)])
    write_table(folder / _DUPLICATES, pa.table({"chunk": chunks[repeats], "row": rows[repeats]}))


def hash_letters(folder: Path, shard: StoredPath, mask: StoredPath) -> None:
    """Hash the kept rows by their letters alone, so that near-duplicates get equal hashes."""
    sides = read_words(read_table(shard.path))
    write_row_hashes(folder, list(map(letter_hashes, sides)), read_reasons(mask))


FIND_DUPLICATES = Step("filter.duplicates", 1, find_duplicates)
HASH_LETTERS = Step("filter.letters", 1, hash_letters)


@dataclass(frozen=True)
class ChunkDuplicates:
    """The rows of one chunk that repeat an earlier row.

    They depend only on this chunk and those before it, so only a digest of those goes into a key.
    Appending a source then leaves the earlier masks valid.
    """

    rows_so_far: StoredPath  # Never read. It only carries that digest.
    chunk: Unkeyed  # Its index.
    partitions: Unkeyed  # The files that `find_duplicates` wrote.

    def rows(self) -> np.ndarray:
        index, tables = self.chunk.value, (read_table(file.path) for file in self.partitions.value)
        parts = (rows_between(table, "chunk", index, index + 1) for table in tables)
        return np.concatenate([part["row"].to_numpy().copy() for part in parts])


def _up_to_last(
    chunks: Iterable[TrainingChunk], is_wanted: Callable[[TrainingChunk], bool]
) -> list[TrainingChunk]:
    """Drop the chunks after the last wanted one, since no row is compared with later rows."""
    compared = list(chunks)
    while compared and not is_wanted(compared[-1]):
        compared.pop()
    return compared


def _find(
    runner: Runner, hashes: Mapping[TrainingChunk, StoredPath], partitions: int
) -> Iterator[tuple[TrainingChunk, ChunkDuplicates]]:
    files, so_far = list(hashes.values()), None
    calls = [{"hashes": files, "partition": index, "of": partitions} for index in range(partitions)]
    outputs = runner.map(FIND_DUPLICATES, calls if files else [])
    partition_files = Unkeyed([output.file(_DUPLICATES) for output in outputs])
    for index, (chunk, file) in enumerate(hashes.items()):
        so_far = StoredPath(file.where, digest_if_known([so_far, file]))
        yield chunk, ChunkDuplicates(so_far, Unkeyed(index), partition_files)


def find_exact(
    runner: Runner, screened: Mapping[TrainingChunk, StoredFolder], partitions: int
) -> dict[TrainingChunk, ChunkDuplicates]:
    chunks = _up_to_last(screened, lambda chunk: chunk.rules.dedup)
    hashes = {chunk: screened[chunk].file(HASHES) for chunk in chunks}
    return {chunk: rows for chunk, rows in _find(runner, hashes, partitions) if chunk.rules.dedup}


def find_near(
    runner: Runner, screened: Mapping[TrainingChunk, StoredFolder], partitions: int
) -> dict[TrainingChunk, ChunkDuplicates]:
    chunks = _up_to_last(screened, lambda chunk: chunk.rules.drop_near_duplicates)
    calls = {chunk: {"shard": chunk.shard, "mask": screened[chunk].file(MASK)} for chunk in chunks}
    hashed = map_chunks(runner, HASH_LETTERS, calls)
    by_chunk = _find(runner, {chunk: hashed[chunk].file(HASHES) for chunk in chunks}, partitions)
    return {chunk: rows for chunk, rows in by_chunk if chunk.rules.drop_near_duplicates}
