"""Scoring a model on valid and test sets, one batch of rows to a unit (map)."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pyarrow as pa

from seqcore.inference.loaded_model import LoadedModel
from seqcore.inference.translator import Translator
from seqcore.metrics.own_metric import OwnMetric
from seqcore.metrics.scoring import add_text_sums, metric_versions, signatures
from seqcore.metrics.translation import EvaluateConfig, Scorer
from seqcore.text.directions import Direction
from seqmill.base.json_values import JsonDict
from seqmill.config.job import Job
from seqmill.engine.runner import Arguments, Runner, Setup, Step
from seqmill.engine.tables import read_table, side_columns
from seqmill.engine.user_code import UserCode
from seqmill.sources.packs import Places
from seqmill.stages.clean.results import EvalPart
from seqmill.stages.evaluate import set_scores
from seqmill.stages.evaluate.stored_model import StoredModel
from seqmill.stages.job_code import load_metric, metric_signature
from seqmill.stages.scored_sets import DirectedSet
from seqmill.store import StoredFolder, StoredPath, Unkeyed

ROWS_TO_MEASURE, _ROWS_TO_TRANSLATE = 20_000, 500  # In one batch.
# A map of attention can be read only if its sentence is short.
_CHARACTERS_IN_A_MAP, _MAX_TOKENS_IN_A_MAP = 45, 60


@dataclass(frozen=True)
class ScoringSettings:
    """How a job scores a model. The gate scores the champion by the same settings."""

    scorers: Mapping[Direction, Scorer]  # For a translator's outputs.
    config: EvaluateConfig
    use_gpu: bool

    @classmethod
    def of(cls, job: Job) -> "ScoringSettings":
        config, scorers = job.resolved_evaluate, {}
        for direction in job.resolved_directions.all if job.task_spec.translates else ():
            scorer = Scorer.for_model(direction[1], job.clean, config.tokenizer)
            scorers[direction] = replace(scorer, metric_versions=metric_versions(config))
        return cls(scorers, config, job.may_use_gpu)


@dataclass(frozen=True)
class RowBatch:
    """Part number `index` of a file that is cut into `of` equal parts."""

    rows: StoredPath
    index: int
    of: int
    is_reversed: bool = False

    def _table(self) -> pa.Table:
        table = read_table(self.rows.path)
        start, end = (len(table) * edge // self.of for edge in (self.index, self.index + 1))
        return table[start:end]

    def raw_sides(self) -> list[list[str]]:
        sides = [side.to_pylist() for side in side_columns(self._table(), "raw")]
        return sides[::-1] if self.is_reversed else sides

    def locate(self, chunks: Sequence[Places], row: int) -> str:
        chunk, line = (self._table()[name][row].as_py() for name in ("chunk", "line"))
        return chunks[chunk].name(line)


def _batches(eval_set: DirectedSet, batch_rows: int) -> Iterator[tuple[EvalPart, RowBatch]]:
    for part in eval_set.parts:
        count = math.ceil(part.about_rows / batch_rows)
        yield from (
            (part, RowBatch(part.rows, x, count, eval_set.is_reversed)) for x in range(count)
        )


def map_batches(
    runner: Runner,
    step: Step,
    sets: Sequence[DirectedSet],
    batch_rows: int,
    arguments_for: Callable[[DirectedSet], Arguments],
    use_gpu: bool = False,
) -> list[list[StoredFolder]]:
    """Call the step with each batch as its argument `rows`, and return the units of each set."""
    by_set = [
        [{**arguments_for(each), "rows": batch} for _, batch in _batches(each, batch_rows)]
        for each in sets
    ]
    rows = [sum(part.counted_rows or part.about_rows for part in each.parts) for each in sets]
    return runner.map_groups(step, by_set, use_gpu=use_gpu, rows=rows)


def measure(folder: Path, loaded: LoadedModel, rows: RowBatch) -> None:
    sides = rows.raw_sides()
    total = None if loaded.is_measured_by_row else loaded.measure(sides)
    set_scores.write_batch(folder, sides, loaded.measure_rows(sides), total)


def _attention_map(translator: Translator, sources: Sequence[str]) -> JsonDict | None:
    if not sources or not translator.has_attention:
        return None
    line = min(sources, key=lambda source: abs(len(source) - _CHARACTERS_IN_A_MAP))
    alignment = translator.n_best([line], 1, attention=True)[0][0].alignment
    if not alignment or max(alignment.weights.shape) > _MAX_TOKENS_IN_A_MAP:
        return None
    return alignment.to_json()


def translate(
    folder: Path,
    translator: Translator,
    rows: RowBatch,
    scorer: Scorer,
    config: EvaluateConfig,
    direction: Direction = (),  # Only for a model that has several.
) -> None:
    translator, sides = translator.in_direction(*direction), rows.raw_sides()
    scored = add_text_sums(translator.measure_rows(sides), sides[1], scorer, config)
    set_scores.write_batch(folder, sides, scored, attention=_attention_map(translator, sides[0]))


def apply_metric(
    folder: Path, metric: OwnMetric, batch: StoredFolder, locate: Callable[[int], str]
) -> None:
    set_scores.write_sums(folder, metric.row_sums(set_scores.read_texts(batch), locate))


def _open(model: StoredModel, use_gpu: bool) -> LoadedModel:
    return model.open(use_gpu)


_OPEN = Setup(_open, ("model", "use_gpu"))
MEASURE = Step("evaluate.measure", 2, measure, _OPEN)
TRANSLATE = Step("evaluate.translate", 3, translate, _OPEN)
APPLY_METRIC = Step("evaluate.metric", 1, apply_metric, Setup(load_metric, ("name", "code")))


def _own_sums(
    runner: Runner,
    sets: Sequence[DirectedSet],
    translated: Sequence[Sequence[StoredFolder]],
    metric: Arguments,
    use_gpu: bool,
) -> list[list[StoredFolder]]:
    """Apply a user's metric to the stored outputs, so that a new metric translates nothing."""

    def call(part: EvalPart, rows: RowBatch, unit: StoredFolder) -> Arguments:
        locate = partial(rows.locate, [chunk.places for chunk in part.chunks])
        return {**metric, "batch": unit, "locate": Unkeyed(locate)}

    by_set = [
        [call(*x, unit) for x, unit in zip(_batches(each, _ROWS_TO_TRANSLATE), units, strict=True)]
        for each, units in zip(sets, translated, strict=True)
    ]
    return runner.map_groups(APPLY_METRIC, by_set, use_gpu=use_gpu)


def score_sets(
    runner: Runner,
    settings: ScoringSettings,
    sets: Sequence[DirectedSet],
    model: StoredModel,
    own_metrics: Mapping[str, UserCode],
) -> list[StoredFolder]:
    """Return a unit with the scores of each set."""
    scorers, config, use_gpu = settings.scorers, settings.config, settings.use_gpu

    def arguments_for(each: DirectedSet) -> Arguments:
        arguments = {"model": model, "use_gpu": Unkeyed(use_gpu)}
        if scorers:
            arguments |= {"scorer": scorers[each.direction], "config": config}
        return arguments | {"direction": each.direction} if model.settings.directions else arguments

    step, rows = (TRANSLATE, _ROWS_TO_TRANSLATE) if scorers else (MEASURE, ROWS_TO_MEASURE)
    by_set = map_batches(runner, step, sets, rows, arguments_for, use_gpu)
    signed = [signatures(scorers[each.direction], config) if scorers else {} for each in sets]
    calls: list[JsonDict] = [
        {"slices": x, "signatures": own} for x, own in zip(by_set, signed, strict=True)
    ]
    for name, code in own_metrics.items():
        sums = _own_sums(runner, sets, by_set, {"name": name, "code": code}, use_gpu)
        for call, units in zip(calls, sums, strict=True):
            call["signatures"][name] = metric_signature(code)
            call.setdefault("own_sums", []).append(units)
    return runner.map(set_scores.SCORE, calls)
