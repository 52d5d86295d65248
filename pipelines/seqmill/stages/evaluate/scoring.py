"""Scoring a model on valid and test sets, one batch of rows to a task (map)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from seqcore.inference.translator import Translator
from seqcore.metrics.scoring import add_text_sums, metric_versions, signatures
from seqcore.metrics.translation import EvaluateConfig, Scorer
from seqmill.base.json_values import JsonDict
from seqmill.config.job import Job
from seqmill.engine.runner import Arguments, Runner, Step
from seqmill.engine.tables import read_table, side_columns
from seqmill.stages.clean import EvalSet
from seqmill.stages.evaluate import set_scores
from seqmill.stages.evaluate.stored_model import StoredModel
from seqmill.store import StoredFolder, StoredPath, Unkeyed

ROWS_TO_MEASURE, _ROWS_TO_TRANSLATE = 20_000, 500  # In one batch.
# A map of attention can be read only if its sentence is short.
_CHARACTERS_IN_A_MAP, _MAX_TOKENS_IN_A_MAP = 45, 60


@dataclass(frozen=True)
class ScoringSettings:
    """How a job scores a model. The gate scores the champion by the same settings."""

    scorer: Scorer | None  # For a translator's outputs.
    config: EvaluateConfig
    use_gpu: bool

    @classmethod
    def of(cls, job: Job) -> "ScoringSettings":
        scorer = None
        if job.task_spec.translates:
            scorer = Scorer.for_model(job.languages[1], job.clean, job.evaluate.tokenizer)
            scorer = replace(scorer, metric_versions=metric_versions(job.evaluate))
        return cls(scorer, job.evaluate, job.may_use_gpu)


@dataclass(frozen=True)
class RowBatch:
    """Part number `index` of a file that is cut into `of` equal parts."""

    rows: StoredPath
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
) -> list[list[StoredFolder]]:
    """Call the step with each batch as its argument `rows`, and return the units of each set."""
    by_set: list[list[RowBatch]] = [[] for _ in sets]
    for batches, eval_set in zip(by_set, sets, strict=True):
        for part in eval_set.parts:
            count = math.ceil(part.about_rows / batch_rows)
            batches += [RowBatch(part.rows, index, count) for index in range(count)]
    calls = [{**arguments, "rows": batch} for batches in by_set for batch in batches]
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
) -> None:
    translator, sides = model.open(use_gpu), rows.raw_sides()
    assert isinstance(translator, Translator)
    scored = add_text_sums(translator.measure_rows(sides), sides[1], scorer, config)
    set_scores.write_batch(folder, sides, scored, attention=_attention_map(translator, sides[0]))


MEASURE = Step("evaluate.measure", 2, measure)
TRANSLATE = Step("evaluate.translate", 2, translate)


def score_sets(
    runner: Runner, settings: ScoringSettings, sets: Sequence[EvalSet], model: StoredModel
) -> list[StoredFolder]:
    """Return a unit with the scores of each set."""
    scorer, config, use_gpu = settings.scorer, settings.config, settings.use_gpu
    arguments = {"model": model, "use_gpu": Unkeyed(use_gpu)}
    if scorer is None:
        by_set = map_batches(runner, MEASURE, sets, ROWS_TO_MEASURE, arguments, use_gpu)
    else:
        arguments |= {"scorer": scorer, "config": config}
        by_set = map_batches(runner, TRANSLATE, sets, _ROWS_TO_TRANSLATE, arguments, use_gpu)
    signed = signatures(scorer, config) if scorer else {}
    return runner.map(set_scores.SCORE, [{"slices": each, "signatures": signed} for each in by_set])
