"""The rows to score, which are those that the rules keep, and the file that holds their scores."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from seqcore.base.hashing import hash_together
from seqcore.text.columns import Words
from seqcore.text.filters.reasons import Reason
from seqcore.text.filters.row_measures import length_in_words
from seqcore.text.stems import MAX_STEMS
from seqmill.engine.runner import Runner, Step
from seqmill.engine.tables import read_table, read_words, write_table
from seqmill.stages.filter.chunks import TrainingChunk, map_chunks
from seqmill.stages.filter.duplicates import ChunkDuplicates
from seqmill.stages.filter.results import MASK, read_reasons
from seqmill.stages.filter.scored import SCORES, USUAL_RANGE
from seqmill.stages.filter.screening import Screening
from seqmill.store import StoredFolder, StoredPath, UnitMetadata

_ROWS = "rows.arrow"


def choose(
    folder: Path, shard: StoredPath, mask: StoredPath, repeats: ChunkDuplicates | None
) -> UnitMetadata:
    is_kept = read_reasons(mask) == Reason.KEPT
    if repeats:
        is_kept[repeats.rows()] = False
    rows, sides = np.flatnonzero(is_kept).astype(np.int32), read_words(read_table(shard.path))
    hashes = hash_together([side.hashes()[0, rows] for side in sides])
    write_table(folder / _ROWS, pa.table({"row": rows, "hash": hashes}))
    lengths = [length_in_words(side)[rows].clip(max=MAX_STEMS) for side in sides]
    return {"rows": len(rows), "word_pairs": int(np.prod(lengths, axis=0).sum())}


CHOOSE = Step("score.rows", 1, choose)


@dataclass(frozen=True)
class RowsToScore:
    shard: StoredPath
    unit: StoredFolder

    def table(self) -> pa.Table:
        return read_table(self.unit.file(_ROWS).path)

    def sides(self) -> list[Words]:
        rows = self.table()["row"].to_numpy()
        return [side.take(rows) for side in read_words(read_table(self.shard.path))]

    def lines(self) -> np.ndarray:
        return read_table(self.shard.path)["line"].to_numpy()[self.table()["row"].to_numpy()]

    def write_scores(self, folder: Path, scores: np.ndarray) -> UnitMetadata:
        write_table(folder / SCORES, self.table().append_column("score", [scores.astype(float)]))
        ends = np.quantile(scores, [0.002, 0.998], method="nearest") if len(scores) else scores
        return {USUAL_RANGE: ends.tolist()}


def find(runner: Runner, screening: Screening) -> dict[TrainingChunk, RowsToScore]:
    calls = {
        chunk: {
            "shard": chunk.shard,
            "mask": screened.file(MASK),
            "repeats": screening.unscored(chunk),
        }
        for chunk, screened in screening.screened.items()
    }
    return {x: RowsToScore(x.shard, unit) for x, unit in map_chunks(runner, CHOOSE, calls).items()}
