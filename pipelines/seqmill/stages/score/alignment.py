"""The `alignment` score: a lexicon is counted for each pair of languages, and then scores its rows.

A task for each shard writes the stems of the rows that are sampled (map). Each reducer then counts
the entries of its own share of the source stems, so no task holds or stores all pairs of words.
"""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from seqcore.counted.alignment import Lexicon, count_lexicon
from seqcore.text.columns import lists_from_arrow, lists_to_arrow
from seqcore.text.stems import stems
from seqmill.engine.exchange import Parts, merge_down
from seqmill.engine.runner import Arguments, Runner, Setup, Step
from seqmill.engine.tables import as_side_columns, read_table, side_columns, write_table
from seqmill.stages.filter.chunks import TrainingChunk, by_pair, map_chunks
from seqmill.stages.filter.merging import MERGED, concatenate, concatenated
from seqmill.stages.score.candidates import RowsToScore
from seqmill.store import StoredFolder, StoredPath, UnitMetadata, local_paths

_ENTRIES = "entries.arrow"
# The sample is halved until it is within both limits. They bound a reducer's time and memory.
_MAX_ROWS, _MAX_WORD_PAIRS = 10**6, 4 * 10**8
_WORD_PAIRS_PER_REDUCER = 2 * 10**7


def write_sample(folder: Path, rows: RowsToScore, halvings: int) -> None:
    hashes = rows.table()["hash"].to_numpy()
    chosen = np.flatnonzero(hashes % np.uint64(2**halvings) == 0)
    sides = (lists_to_arrow(stems(side.take(chosen))) for side in rows.sides()[:2])
    columns = {"hash": hashes[chosen]} | as_side_columns("stems", sides)
    write_table(folder / MERGED, pa.table(columns))


def count(folder: Path, sample: Parts, part: int, parts: int) -> None:
    table = concatenated(sample)
    # A pair's copies would vouch for it, so only one of them counts.
    table = table.take(np.sort(np.unique(table["hash"].to_numpy(), return_index=True)[1]))
    sources, targets = map(lists_from_arrow, side_columns(table, "stems"))
    write_table(folder / _ENTRIES, count_lexicon(sources, targets, part, parts))


def _load(lexicon: Sequence[StoredPath]) -> Lexicon:
    return Lexicon.of(pa.concat_tables(map(read_table, local_paths(lexicon))))


def align(folder: Path, lexicon: Lexicon, rows: RowsToScore) -> UnitMetadata:
    return rows.write_scores(folder, lexicon.scores(*map(stems, rows.sides()[:2])))


SAMPLE = Step("score.stems", 1, write_sample)
JOIN = Step("score.sample", 1, concatenate)
COUNT = Step("score.lexicon", 1, count)
ALIGN = Step("score.alignment", 1, align, Setup(_load, ("lexicon",)))


def _doublings(ratio: float) -> int:
    """Return how often 1 must be doubled to reach the ratio."""
    return max(math.ceil(ratio) - 1, 0).bit_length()


def _learn(runner: Runner, rows: Mapping[TrainingChunk, RowsToScore]) -> list[StoredPath]:
    total, word_pairs = (
        sum(each.unit.metadata.get(name, 0) for each in rows.values())
        for name in ("rows", "word_pairs")
    )
    halvings = _doublings(max(total / _MAX_ROWS, word_pairs / _MAX_WORD_PAIRS))
    calls = {chunk: {"rows": each, "halvings": halvings} for chunk, each in rows.items()}
    files = [unit.file(MERGED) for unit in map_chunks(runner, SAMPLE, calls).values()]
    sample = merge_down(runner, JOIN, files, MERGED)
    parts = 2 ** _doublings((word_pairs >> halvings) / _WORD_PAIRS_PER_REDUCER)
    shares = [{"sample": sample, "part": part, "parts": parts} for part in range(parts)]
    return [unit.file(_ENTRIES) for unit in runner.map(COUNT, shares)]


def score(
    runner: Runner, rows: Mapping[TrainingChunk, RowsToScore]
) -> dict[TrainingChunk, StoredFolder]:
    calls: dict[TrainingChunk, Arguments] = {}
    for chunks in by_pair(rows).values():
        lexicon = _learn(runner, {chunk: rows[chunk] for chunk in chunks})
        calls |= {chunk: {"lexicon": lexicon, "rows": rows[chunk]} for chunk in chunks}
    return map_chunks(runner, ALIGN, calls)
