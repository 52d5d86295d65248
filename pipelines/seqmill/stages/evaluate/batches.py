"""Cutting the valid and test sets into batches of rows, each of which one task scores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from seqmill.engine.runner import Arguments, Runner, Step
from seqmill.engine.tables import read_table, side_columns
from seqmill.stages.clean import EvalSet
from seqmill.store import Output, Stored


@dataclass(frozen=True)
class RowBatch:
    """Part number `index` of a file that is cut into `of` equal parts."""

    rows: Stored
    index: int
    of: int

    def raw_sides(self) -> list[list[str]]:
        table = read_table(self.rows.path)
        start, end = (len(table) * edge // self.of for edge in (self.index, self.index + 1))
        return [side.to_pylist() for side in side_columns(table[start:end], "raw")]


def map_batches(
    runner: Runner,
    step: Step,
    sets: Sequence[EvalSet],
    batch_rows: int,
    arguments: Arguments,
    use_gpu: bool = False,
) -> list[list[Output]]:
    """Call the step with each batch as its argument `rows`, and return the units of each set."""
    by_set: list[list[RowBatch]] = [[] for _ in sets]
    for batches, eval_set in zip(by_set, sets, strict=True):
        for part in eval_set.parts:
            count = math.ceil(part.about_rows / batch_rows)
            batches += [RowBatch(part.rows, index, count) for index in range(count)]
    calls = [{**arguments, "rows": batch} for batches in by_set for batch in batches]
    units = iter(runner.map(step, calls, use_gpu=use_gpu))
    return [[next(units) for _ in batches] for batches in by_set]
