"""Evaluating any model but a translator: sums for each slice (map), and each set's metrics."""

import json
from collections.abc import Sequence
from pathlib import Path

from seqcore import measures
from seqmill.runner import Runner, Step
from seqmill.stages.clean import EvalSet
from seqmill.stages.slices import Model, Slice, as_facts, map_slices
from seqmill.store import Facts, Output, Unkeyed

_SUMS = "sums.json"
_ROWS_PER_SLICE = 20_000


def measure(folder: Path, model: Model, rows: Slice, use_gpu: bool) -> None:
    (folder / _SUMS).write_text(json.dumps(model.open(use_gpu).measure(rows.raw_sides())))


def add_up(folder: Path, slices: Sequence[Output], is_baseline: bool) -> Facts:
    sums = measures.add_up(json.loads((each.path / _SUMS).read_bytes()) for each in slices)
    metrics = measures.metrics_of(sums)
    return as_facts(folder, {"ngram_perplexity": metrics["perplexity"]} if is_baseline else metrics)


MEASURE = Step("evaluate.measure", 1, measure)
ADD_UP = Step("evaluate.sum", 1, add_up)


def run(
    runner: Runner, sets: Sequence[EvalSet], model: Model, use_gpu: bool, is_baseline: bool = False
) -> list[Output]:
    shared = {"model": model, "use_gpu": Unkeyed(use_gpu)}
    by_set = map_slices(runner, MEASURE, sets, _ROWS_PER_SLICE, shared, use_gpu)
    return runner.map(ADD_UP, [{"slices": each, "is_baseline": is_baseline} for each in by_set])
