"""Evaluating any model but a translator, a slice at a time (map)."""

import json
from collections.abc import Sequence
from pathlib import Path

from seqcore.metrics.sums import add_up, metrics_of
from seqmill.engine.runner import Runner, Step
from seqmill.stages.clean import EvalSet
from seqmill.stages.evaluate import set_scores
from seqmill.stages.evaluate.slices import Model, Slice, as_metadata, map_slices
from seqmill.store import Output, UnitMetadata, Unkeyed

_SUMS = "sums.json"
_ROWS_PER_SLICE = 20_000


def measure(folder: Path, model: Model, rows: Slice, use_gpu: bool) -> None:
    opened, sides = model.open(use_gpu), rows.raw_sides()
    total = None if opened.is_measured_by_row else opened.measure(sides)
    set_scores.write_slice(folder, sides, opened.measure_rows(sides), total)


def measure_baseline(folder: Path, model: Model, rows: Slice) -> None:
    (folder / _SUMS).write_text(json.dumps(model.open(use_gpu=False).measure(rows.raw_sides())))


def score_baseline(folder: Path, slices: Sequence[Output]) -> UnitMetadata:
    sums = add_up(json.loads((each.path / _SUMS).read_bytes()) for each in slices)
    return as_metadata(folder, {"ngram_perplexity": metrics_of(sums)["perplexity"]})


MEASURE = Step("evaluate.measure", 2, measure)
MEASURE_BASELINE = Step("evaluate.baseline", 1, measure_baseline)
SCORE_BASELINE = Step("evaluate.baseline_score", 1, score_baseline)


def run(runner: Runner, sets: Sequence[EvalSet], model: Model, use_gpu: bool) -> list[Output]:
    shared = {"model": model, "use_gpu": Unkeyed(use_gpu)}
    by_set = map_slices(runner, MEASURE, sets, _ROWS_PER_SLICE, shared, use_gpu)
    return set_scores.run(runner, by_set, signatures={})


def run_baseline(runner: Runner, sets: Sequence[EvalSet], model: Model) -> list[Output]:
    by_set = map_slices(runner, MEASURE_BASELINE, sets, _ROWS_PER_SLICE, {"model": model})
    return runner.map(SCORE_BASELINE, [{"slices": each} for each in by_set])
