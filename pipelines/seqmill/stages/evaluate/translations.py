"""Evaluating a translator: translate and count a slice at a time (map)."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from seqcore.metrics.sums import ScoredRow, add_up
from seqcore.metrics.table import signatures, text_sums
from seqcore.metrics.translation import EvaluateConfig, Scorer, Translations
from seqmill.config.job import Job
from seqmill.engine.runner import Runner, Step
from seqmill.stages.clean import EvalSet
from seqmill.stages.evaluate import set_scores
from seqmill.stages.evaluate.slices import Model, Slice, map_slices
from seqmill.store import Output, UnitMetadata, Unkeyed

_ROWS_PER_SLICE = 500
# For a map of attention that can be read.
_CHARACTERS_IN_A_MAP, _MOST_TOKENS_IN_A_MAP = 45, 60


def _attention(translator: Any, sources: Sequence[str]) -> UnitMetadata | None:
    if not sources or not translator.has_attention:
        return None
    line = min(sources, key=lambda each: abs(len(each) - _CHARACTERS_IN_A_MAP))
    found = translator.n_best([line], 1, attention=True)[0][0].alignment
    return found.to_json() if found and max(found.weights.shape) <= _MOST_TOKENS_IN_A_MAP else None


def translate(
    folder: Path, model: Model, rows: Slice, scorer: Scorer, config: EvaluateConfig, use_gpu: bool
) -> None:
    translator, (sources, references) = model.open(use_gpu), rows.raw_sides()
    outputs = translator.translate(sources)
    sums = (
        translator.likelihoods(sources, references),
        text_sums(Translations(outputs, [references], scorer, config)),
    )
    measured = [ScoredRow(add_up(own), text) for text, *own in zip(outputs, *sums, strict=True)]
    attention = _attention(translator, sources)
    set_scores.write_slice(folder, [sources, references], measured, attention=attention)


TRANSLATE = Step("evaluate.translate", 2, translate)


def scorer_of(job: Job) -> Scorer:
    return Scorer.for_model(job.languages[1], job.clean, job.evaluate.tokenizer)


def run(job: Job, runner: Runner, sets: Sequence[EvalSet], model: Model) -> list[Output]:
    """The job says how to score, so that another job's model can be held to its rules."""
    use_gpu, scorer = job.may_use_gpu, scorer_of(job)
    shared = {"model": model, "scorer": scorer, "config": job.evaluate, "use_gpu": Unkeyed(use_gpu)}
    by_set = map_slices(runner, TRANSLATE, sets, _ROWS_PER_SLICE, shared, use_gpu)
    return set_scores.run(runner, by_set, signatures(scorer, job.evaluate))
