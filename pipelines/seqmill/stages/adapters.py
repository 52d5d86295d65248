"""The declaration of evaluate, until it moves beside that stage."""

from dataclasses import dataclass, replace

from seqcore.inference.model_folder import WEIGHTS_FILE
from seqmill.config.job import Job
from seqmill.engine.runner import Runner
from seqmill.engine.stage import AnyStage, Stage
from seqmill.stages.clean import Cleaned
from seqmill.stages.evaluate import stage as evaluate
from seqmill.stages.evaluate.slices import Model
from seqmill.stages.filter.row_counts import RowCounts
from seqmill.stages.filter.seen_rows import Seen, record_rows
from seqmill.stages.ngram.stage import NgramCounts
from seqmill.stages.train import paragraphs
from seqmill.stages.train.result import Trained


@dataclass(frozen=True)
class Evaluated:
    model: Model
    scores: evaluate.Evaluation
    seen: Seen  # The rows that this model and its ancestors were trained on.


def _evaluate(
    runner: Runner, job: Job, cleaned: Cleaned, trained: Trained, counts: NgramCounts | None
) -> Evaluated:
    settings = paragraphs.decide(runner, trained.settings, trained.sample)
    model = Model(settings, trained.vocabularies, trained.unit.file(WEIGHTS_FILE))
    filtered, partitions = trained.filtered, counts.partitions if counts else []
    scores = evaluate.run(job, runner, cleaned, filtered, partitions, model)
    rows = RowCounts.of(cleaned, filtered)
    own = record_rows(
        runner, "evaluate", job.task, filtered.kept, rows.kept if rows else 0, len(job.languages)
    )
    seen = Seen([*filtered.ancestors.runs, own], filtered.ancestors.files, filtered.held_out)
    return Evaluated(model, scores, seen)


EVALUATE = Stage(
    name="evaluate",
    follows=("train",),
    keys=("decode.", "evaluate.", "ngram."),
    settings=lambda job: job,
    inputs=lambda results: (results[Cleaned], results[Trained], results.get(NgramCounts)),
    run=_evaluate,
)


def evaluate_for(job: Job) -> AnyStage:
    return replace(EVALUATE, follows=("train", "ngram")) if job.task_spec.translates else EVALUATE
