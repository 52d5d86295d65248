"""evaluate: which measures each task gets on its valid and test sets."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from seqcore.counted.ngram.config import NgramModelConfig
from seqcore.inference.model_folder import WEIGHTS_FILE, ModelSettings
from seqmill.config.job import Job
from seqmill.engine.runner import Runner
from seqmill.stages.clean import Cleaned, EvalSet
from seqmill.stages.evaluate import (
    corpus_profile,
    corpus_statistics,
    measuring,
    translations,
    unknown_words,
)
from seqmill.stages.evaluate.slices import Model
from seqmill.stages.filter.stage import Filtered
from seqmill.stages.ngram import estimate
from seqmill.store import Output


@dataclass(frozen=True)
class Evaluation:
    sets: list[str]
    measures: list[list[Output]]  # Each has an output for each set. The model's own comes first.
    profile: Output
    statistics: Output | None = None

    def _by_name(self, fact: str) -> dict[str, Any]:
        return {
            f"{name}.{metric}": value
            for name, *outputs in zip(self.sets, *self.measures, strict=True)
            for output in outputs
            for metric, value in output.metadata.get(fact, {}).items()
        }

    @property
    def metrics(self) -> dict[str, float]:
        """Under names such as "valid.bleu"."""
        return self._by_name("metrics")

    @property
    def signatures(self) -> dict[str, str]:
        return self._by_name("signatures")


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


def sets_of(filtered: Filtered) -> list[EvalSet]:
    """The set "valid" is all the valid rows, whatever their sources are named."""
    sets = [each for each in filtered.sets if each.name != "valid"]
    return [EvalSet("valid", "valid", valid), *sets] if (valid := filtered.parts("valid")) else sets


def score(job: Job, runner: Runner, sets: Sequence[EvalSet], model: Model) -> list[Output]:
    if job.task == "translate":
        return translations.run(job, runner, sets, model)
    return measuring.run(runner, sets, model, job.may_use_gpu)


def run(
    job: Job,
    runner: Runner,
    cleaned: Cleaned,
    filtered: Filtered,
    counts: Sequence[Output],
    model: Model,
) -> Evaluation:
    sets = sets_of(filtered)
    names, measures = [each.name for each in sets], [score(job, runner, sets, model)]
    looked_at = corpus_profile.run(runner, cleaned, filtered, len(job.languages))
    if job.task != "translate":
        return Evaluation(names, measures, looked_at)
    if sets:
        measures.append(measuring.run_baseline(runner, sets, _baseline(job, runner, counts, model)))
        measures.append(unknown_words.run(runner, cleaned, filtered, sets, model.vocabularies))
    described = corpus_statistics.run(job, runner, cleaned, filtered, counts, model.vocabularies)
    return Evaluation(names, measures, looked_at, described)
