"""What MLflow is told of a finished model: scores, samples, its page, and its version."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from seqmill.base.json_values import JsonDict
from seqmill.config.job import Job
from seqmill.config.job_file import job_text
from seqmill.reports.lineage import make_lineage, pinned_job
from seqmill.reports.model_card import model_card
from seqmill.reports.record import make_record
from seqmill.reports.result import Result
from seqmill.stages.evaluate import corpus_statistics
from seqmill.stages.evaluate.set_scores import OUTPUT, SAMPLES
from seqmill.stages.evaluate.stage import Evaluation
from seqmill.stages.flow import Data
from seqmill.store import Output

if TYPE_CHECKING:
    from seqmill.tracking.run import TrackedRun


@dataclass
class RunReporter:
    run: "TrackedRun"
    job: Job
    data: Data
    result: Result
    trained: Output
    scores: Evaluation | None

    @cached_property
    def _record(self) -> JsonDict:
        return make_record(self.job, self.data, self.result, self.trained, self.scores)

    @property
    def _step(self) -> int:
        return int(self.trained.metadata.get("best_step", 0))

    def log(self) -> None:
        from seqmill.reports.artifacts import log_report

        assert self.data.vocabularies is not None
        run, scores = self.run, self.scores
        run.log_metrics(self._step, self.result.metrics)
        sets = dict(zip(scores.sets, scores.measures[0], strict=True)) if scores else {}
        for name, scored in sets.items():
            if OUTPUT in scored.files:
                files = scored.path / OUTPUT, scored.path / SAMPLES
                run.log_translations(name, *files, scored.metadata["signatures"])
        if found := scores and scores.statistics:
            run.log_corpus(
                found.path / corpus_statistics.TOP_NGRAMS, found.path / corpus_statistics.ZIPF_PLOT
            )
        stage = "evaluate" if scores else "train"
        log_report(run, stage, lambda: self._record, self.data.vocabularies.learnt, sets)

    def register(self, folder: Output) -> int:
        from seqmill.tracking import registry

        lineage = make_lineage(pinned := pinned_job(self.job, self.data), self.data, folder.path)
        documents = {
            registry.CARD: model_card(self.job, self._record, lineage),
            registry.LINEAGE: json.dumps(lineage, indent=2),
            registry.JOB: job_text(pinned),
        }
        tags = {name: f"{value:.4f}" for name, value in self.result.metrics.items()}
        tags |= lineage["parents"]
        return registry.register(self.run, self.job, folder.path, self._step, documents, tags)
