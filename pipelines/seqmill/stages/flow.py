"""Picks the stages that a run needs from the table in config/stages.py, and runs them in order."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pkgutil import resolve_name

from seqcore.base.errors import ConfigError
from seqmill.config.job import Job
from seqmill.config.stages import STAGES, TARGETS
from seqmill.engine.runner import Runner
from seqmill.engine.stage import AnyStage, Results, Stage
from seqmill.stages.filter.earlier_models import EarlierModel, EarlierModels
from seqmill.stages.input_models import InputModels
from seqmill.stages.job_code import JobCode
from seqmill.stages.recipe import make_recipe
from seqmill.stages.scan import scan_corpus
from seqmill.stages.translate import Translators


def _load_stage(name: str, job: Job) -> AnyStage | None:
    definition = resolve_name(f"{__package__}.{STAGES[name].definition}")
    stage: AnyStage | None = definition if isinstance(definition, Stage) else definition(job)
    above = list(STAGES)[: list(STAGES).index(name)]
    if stage and (others := [each for each in stage.follows if each not in above]):
        raise ValueError(f"The stage {name} follows {others}, which STAGES does not list above it.")
    return stage


def stages_for(job: Job, until: str | None = None) -> dict[str, AnyStage]:
    """Return the stages that `until` needs, or those of a whole run, in running order."""
    if until is not None and until not in TARGETS:
        raise ConfigError("until", f"is {until!r}; use one of {', '.join(TARGETS)}")
    stages = {name: stage for name in STAGES if (stage := _load_stage(name, job))}
    needs: dict[str, set[str]] = {}  # For each stage, itself and all the stages that it builds on.
    for name, stage in stages.items():
        needs[name] = {name}.union(*(needs[each] for each in stage.follows if each in stages))
    if job.model.is_none:
        if until and "train" in needs.get(until, ()):
            raise ConfigError("until", f'is "{until}", but model.kind is "none"')
        stages = {name: stage for name, stage in stages.items() if "train" not in needs[name]}
    if until and until not in stages:
        raise ConfigError("until", f'is "{until}", but this job has no such stage')
    targets = [until] if until else [name for name in stages if not stages[name].on_demand]
    needed = {name for target in targets for name in needs[target]}
    return {name: stage for name, stage in stages.items() if name in needed}


@dataclass
class Flow:
    """One run's stages. The caller advances it, and can act between any two of them."""

    job: Job
    stages: dict[str, AnyStage]
    runner: Runner
    models: InputModels
    results: Results = field(default_factory=Results)
    _finished: set[str] = field(default_factory=set)

    def read_inputs(self, find_others: Callable[[], list[EarlierModel]]) -> None:
        """Gather what no stage makes: the user's code, other models and the scanned sources."""
        job, runner, models = self.job, self.runner, self.models
        code = JobCode.find(job)
        if runner.journal and models.folders:
            runner.journal.claim_inputs(models.folders)
        with runner.stage(next(iter(self.stages))):  # Scanning counts as the first stage's time.
            corpus = scan_corpus(job, runner)
        earlier = EarlierModels(models.parent, find_others)
        self.results.add(code, corpus, models, Translators(models.translators), earlier)
        if "train" in self.stages:
            self.results.add(make_recipe(job, corpus, models, code))

    def run_before(self, name: str) -> None:
        """Run the remaining stages that the table lists above `name`."""
        self._run_first(list(STAGES).index(name))

    def run_through(self, name: str) -> None:
        self._run_first(list(STAGES).index(name) + 1)

    def finish(self) -> None:
        self._run_first(len(STAGES))

    def _run_first(self, count: int) -> None:
        for name in list(STAGES)[:count]:
            if name in self.stages and name not in self._finished:
                stage = self.stages[name]
                with self.runner.stage(name):
                    settings, inputs = stage.settings(self.job), stage.inputs(self.results)
                    result = stage.run(self.runner, settings, *inputs)
                self.results.add(*(result if isinstance(result, tuple) else [result]))
                self._finished.add(name)
