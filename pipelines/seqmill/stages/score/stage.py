"""The score stage's flow. It only stores scores, and the filter stage decides what they drop."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

from seqmill.config.job import Job
from seqmill.engine.runner import Arguments, Runner, Step
from seqmill.engine.stage import AnyStage, Stage
from seqmill.stages.clean.results import Cleaned
from seqmill.stages.filter.chunks import TrainingChunk
from seqmill.stages.filter.scored import Scored
from seqmill.stages.filter.screening import screen
from seqmill.stages.filter.settings import FilterSettings
from seqmill.stages.input_models import InputModels
from seqmill.stages.job_code import JobCode
from seqmill.stages.score import alignment, candidates, scorers
from seqmill.stages.score.slices import Slices
from seqmill.store import StoredFolder, Unkeyed


@dataclass(frozen=True)
class RowScoreSettings:
    filter: FilterSettings
    models_use_gpu: bool
    functions_use_gpu: bool  # Most functions need none, so only [resources.score] gives them one.

    @classmethod
    def of(cls, job: Job) -> "RowScoreSettings":
        has_gpus = bool(job.resources.score.stated_gpus)
        return cls(FilterSettings.of(job), has_gpus or job.train.device != "cpu", has_gpus)


@dataclass
class _Scoring:
    runner: Runner
    settings: RowScoreSettings
    rows: Mapping[TrainingChunk, candidates.RowsToScore]
    code: JobCode
    models: InputModels

    @cached_property
    def _slices(self) -> Slices:
        return Slices.of(self.runner, self.rows)

    def _translator_arguments(self, name: str, chunk: TrainingChunk) -> Arguments:
        """Score the pair's second side given its first, or else the way that the model can."""
        model = self.models.scoring_translators[name]
        way = chunk.pair if chunk.pair in model.ways else chunk.pair[::-1]
        return {
            "model": model.folder,
            "code": model.tokenizer_code(self.code),
            "direction": model.ways[way],
            "is_reversed": way != chunk.pair,
        }

    def _on_slices(
        self, name: str, step: Step, arguments: Callable[[TrainingChunk], Arguments], use_gpu: bool
    ) -> dict[TrainingChunk, StoredFolder]:
        config = self.settings.filter.scores[name]
        title = Unkeyed(f"scores.{name} ({config.function or config.model})")
        by_chunk = {chunk: {**arguments(chunk), "title": title} for chunk in self.rows}
        return self._slices.score(step, by_chunk, use_gpu)

    def score(self, name: str, kind: str) -> dict[TrainingChunk, StoredFolder]:
        settings = self.settings
        if kind == "alignment":
            return alignment.score(self.runner, self.rows)
        if kind == "translator":
            arguments = partial(self._translator_arguments, name)
            return self._on_slices(name, scorers.TRANSLATOR, arguments, settings.models_use_gpu)
        if kind == "embedding":
            model = {"model": self.models.encoders[name]}
            return self._on_slices(
                name, scorers.EMBEDDING, lambda _: model, settings.models_use_gpu
            )
        code = {"code": self.code.scores[name]}
        return self._on_slices(name, scorers.FUNCTION, lambda _: code, settings.functions_use_gpu)


def run(
    runner: Runner, settings: RowScoreSettings, cleaned: Cleaned, code: JobCode, models: InputModels
) -> Scored:
    with runner.stage("filter"):  # Its rules go first, so that no model sees a row that they drop.
        screening = screen(runner, settings.filter, cleaned, code)
    scoring = _Scoring(runner, settings, candidates.find(runner, screening), code, models)
    configs = settings.filter.scores.items()
    return Scored(screening, {name: scoring.score(name, each.kind) for name, each in configs})


STAGE = Stage(
    follows=("clean",),
    settings=RowScoreSettings.of,
    inputs=lambda results: (results[Cleaned], results[JobCode], results[InputModels]),
    run=run,
    keys=("scores.", "filter.", "languages", "directions"),
    source_keys=("filter",),
)


def stage_for(job: Job) -> AnyStage | None:
    return STAGE if job.scores else None
