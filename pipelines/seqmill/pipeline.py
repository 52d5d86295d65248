"""The flow: which stage follows which, and what MLflow is told along the way."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from seqcore.errors import ConfigError
from seqmill import changes
from seqmill.cluster import Cluster
from seqmill.job import Job
from seqmill.parent import Parent, adopt
from seqmill.result import RegisteredModel, Result, RowCounts
from seqmill.runner import Runner
from seqmill.stages import (
    STAGES,
    clean,
    encode,
    evaluate,
    needed_for,
    ngram,
    register,
    train,
    vocab,
)
from seqmill.stages import filter as filtering
from seqmill.store import Facts, Output, Store, digest_of
from seqmill.usage import recorded
from seqmill.user_code import UserCode, find_code

if TYPE_CHECKING:
    from seqmill.tracking.run import TrackedRun

StorePath = str | os.PathLike[str] | None


@dataclass
class Data:
    """What the data stages made. Those that did not run leave their field empty."""

    cleaned: clean.Cleaned
    parent: Parent | None
    code: list[UserCode]
    filtered: filtering.Filtered | None = None
    vocabularies: vocab.Vocabularies | None = None
    encoded: list[Output] = field(default_factory=list)
    ngrams: list[Output] = field(default_factory=list)

    def recipe(self, job: Job) -> Facts:
        return register.recipe(job, self.cleaned, self.parent, self.code)


def prepare_data(job: Job, parent: Parent | None, runner: Runner, stages: Collection[str]) -> Data:
    functions = {each.function for each in map(job.rules_for, job.data.train) if each.enabled}
    rules = {
        path: c for path in sorted(functions - {""}) if (c := find_code([path], job.python_path))
    }
    tokenizer = find_code(job.tokenizer.import_paths, job.python_path)
    if parent and runner.usage:
        runner.usage.claim([parent.folder])
    with runner.stage("clean"):
        cleaned = clean.run(job, runner)
    data = Data(cleaned, parent, [*rules.values(), *filter(None, [tokenizer])])
    if "filter" not in stages:
        return data
    with runner.stage("filter"):
        data.filtered = filtered = filtering.run(job, runner, cleaned, rules)
    if "vocab" not in stages:
        return data
    if rows := RowCounts.of(cleaned, filtered):
        rows.require_some_kept()
    with runner.stage("vocab"):
        data.vocabularies = vocab.run(job, runner, cleaned, filtered, parent, tokenizer)
    if "encode" in stages:
        with runner.stage("encode"):
            data.encoded = encode.run(runner, cleaned, filtered, data.vocabularies)
    if "ngram" in stages:
        with runner.stage("ngram"):
            data.ngrams = ngram.run(job, runner, cleaned, data.encoded)
    return data


def _make_model(
    job: Job,
    runner: Runner,
    stages: Collection[str],
    data: Data,
    training: train.Training,
    result: Result,
    tracked: "TrackedRun | None",
) -> None:
    """Run train, evaluate and register, filling in `result`. A plan has no tracked run."""
    assert data.filtered is not None
    with runner.stage("train"):
        trained = train.run(runner, training, tracked.log_metrics if tracked else lambda *_: None)
    result.training = dict(trained.facts)
    if tracked:
        tracked.log_tags({f"train.{name}": value for name, value in trained.facts.items()})
    if "evaluate" not in stages:
        return
    model = evaluate.best_model(job, training.vocabularies, trained)
    with runner.stage("evaluate"):
        scores = evaluate.run(job, runner, data.filtered, model)
        result.add_scores(scores)
        if tracked:
            tracked.log_metrics(trained.facts["best_step"], result.metrics)
            for name, scored in scores.items():
                files = scored.path / evaluate.OUTPUT, scored.path / evaluate.SAMPLES
                tracked.log_translations(name, *files, scored.facts["signatures"])
    if "register" not in stages:
        return
    with runner.stage("register"):
        folder = register.run(runner, model, data.recipe(job), scores)
        if tracked:
            from seqmill.tracking import registry

            version = registry.register(tracked, job, folder, trained, result.metrics, data.parent)
            result.model = RegisteredModel(job.name, version, folder)
            if runner.usage:
                runner.usage.note(registered=registry.mark_of(job.name, version, runner.store))


def _flow(
    job: Job, parent: Parent | None, runner: Runner, stages: Collection[str]
) -> tuple[Data, Result]:
    data = prepare_data(job, parent, runner, stages)
    result = Result(runner.reports, RowCounts.of(data.cleaned, data.filtered))
    result.overlap = data.filtered.overlap if data.filtered else {}
    if result.rows:
        result.rows.require_some_kept()
    if "train" not in stages:
        return data, result
    assert data.filtered is not None
    assert data.vocabularies is not None
    shards = zip(data.encoded, data.cleaned.weights, strict=True)
    training = train.describe(job, data.filtered, data.vocabularies, shards, parent)
    if runner.cluster is None:
        _make_model(job, runner, stages, data, training, result, None)
        return data, result

    from seqmill.tracking.run import tracked_run

    store, key = runner.store, digest_of([training.key, data.recipe(job)])
    if runner.usage:
        runner.usage.claim([store.root / "checkpoints" / training.checkpoint_key])
    with store.exclusive(training.checkpoint_key, "another run that trains the same model"):
        if must_train := not store.find("train", str(training.key)):
            runner.cluster.connect()  # A cluster that is too small should leave no failed run.
        with tracked_run(store, job.name, key, has_work=must_train) as tracked:
            result.run_id = tracked.id
            tracked.log_job(job, data.cleaned.sources, parent.tags if parent else {})
            tracked.log_metrics(0, result.rows.as_metrics() if result.rows else {})
            _make_model(job, runner, stages, data, training, result, tracked)
    return data, result


def _stages(job: Job, until: str | None) -> list[str]:
    if until is not None and until not in STAGES:
        raise ConfigError("until", f"is {until!r}; use one of {', '.join(STAGES)}")
    has_model = job.model.kind != "none"
    stages = needed_for(until if until or has_model else "ngram")
    if "train" in stages and not has_model:
        raise ConfigError("until", f'is "{until}", but model.kind is "none"')
    if "train" in stages and job.task != "translate":
        raise ConfigError(
            "task",
            f'is "{job.task}", which has data stages but no model. Set model.kind = "none", '
            "or add --until ngram.",
        )
    return stages


def run(job: Job, *, store: StorePath = None, until: str | None = None) -> Result:
    """Run whatever the store lacks: all stages, or those that `until` needs."""
    stages, opened = _stages(job, until), Store.at(store)
    with recorded(opened, job.name) as usage:
        job, parent = adopt(job, opened, keep=True)
        with Cluster(job.train if "train" in stages else None) as cluster:
            data, result = _flow(job, parent, Runner(opened, cluster, usage), stages)
        usage.note(finished=stages)
        changes.record(job, data.cleaned, data.code, opened, stages)
    return result


@contextmanager
def stored_data(
    job: Job, store: StorePath, until: str, is_kept: bool = False
) -> Iterator[tuple[Job, Data]]:
    """Run any data stage that is missing, and keep `gc` off the data while it is read.

    With `is_kept`, this counts as a run of the job, whose data stays afterwards too.
    """
    opened = Store.at(store)
    with recorded(opened, job.name if is_kept else None) as usage:
        job, parent = adopt(job, opened, keep=True)
        with Cluster(None) as cluster:
            data = prepare_data(job, parent, Runner(opened, cluster, usage), needed_for(until))
        usage.note(finished=needed_for(until))
        if is_kept:
            changes.record(job, data.cleaned, data.code, opened, needed_for(until))
        yield job, data


def plan(job: Job, *, store: StorePath = None, until: str | None = None) -> Result:
    """Say what `run` would compute, and why. Nothing is written."""
    opened = Store.at(store)
    job, parent = adopt(job, opened, keep=False)
    data, result = _flow(job, parent, Runner(opened, None), _stages(job, until))
    result.why = changes.explain(job, data.cleaned, data.code, opened, result.stages)
    return result
