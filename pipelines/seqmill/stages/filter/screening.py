"""The filter's first part, which the score stage needs too: health, rules and repeated rows."""

import logging
from dataclasses import dataclass

from seqcore.tasks import TASKS
from seqmill.engine.runner import Runner
from seqmill.stages.clean.results import ROWS, Cleaned
from seqmill.stages.filter import corrections, duplicates, health, length_ratios, rules
from seqmill.stages.filter.chunks import TrainingChunk
from seqmill.stages.filter.duplicates import ChunkDuplicates
from seqmill.stages.filter.settings import FilterSettings
from seqmill.stages.job_code import JobCode
from seqmill.store import StoredFolder, StoredPath

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Screening:
    screened: dict[TrainingChunk, StoredFolder]  # One for each cleaned shard, in order.
    exact: dict[TrainingChunk, ChunkDuplicates]
    near: dict[TrainingChunk, ChunkDuplicates]
    usual_ratios: dict[TrainingChunk, StoredPath]
    warnings: list[str]  # Those of the health check.

    def unscored(self, chunk: TrainingChunk) -> ChunkDuplicates | None:
        """Return the rows that pass the rules, but get no score because they repeat another."""
        files = [x for each in (self.exact, self.near) if chunk in each for x in each[chunk].files]
        return ChunkDuplicates(files) if files else None


def _training_chunks(cleaned: Cleaned, settings: FilterSettings) -> list[TrainingChunk]:
    # The training sources come first among all sources.
    rules_of = dict(zip(map(id, cleaned.sources), settings.source_rules, strict=False))
    return [
        TrainingChunk(x.chunk, x.unit.file(ROWS), x.source, rules_of[id(x.source)], x.pair)
        for x in cleaned.training
    ]


def screen(runner: Runner, settings: FilterSettings, cleaned: Cleaned, code: JobCode) -> Screening:
    chunks = _training_chunks(cleaned, settings)
    warnings = health.check(runner, chunks, cleaned.sets, TASKS[settings.task].translates)
    for warning in warnings:  # They come now, so that a user can stop a job before it scores.
        log.warning("%s", warning)
    ratios = length_ratios.measure(runner, chunks) if settings.texts == 2 else {}
    screened = rules.screen_chunks(runner, settings, chunks, code, bool(cleaned.sets), ratios)
    screened = corrections.without_superseded(runner, screened, settings.partitions)
    exact = duplicates.find_exact(runner, screened, settings.partitions)
    near = duplicates.find_near(runner, screened, settings.partitions)
    return Screening(screened, exact, near, ratios, warnings)
