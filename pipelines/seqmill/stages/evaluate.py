"""evaluate: which measures each task gets on its valid and test sets."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from seqcore.folder import WEIGHTS_FILE, ModelSettings
from seqcore.ngram.config import NgramModelConfig
from seqmill.job import Job
from seqmill.runner import Runner
from seqmill.stages import estimate, measuring, statistics, translations, unknown_words
from seqmill.stages.clean import Cleaned, EvalSet
from seqmill.stages.filter import Filtered
from seqmill.stages.slices import Model
from seqmill.store import Output


@dataclass(frozen=True)
class Evaluation:
    sets: list[str]
    measures: list[list[Output]]  # Each has an output for each set. The model's own comes first.
    statistics: Output | None = None

    def _by_name(self, fact: str) -> dict[str, Any]:
        return {
            f"{name}.{metric}": value
            for name, *outputs in zip(self.sets, *self.measures, strict=True)
            for output in outputs
            for metric, value in output.facts.get(fact, {}).items()
        }

    @property
    def metrics(self) -> dict[str, float]:
        """Under names such as "valid.bleu"."""
        return self._by_name("metrics")

    @property
    def signatures(self) -> dict[str, str]:
        return self._by_name("signatures")


def finite_or_none(metrics: dict[str, float]) -> dict[str, float | None]:
    """JSON has no infinity, which is the perplexity of a model that rules a token out."""
    return {name: value if math.isfinite(value) else None for name, value in metrics.items()}


def _baseline(job: Job, runner: Runner, counts: Sequence[Output], model: Model) -> Model:
    weights = estimate.run(runner, "evaluate", counts, model.vocabularies, job.ngram)
    settings = ModelSettings(
        task="lm",
        languages=job.languages[-1:],
        clean=job.clean,
        tokenizer=model.settings.tokenizer,
        model=NgramModelConfig(**asdict(job.ngram)),
    )
    return replace(model, settings=settings, weights=weights.file(WEIGHTS_FILE))


def run(
    job: Job,
    runner: Runner,
    cleaned: Cleaned,
    filtered: Filtered,
    counts: Sequence[Output],
    model: Model,
) -> Evaluation:
    """The set "valid" is all the valid rows, whatever their sources are named."""
    sets = [each for each in filtered.sets if each.name != "valid"]
    if valid := filtered.parts("valid"):
        sets.insert(0, EvalSet("valid", "valid", valid))
    names = [each.name for each in sets]
    if job.task != "translate":
        return Evaluation(names, [measuring.run(runner, sets, model, job.may_use_gpu)])
    measures = [translations.run(job, runner, sets, model)]
    if sets:
        baseline = _baseline(job, runner, counts, model)
        measures.append(measuring.run(runner, sets, baseline, use_gpu=False, is_baseline=True))
        measures.append(unknown_words.run(runner, cleaned, filtered, sets, model.vocabularies))
    return Evaluation(
        names, measures, statistics.run(job, runner, cleaned, filtered, counts, model.vocabularies)
    )
