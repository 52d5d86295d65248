"""What every kind of evaluation shares: the model, and valid and test sets cut into slices."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from seqcore.base.memory import keep_freed_memory
from seqcore.inference.model_folder import ModelSettings
from seqcore.loading import open_parts
from seqcore.models.families import FAMILIES
from seqmill.cluster.placement import was_given_gpu
from seqmill.engine.runner import Arguments, Runner, Step
from seqmill.engine.tables import read_table, side_columns
from seqmill.stages.clean import EvalSet
from seqmill.stages.vocab.stage import Vocabularies
from seqmill.store import Output, Stored, UnitMetadata


@dataclass(frozen=True)
class Model:
    settings: ModelSettings
    vocabularies: Vocabularies
    weights: Stored

    def open(self, use_gpu: bool) -> Any:
        if self.settings.model.kind in FAMILIES:
            keep_freed_memory()
        processor, use_gpu = self.vocabularies.processor(), use_gpu and was_given_gpu()
        return open_parts(self.settings, processor, self.weights.path, use_gpu)


@dataclass(frozen=True)
class Slice:
    rows: Stored
    index: int
    of: int

    def raw_sides(self) -> list[list[str]]:
        table: pa.Table = read_table(self.rows.path)
        start, end = (len(table) * edge // self.of for edge in (self.index, self.index + 1))
        return [side.to_pylist() for side in side_columns(table[start:end], "raw")]


def map_slices(
    runner: Runner,
    step: Step,
    sets: Sequence[EvalSet],
    rows_per_slice: int,
    shared: Arguments,
    use_gpu: bool = False,
) -> list[list[Output]]:
    """Call the step with each slice as `rows`, and return the outputs of each set."""
    slices: list[list[Slice]] = [[] for _ in sets]
    for own, each in zip(slices, sets, strict=True):
        for part in each.parts:
            of = math.ceil(part.about_rows / rows_per_slice)
            own += [Slice(part.rows, index, of) for index in range(of)]
    calls = [{**shared, "rows": each} for own in slices for each in own]
    outputs = iter(runner.map(step, calls, use_gpu=use_gpu))
    return [[next(outputs) for _ in own] for own in slices]


def as_metadata(folder: Path, metrics: Mapping[str, float]) -> UnitMetadata:
    """Keep the metrics in a file too, since facts are no part of a unit's digest."""
    (folder / "metrics.json").write_text(json.dumps(metrics))
    return {"metrics": dict(metrics)}
