"""The evaluate stage's flow. A one-way translator also gets a baseline and corpus statistics."""

from dataclasses import dataclass, field
from typing import Any

from seqcore.counted.ngram.config import NgramConfig
from seqcore.inference.model_folder import WEIGHTS_FILE, ModelSettings
from seqcore.metrics.sums import mean_of_each
from seqcore.tasks import TASKS
from seqmill.config.job import Job
from seqmill.engine.runner import Runner
from seqmill.engine.stage import Stage
from seqmill.stages.clean.results import Cleaned
from seqmill.stages.encode.stage import Encoded
from seqmill.stages.evaluate import (
    baseline,
    corpus_profile,
    corpus_sample,
    corpus_statistics,
    frequent_ngrams,
    unknown_words,
    zipf,
)
from seqmill.stages.evaluate.corpus_sample import CorpusSample
from seqmill.stages.evaluate.scoring import ScoringSettings, score_sets
from seqmill.stages.evaluate.stored_model import StoredModel
from seqmill.stages.evaluate.word_counts import count_words
from seqmill.stages.filter.results import Filtered
from seqmill.stages.filter.row_counts import RowCounts
from seqmill.stages.filter.seen_rows import TrainingHistory, record_rows
from seqmill.stages.job_code import JobCode
from seqmill.stages.scored_sets import means_of, sets_of
from seqmill.stages.train import paragraphs
from seqmill.stages.train.result import Trained
from seqmill.stages.vocab.counts import TokenCounts
from seqmill.store import StoredFolder


@dataclass(frozen=True)
class EvaluateSettings:
    scoring: ScoringSettings
    ngram: NgramConfig
    partitions: int | None

    @classmethod
    def of(cls, job: Job) -> "EvaluateSettings":
        return cls(ScoringSettings.of(job), job.ngram, job.data.partitions)


@dataclass(frozen=True)
class EvaluationUnits:
    """The units that describe a model and its corpus. The field names are in register's key."""

    sets: list[str]
    measures: list[list[StoredFolder]]  # By measure, then by set. The model's scores come first.
    profile: StoredFolder
    statistics: StoredFolder | None = None
    # For each set that has directions, their names in `sets`.
    means: dict[str, list[str]] = field(default_factory=dict)

    def _by_set_and_metric(self, key: str) -> dict[str, Any]:
        return {
            f"{name}.{metric}": value
            for name, *units in zip(self.sets, *self.measures, strict=True)
            for unit in units
            for metric, value in unit.metadata.get(key, {}).items()
        }

    @property
    def model_scores(self) -> list[StoredFolder]:
        return self.measures[0]

    @property
    def metrics(self) -> dict[str, float]:
        """All scores, under names such as "valid.bleu" and "valid.en_de.bleu"."""
        units = dict(zip(self.sets, self.model_scores, strict=True))
        metrics: dict[str, float] = {}
        for whole, names in self.means.items():  # Each mean stands before its directions.
            scores = {name: units[name].metadata.get("metrics", {}) for name in names}
            for name, own in ({whole: mean_of_each(list(scores.values()))} | scores).items():
                metrics |= {f"{name}.{metric}": value for metric, value in own.items()}
        return metrics | self._by_set_and_metric("metrics")

    @property
    def signatures(self) -> dict[str, str]:
        return self._by_set_and_metric("signatures")


@dataclass(frozen=True)
class Evaluated:
    model: StoredModel
    scores: EvaluationUnits
    seen: TrainingHistory  # The rows that this model and its ancestors were trained on.
    baseline_sample: CorpusSample | None  # Only a translator with a set to score has a baseline.


def _seen_rows(
    runner: Runner, model: ModelSettings, cleaned: Cleaned, filtered: Filtered
) -> TrainingHistory:
    counts, texts = RowCounts.of(cleaned, filtered), len(model.row_languages)
    kept = counts.kept if counts else 0  # A plan may not know the counts yet.
    rows = record_rows(runner, "evaluate", model.task, filtered.kept, kept, texts)
    ancestors = filtered.ancestors
    return TrainingHistory([*ancestors.runs, rows], ancestors.files, filtered.held_out)


def run(
    runner: Runner,
    settings: EvaluateSettings,
    cleaned: Cleaned,
    trained: Trained,
    encoded: Encoded | None,
    tokens: TokenCounts | None,
    code: JobCode,
) -> Evaluated:
    filtered, vocabularies, sets = trained.filtered, trained.vocabularies, sets_of(trained.filtered)
    model_settings = paragraphs.decide(runner, trained.settings, trained.sample)
    model = StoredModel(model_settings, vocabularies, trained.unit.file(WEIGHTS_FILE))
    languages, statistics, sample = model_settings.languages, None, None
    measures = [score_sets(runner, settings.scoring, sets, model, code.metrics)]
    profile = corpus_profile.run(runner, cleaned, filtered, len(model_settings.row_languages))
    if encoded and TASKS[model_settings.task].translates and not model_settings.directions:
        sample = corpus_sample.run(runner, cleaned, encoded)
        words = count_words(runner, cleaned, trained, tokens, settings.partitions)
        if sets:
            measures.append(baseline.run(runner, sets, model, sample, settings.ngram))
            measures.append(unknown_words.measure(runner, sets, words, vocabularies))
        statistics = runner.one(
            corpus_statistics.DESCRIBE,
            ngrams=frequent_ngrams.run(runner, encoded, sample, settings.ngram.order),
            words=zipf.run(runner, words),
            vocabularies=vocabularies,
            languages=languages,
        )
    scores = EvaluationUnits(
        [each.name for each in sets], measures, profile, statistics, means_of(sets)
    )
    seen = _seen_rows(runner, model_settings, cleaned, filtered)
    return Evaluated(model, scores, seen, sample if sets else None)


STAGE = Stage(
    follows=("train",),
    settings=EvaluateSettings.of,
    inputs=lambda got: (
        got[Cleaned],
        got[Trained],
        got.get(Encoded),
        got.get(TokenCounts),
        got[JobCode],
    ),
    run=run,
    keys=("decode.", "evaluate.", "ngram."),
)
