"""The flow: which stage follows which, and what MLflow is told along the way."""

import os
from collections.abc import Collection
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
from seqmill.store import Output, Store, digest_of

if TYPE_CHECKING:
    from seqmill.tracking.run import TrackedRun

StorePath = str | os.PathLike[str] | None


@dataclass
class Data:
    """What the data stages made. Those that did not run leave their field empty."""

    cleaned: clean.Cleaned
    parent: Parent | None
    filtered: filtering.Filtered | None = None
    vocabularies: vocab.Vocabularies | None = None
    encoded: list[Output] = field(default_factory=list)
    ngrams: list[Output] = field(default_factory=list)


def prepare_data(job: Job, parent: Parent | None, runner: Runner, stages: Collection[str]) -> Data:
    with runner.stage("clean"):
        data = Data(cleaned := clean.run(job, runner), parent)
    if "filter" not in stages:
        return data
    with runner.stage("filter"):
        data.filtered = filtered = filtering.run(job, runner, cleaned)
    if "vocab" not in stages:
        return data
    if rows := RowCounts.of(cleaned, filtered):
        rows.require_some_kept()
    with runner.stage("vocab"):
        data.vocabularies = vocabularies = vocab.run(job, runner, cleaned, filtered, parent)
    if "encode" in stages:
        with runner.stage("encode"):
            data.encoded = encode.run(runner, filtered, vocabularies)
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
        folder = register.run(
            runner, model, register.recipe(job, data.cleaned, data.parent), scores
        )
        if tracked:
            from seqmill.tracking import registry

            version = registry.register(tracked, job, folder, trained, result.metrics, data.parent)
            result.model = RegisteredModel(job.name, version, folder)


def _flow(
    job: Job, parent: Parent | None, runner: Runner, stages: Collection[str]
) -> tuple[Data, Result]:
    data = prepare_data(job, parent, runner, stages)
    result = Result(runner.reports, RowCounts.of(data.cleaned, data.filtered))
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

    store, key = runner.store, digest_of([training.key, register.recipe(job, data.cleaned, parent)])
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
    stages = needed_for(until)
    if "train" in stages and job.task != "translate":
        raise ConfigError(
            "task", f'is "{job.task}", which has data stages but no model. Add --until ngram.'
        )
    return stages


def run(job: Job, *, store: StorePath = None, until: str | None = None) -> Result:
    """Run whatever the store lacks: all stages, or those that `until` needs."""
    stages, opened = _stages(job, until), Store.at(store)
    job, parent = adopt(job, opened, keep=True)
    with Cluster(job.train if "train" in stages else None) as cluster:
        data, result = _flow(job, parent, Runner(opened, cluster), stages)
    changes.record(job, data.cleaned, opened, stages)
    return result


def plan(job: Job, *, store: StorePath = None, until: str | None = None) -> Result:
    """Say what `run` would compute, and why. Nothing is written."""
    opened = Store.at(store)
    job, parent = adopt(job, opened, keep=False)
    data, result = _flow(job, parent, Runner(opened, None), _stages(job, until))
    result.why = changes.explain(job, data.cleaned, opened, result.stages)
    return result
