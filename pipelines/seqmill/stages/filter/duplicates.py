"""Finds the rows that repeat an earlier row, through an exchange of the rows' hashes.

Each task of the exchange passes on only the first row with each hash, so a very common line floods
no reducer. The repeats then go back to their chunks by the route that they came.

A row is known by its `row` within its `chunk`. Each file numbers chunks from its own first one.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqcore.text.filters.row_measures import letter_hashes
from seqmill.engine.exchange import (
    BUCKET,
    Exchanged,
    ExchangeTask,
    Ranges,
    bucket_bounds,
    exchange,
    numbered_file,
)
from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import read_table, read_words, write_table
from seqmill.stages.filter.chunks import TrainingChunk, by_pair, map_chunks
from seqmill.stages.filter.results import MASK, read_reasons
from seqmill.stages.filter.text_hashes import HASHES, write_row_hashes
from seqmill.store import StoredFolder, StoredPath, local_paths

_REPEATS = "repeats.arrow"
RANK = "rank"  # With this column, the last row of the highest rank stays, and not the first row.
_PLACE = ["chunk", "row"]


def _join(tables: Sequence[pa.Table], span: int) -> pa.Table:
    """Join a task's parts in job order. A single chunk's file has no `chunk` column."""
    numbered = []
    for index, table in enumerate(tables):
        chunks = table["chunk"].to_numpy() if span > 1 else np.zeros(len(table), np.int32)
        columns = table.select(
            [BUCKET, "high", "low", "row", *{RANK}.intersection(table.column_names)]
        )
        numbered.append(columns.append_column("chunk", pa.array(chunks + index * span)))
    return pa.concat_tables(numbered)


def _is_repeat(rows: pa.Table) -> np.ndarray:
    high, low = rows["high"].to_numpy(), rows["low"].to_numpy()
    # Sorting the high 64 bits alone is quick, and shows that most rows are unique.
    ranked = np.sort(high)
    order = np.flatnonzero(pc.is_in(high, value_set=pa.array(ranked[1:][np.diff(ranked) == 0])))
    ranks = []
    if RANK in rows.column_names:
        order = order[::-1]
        ranks.append(-rows[RANK].to_numpy()[order])
    # This sort is stable, so each run of equal rows starts with the one that stays.
    order = order[np.lexsort((*ranks, low[order], high[order]))]
    is_repeat = np.zeros(len(rows), bool)
    is_repeat[order[1:][(np.diff(high[order]) == 0) & (np.diff(low[order]) == 0)]] = True
    return is_repeat


def keep_first(folder: Path, ranges: Ranges) -> None:
    """Pass on the first row with each hash, and write down the others."""
    repeats = []

    def combine(tables: list[pa.Table]) -> pa.Table:
        rows = _join(tables, ranges.parts.span)
        is_repeat = _is_repeat(rows)
        repeats.append(rows.select(_PLACE).filter(is_repeat))
        firsts = np.flatnonzero(~is_repeat)
        return rows.take(firsts[np.argsort(rows[BUCKET].to_numpy()[firsts], kind="stable")])

    ranges.pass_on(folder, combine)
    write_table(folder / _REPEATS, pa.concat_tables(repeats))


def _write_replies(folder: Path, repeats: pa.Table, senders: int, span: int) -> None:
    """Write a file for each sender, with the repeats among the rows that it sent."""
    ordered = repeats.sort_by([(name, "ascending") for name in _PLACE])
    sender_of, chunks = np.divmod(ordered["chunk"].to_numpy(), span)
    replies = pa.table({"chunk": chunks, "row": ordered["row"]})
    edges = np.searchsorted(sender_of, np.arange(senders + 1))
    for index in range(senders):
        # Copy the rows, as Arrow pads a slice with the next rows, which would change its digest.
        reply = replies.take(np.arange(edges[index], edges[index + 1]))
        write_table(folder / numbered_file(index), reply)


def find_repeats(folder: Path, ranges: Ranges) -> None:
    parts = ranges.parts
    rows = _join(ranges.read(), parts.span)
    repeats = rows.select(_PLACE).filter(_is_repeat(rows))
    _write_replies(folder, repeats, len(parts.files), parts.span)


def send_back(folder: Path, repeats: Sequence[StoredPath], senders: int, span: int) -> None:
    tables = [read_table(path) for path in local_paths(repeats)]
    _write_replies(folder, pa.concat_tables(tables), senders, span)


def hash_letters(folder: Path, shard: StoredPath, mask: StoredPath) -> None:
    """Hash the kept rows by their letters alone, so that near-duplicates get equal hashes."""
    sides = read_words(read_table(shard.path))
    write_row_hashes(folder, list(map(letter_hashes, sides)), read_reasons(mask))


KEEP_FIRST = Step("filter.first_rows", 1, keep_first)
FIND_REPEATS = Step("filter.duplicates", 2, find_repeats)
SEND_BACK = Step("filter.repeats", 1, send_back)
HASH_LETTERS = Step("filter.letters", 1, hash_letters)


@dataclass(frozen=True)
class ChunkDuplicates:
    """The rows of one chunk that repeat an earlier row.

    The files hold nothing of other chunks, so a mask stays valid until its own repeats change.
    """

    files: Sequence[StoredPath]

    def rows(self) -> np.ndarray:
        tables = map(read_table, local_paths(self.files))
        return np.concatenate([table["row"].to_numpy() for table in tables])


def _send_back(
    runner: Runner, exchanged: Exchanged, reduced: Iterator[StoredFolder], files: int
) -> list[ChunkDuplicates]:
    replies = defaultdict[ExchangeTask | int, list[StoredPath]](list)

    def deliver(tasks: Iterable[ExchangeTask], units: Iterable[StoredFolder]) -> None:
        for task, unit in zip(tasks, units, strict=True):
            for index, sender in enumerate(task.senders):
                replies[sender].append(unit.file(numbered_file(index)))

    deliver(exchanged.reducers, islice(reduced, len(exchanged.reducers)))
    for level in reversed(exchanged.levels):
        returns = [
            {
                "repeats": [unit.file(_REPEATS), *replies.pop(task)],
                "senders": len(task.senders),
                "span": task.ranges.parts.span,
            }
            for task, unit in level.items()
        ]
        deliver(level, runner.map(SEND_BACK, returns))
    return [ChunkDuplicates(replies[index]) for index in range(files)]


def find(
    runner: Runner, groups: Sequence[Sequence[StoredPath]], partitions: int | None
) -> list[ChunkDuplicates]:
    """Return the repeats in each file of row hashes. Only a group's own files are compared."""
    exchanges = [exchange(runner, KEEP_FIRST, x, bucket_bounds(len(x), partitions)) for x in groups]
    calls = [{"ranges": ranges} for each in exchanges for ranges in each.partitions]
    reduced = iter(runner.map(FIND_REPEATS, calls))
    return [
        repeats
        for exchanged, files in zip(exchanges, groups, strict=True)
        for repeats in _send_back(runner, exchanged, reduced, len(files))
    ]


def _up_to_last(
    chunks: Iterable[TrainingChunk], is_wanted: Callable[[TrainingChunk], bool]
) -> list[TrainingChunk]:
    """Drop each pair's chunks after its last wanted one, as no row is compared with later rows."""
    groups = by_pair(chunks).values()
    for compared in groups:
        while compared and not is_wanted(compared[-1]):
            compared.pop()
    return list(chain(*groups))


def by_chunk(
    runner: Runner, hashed: Mapping[TrainingChunk, StoredFolder], partitions: int | None
) -> Iterator[tuple[TrainingChunk, ChunkDuplicates]]:
    groups = by_pair(hashed).values()
    files = [[hashed[chunk].file(HASHES) for chunk in group] for group in groups]
    return zip(chain(*groups), find(runner, files, partitions), strict=True)


def find_exact(
    runner: Runner, screened: Mapping[TrainingChunk, StoredFolder], partitions: int | None
) -> dict[TrainingChunk, ChunkDuplicates]:
    chunks = _up_to_last(screened, lambda chunk: chunk.rules.dedup)
    found = by_chunk(runner, {chunk: screened[chunk] for chunk in chunks}, partitions)
    return {chunk: rows for chunk, rows in found if chunk.rules.dedup}


def find_near(
    runner: Runner, screened: Mapping[TrainingChunk, StoredFolder], partitions: int | None
) -> dict[TrainingChunk, ChunkDuplicates]:
    chunks = _up_to_last(screened, lambda chunk: chunk.rules.drop_near_duplicates)
    calls = {chunk: {"shard": chunk.shard, "mask": screened[chunk].file(MASK)} for chunk in chunks}
    found = by_chunk(runner, map_chunks(runner, HASH_LETTERS, calls), partitions)
    return {chunk: rows for chunk, rows in found if chunk.rules.drop_near_duplicates}
