"""Scoring a model on valid and test sets, one batch of rows to a task (map)."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from seqcore.inference.translator import Translator
from seqcore.metrics.scoring import add_text_sums, metric_versions, signatures
from seqcore.metrics.translation import EvaluateConfig, Scorer
from seqcore.text.directions import Direction
from seqmill.base.json_values import JsonDict
from seqmill.config.job import Job
from seqmill.engine.runner import Arguments, Runner, Step
from seqmill.engine.tables import read_table, side_columns
from seqmill.stages.evaluate import set_scores
from seqmill.stages.evaluate.stored_model import StoredModel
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

    def raw_sides(self) -> list[list[str]]:
        table = read_table(self.rows.path)
        start, end = (len(table) * edge // self.of for edge in (self.index, self.index + 1))
        sides = [side.to_pylist() for side in side_columns(table[start:end], "raw")]
        return sides[::-1] if self.is_reversed else sides


def map_batches(
    runner: Runner,
    step: Step,
    sets: Sequence[DirectedSet],
    batch_rows: int,
    arguments_for: Callable[[DirectedSet], Arguments],
    use_gpu: bool = False,
) -> list[list[StoredFolder]]:
    """Call the step with each batch as its argument `rows`, and return the units of each set."""
    by_set: list[list[RowBatch]] = [[] for _ in sets]
    for batches, eval_set in zip(by_set, sets, strict=True):
        for part in eval_set.parts:
            count = math.ceil(part.about_rows / batch_rows)
            batches += [
                RowBatch(part.rows, index, count, eval_set.is_reversed) for index in range(count)
            ]
    pairs = zip(sets, by_set, strict=True)
    calls = [{**arguments_for(each), "rows": batch} for each, own in pairs for batch in own]
    units = iter(runner.map(step, calls, use_gpu=use_gpu))
    return [[next(units) for _ in batches] for batches in by_set]


def measure(folder: Path, model: StoredModel, rows: RowBatch, use_gpu: bool) -> None:
    loaded, sides = model.open(use_gpu), rows.raw_sides()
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
    model: StoredModel,
    rows: RowBatch,
    scorer: Scorer,
    config: EvaluateConfig,
    use_gpu: bool,
    direction: Direction = (),  # Only for a model that has several.
) -> None:
    translator, sides = model.open(use_gpu), rows.raw_sides()
    assert isinstance(translator, Translator)
    translator = translator.in_direction(*direction)
    scored = add_text_sums(translator.measure_rows(sides), sides[1], scorer, config)
    set_scores.write_batch(folder, sides, scored, attention=_attention_map(translator, sides[0]))


MEASURE = Step("evaluate.measure", 2, measure)
TRANSLATE = Step("evaluate.translate", 2, translate)


def score_sets(
    runner: Runner, settings: ScoringSettings, sets: Sequence[DirectedSet], model: StoredModel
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
    calls = [{"slices": x, "signatures": own} for x, own in zip(by_set, signed, strict=True)]
    return runner.map(set_scores.SCORE, calls)
