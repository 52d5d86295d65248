"""Cuts the rows to score into slices, has a scorer take each, and joins each chunk's scores.

A slice is cut by its content and holds only text. So an edit, a new rule or a new source has only
those slices scored again whose rows have changed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqmill.engine.exchange import numbered_file
from seqmill.engine.runner import Arguments, Runner, Step
from seqmill.engine.tables import as_side_columns, read_table, write_table
from seqmill.sources.base.cutting import cut_by_content
from seqmill.sources.packs import Places
from seqmill.stages.filter.chunks import TrainingChunk, map_chunks
from seqmill.stages.score.candidates import RowsToScore
from seqmill.stages.score.scorers import VALUES
from seqmill.store import StoredFolder, StoredPath, UnitMetadata, Unkeyed, local_paths

# A small corpus needs short slices to keep all actors busy, and a large one needs few units.
_SHORT_SLICE, _LONG_SLICE, _LONG_CHUNK = 250, 2000, 40_000


def _usual_rows(chunk: TrainingChunk) -> int:
    return _LONG_SLICE if chunk.raw.rows > _LONG_CHUNK else _SHORT_SLICE


def split(folder: Path, rows: RowsToScore, usual_rows: int) -> UnitMetadata:
    sides = [side.text() for side in rows.sides()]
    table = pa.table(as_side_columns("text", sides))
    joined = pc.binary_join_element_wise(*sides, pa.scalar("\t", pa.large_string()))
    slices = list(cut_by_content(joined, usual_rows))
    for index, places in enumerate(slices):
        write_table(folder / numbered_file(index), table.take(places), compression="zstd")
    lines = rows.lines()
    return {"slices": [(int(each[0]), int(lines[each[0]])) for each in slices]}


def join(folder: Path, rows: RowsToScore, slices: Sequence[StoredPath]) -> UnitMetadata:
    scores = [read_table(path)["score"].to_numpy() for path in local_paths(slices)]
    return rows.write_scores(folder, np.concatenate([np.empty(0), *scores]))


SPLIT = Step("score.split", 1, split)
JOIN = Step("score.join", 1, join)


@dataclass(frozen=True)
class _SlicePlace:
    """Names a slice's row by its file and line."""

    rows: RowsToScore
    places: Places
    start: int

    def __call__(self, row: int) -> str:
        return self.places.name(int(self.rows.lines()[self.start + row]))


@dataclass(frozen=True)
class Slices:
    runner: Runner
    rows: Mapping[TrainingChunk, RowsToScore]
    units: Mapping[TrainingChunk, StoredFolder]

    @classmethod
    def of(cls, runner: Runner, rows: Mapping[TrainingChunk, RowsToScore]) -> "Slices":
        calls = {x: {"rows": each, "usual_rows": _usual_rows(x)} for x, each in rows.items()}
        return cls(runner, rows, map_chunks(runner, SPLIT, calls))

    def _starts(self, chunk: TrainingChunk) -> Sequence[tuple[int, int]]:
        """Return each slice's first row and line. A plan may have to estimate their number."""
        estimate = [(0, 0)] * -(-chunk.raw.rows // _usual_rows(chunk))
        return list(self.units[chunk].metadata.get("slices", estimate))

    def _calls(self, chunk: TrainingChunk) -> list[Arguments]:
        unit, rows, places = self.units[chunk], self.rows[chunk], chunk.raw.places
        return [
            {"texts": unit.file(numbered_file(x)), "locate": Unkeyed(_SlicePlace(rows, places, at))}
            for x, (at, _) in enumerate(self._starts(chunk))
        ]

    def score(
        self, step: Step, arguments: Mapping[TrainingChunk, Arguments], use_gpu: bool
    ) -> dict[TrainingChunk, StoredFolder]:
        """Call the step on each slice, with the arguments of its chunk."""
        calls = [[{**own, **each} for each in self._calls(x)] for x, own in arguments.items()]
        origins = [x.raw.origin(line) for x in arguments for _, line in self._starts(x)]
        rows = [chunk.raw.rows for chunk in arguments]
        scored = self.runner.map_groups(step, calls, origins, use_gpu, rows)
        joins = {
            chunk: {"rows": self.rows[chunk], "slices": [unit.file(VALUES) for unit in units]}
            for chunk, units in zip(arguments, scored, strict=True)
        }
        return map_chunks(self.runner, JOIN, joins)
