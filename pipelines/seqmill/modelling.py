"""The second half of the flow: train, evaluate and register, and what MLflow is told of them."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from seqcore.folder import WEIGHTS_FILE
from seqmill.job import Job
from seqmill.preparation import Data
from seqmill.result import RegisteredModel, Result
from seqmill.runner import Runner
from seqmill.stages import estimate, evaluate, hmm, register, statistics, train, translations
from seqmill.stages.slices import Model
from seqmill.store import Output, digest_of

if TYPE_CHECKING:
    from seqmill.tracking.run import TrackedRun


def _log_evaluation(tracked: "TrackedRun", scores: evaluate.Evaluation) -> None:
    for name, scored in zip(scores.sets, scores.measures[0], strict=True):
        if translations.OUTPUT in scored.files:
            files = scored.path / translations.OUTPUT, scored.path / translations.SAMPLES
            tracked.log_translations(name, *files, scored.facts["signatures"])
    if found := scores.statistics:
        tracked.log_corpus(found.path / statistics.TOP_NGRAMS, found.path / statistics.ZIPF_PLOT)


class Watch:
    """For a caller that follows a run. `check` ends training by raising."""

    has_checked = False  # That the tracker and the nodes are usable.

    def opened(self, tracked: "TrackedRun") -> None:
        pass

    def log_metrics(self, step: int, metrics: train.Metrics) -> None:
        pass

    def check(self) -> None:
        pass


@dataclass
class Modelling:
    """Fills in `result` as it goes. A plan has no tracked run."""

    job: Job
    runner: Runner
    stages: Collection[str]
    data: Data
    result: Result
    watch: Watch
    _confirm_lock: train.Check = lambda: None

    def run(self) -> None:
        if self.job.model.is_network:
            self._train_network()
        else:
            self._count_model()

    def _train_network(self) -> None:
        data, runner = self.data, self.runner
        assert data.filtered is not None
        assert data.vocabularies is not None
        shards = zip(data.encoded, data.cleaned.weights, strict=True)
        training = train.describe(self.job, data.filtered, data.vocabularies, shards, data.parent)
        with self._tracking(training) as tracked:

            def log_metrics(step: int, metrics: train.Metrics) -> None:
                if tracked:
                    tracked.log_metrics(step, metrics)
                self.watch.log_metrics(step, metrics)

            def check() -> None:
                self._confirm_lock()
                self.watch.check()

            with runner.stage("train"):
                trained = train.run(runner, training, log_metrics, check)
            self._finish(trained, tracked)

    def _count_model(self) -> None:
        """Such a model has no progress to follow, so its run opens once it is there."""
        job, data, runner = self.job, self.data, self.runner
        assert data.filtered is not None
        assert data.vocabularies is not None
        with runner.stage("train"):
            if job.model.kind == "hmm":
                trained = hmm.run(job, runner, data.cleaned, data.filtered, data.vocabularies)
            else:
                trained = estimate.run(runner, "train", data.ngrams, data.vocabularies, job.ngram)
                estimate.warn_of_fallback(trained)
        with self._tracking(trained) as tracked:
            self._finish(trained, tracked)

    @contextmanager
    def _tracking(self, weights: train.Training | Output) -> Iterator["TrackedRun | None"]:
        """`weights` is what will make them, or the unit that has them."""
        job, data, runner, store = self.job, self.data, self.runner, self.runner.store
        if runner.cluster is None:
            yield None
            return
        from seqmill.tracking.run import tracked_run

        if isinstance(weights, Output):
            identity, lock = weights.digest, str(weights.digest)
        else:
            identity, lock = weights.key, weights.checkpoint_key
            if runner.usage:
                runner.usage.claim([f"checkpoints/{lock}"])
        key = digest_of([identity, data.recipe(job)])
        with store.exclusive(lock, "another run that trains the same model") as self._confirm_lock:
            if must_train := job.model.is_network and not store.find("train", str(identity)):
                runner.cluster.connect()  # A cluster that is too small should leave no failed run.
            with tracked_run(store, job.name, key, has_work=must_train) as tracked:
                self.result.run_id, self.result.run_url = tracked.id, tracked.link
                self.watch.opened(tracked)
                tracked.log_job(job, data.cleaned.sources, data.parent.tags if data.parent else {})
                tracked.log_metrics(0, self.result.rows.as_metrics() if self.result.rows else {})
                yield tracked

    def _finish(self, trained: Output, tracked: "TrackedRun | None") -> None:
        job, data, runner, result = self.job, self.data, self.runner, self.result
        assert data.filtered is not None
        assert data.vocabularies is not None
        result.training = dict(trained.facts)
        if tracked:
            tracked.log_tags({f"train.{name}": value for name, value in trained.facts.items()})
        if "evaluate" not in self.stages:
            return
        model = Model(job.model_settings, data.vocabularies, trained.file(WEIGHTS_FILE))
        with runner.stage("evaluate"):
            scores = evaluate.run(job, runner, data.cleaned, data.filtered, data.ngrams, model)
            result.add_scores(scores)
            if tracked:
                tracked.log_metrics(trained.facts.get("best_step", 0), result.metrics)
                _log_evaluation(tracked, scores)
        if "register" not in self.stages:
            return
        with runner.stage("register"):
            folder = register.run(runner, model, data.recipe(job), scores)
            if tracked:
                from seqmill.tracking import registry

                self._confirm_lock()
                number = registry.register(
                    tracked, job, folder.path, trained, result.metrics, data.parent
                )
                result.model = RegisteredModel(job.name, number, folder.address)
                if runner.usage:
                    runner.usage.note(registered=registry.mark_of(job.name, number, runner.store))
