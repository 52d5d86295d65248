"""Logs a run to MLflow: its job, scores, samples and page, and the model's new version."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from seqmill.base.json_values import JsonDict, finite_or_none
from seqmill.config.job import Job
from seqmill.config.job_file import job_text
from seqmill.engine.stage import Results
from seqmill.reports.lineage import make_lineage, pinned_job
from seqmill.reports.model_card import model_card
from seqmill.reports.record import make_record
from seqmill.reports.result import Result
from seqmill.stages.evaluate import corpus_statistics
from seqmill.stages.evaluate.set_scores import OUTPUT, SAMPLES
from seqmill.stages.evaluate.stage import Evaluated
from seqmill.stages.input_models import InputModels
from seqmill.stages.scan import Corpus
from seqmill.stages.train.result import Trained
from seqmill.store import StoredFolder

if TYPE_CHECKING:
    from seqmill.tracking.run import TrackedRun


@dataclass
class RunReporter:
    run: "TrackedRun"
    job: Job
    results: Results
    result: Result

    @cached_property
    def _record(self) -> JsonDict:
        return make_record(self.job, self.results, self.result)

    @property
    def _best_step(self) -> int:
        return int(self.results[Trained].unit.metadata.get("best_step", 0))

    def log_data(self) -> None:
        self.run.log_job(self.job, self.results[Corpus].sources, self.results[InputModels].tags)
        self.run.log_metrics(0, self.result.rows.as_metrics() if self.result.rows else {})
        if growth := self.result.vocabulary:
            self.run.log_metrics(0, {f"vocabulary.{name}": x for name, x in vars(growth).items()})

    def log_training(self) -> None:
        metadata = self.results[Trained].unit.metadata
        self.run.log_tags({f"training.{name}": value for name, value in metadata.items()})

    def log_scores(self, score_beside_parent: Callable[[JsonDict], list[JsonDict]]) -> JsonDict:
        """Log the page, and any scores and samples. Return the record that the page shows."""
        from seqmill.reports.artifacts import log_report

        run, evaluated = self.run, self.results.get(Evaluated)
        scores = evaluated.scores if evaluated else None
        run.log_metrics(self._best_step, self.result.metrics)
        sets = dict(zip(scores.sets, scores.model_scores, strict=True)) if scores else {}
        for name, scored in sets.items():
            if OUTPUT in scored.files:
                files = scored.path / OUTPUT, scored.path / SAMPLES
                run.log_translations(name, *files, scored.metadata["signatures"])
        if scores and scores.statistics:
            folder = scores.statistics.path
            run.log_corpus(
                folder / corpus_statistics.TOP_NGRAMS, folder / corpus_statistics.ZIPF_PLOT
            )
        stage, tokenizers = "evaluate" if scores else "train", self.results[Trained].vocabularies

        def whole_record() -> JsonDict:
            parent_scores = finite_or_none(score_beside_parent(self._record)) if scores else []
            return self._record | {"parent_scores": parent_scores}

        return log_report(run, stage, whole_record, tokenizers.learnt, sets)

    def register(self, folder: StoredFolder) -> int:
        """Register the folder with its card, lineage and job file, and return the version."""
        from seqmill.tracking import registry

        pinned = pinned_job(self.job, self.results)
        lineage = make_lineage(pinned, self.results, folder.path)
        documents = {
            registry.CARD: model_card(self.job, self._record, lineage),
            registry.LINEAGE: json.dumps(lineage, indent=2),
            registry.JOB: job_text(pinned),
        }
        tags = {name: f"{value:.4f}" for name, value in self.result.metrics.items()}
        tags |= lineage["parents"]
        return registry.register(self.run, self.job, folder.path, self._best_step, documents, tags)
