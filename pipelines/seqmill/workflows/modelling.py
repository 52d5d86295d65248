"""The second half of the flow: train, evaluate and register, and what MLflow is told of them."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from seqcore.inference.model_folder import WEIGHTS_FILE
from seqmill.cluster.code_package import code_digest
from seqmill.config.job import Job
from seqmill.engine.runner import Runner
from seqmill.reports.result import RegisteredModel, Result
from seqmill.reports.run_reporter import RunReporter
from seqmill.stages import register
from seqmill.stages.evaluate import stage as evaluate
from seqmill.stages.evaluate.slices import Model
from seqmill.stages.filter.seen_rows import Seen, record_rows
from seqmill.stages.flow import Data
from seqmill.stages.ngram import estimate
from seqmill.stages.train import hmm, network, paragraphs
from seqmill.store import Output, digest_of

if TYPE_CHECKING:
    from seqmill.tracking.run import TrackedRun


class RunCallback:
    """For a caller that follows a run. `check` ends training by raising."""

    has_checked = False  # That the tracker and the nodes are usable.

    def opened(self, tracked: "TrackedRun") -> None:
        pass

    def log_metrics(self, step: int, metrics: network.Metrics) -> None:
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
    watch: RunCallback
    _confirm_lock: network.Check = lambda: None

    def run(self) -> None:
        if self.job.gate and self.data.filtered:
            self.job.gate.require_set([each.name for each in evaluate.sets_of(self.data.filtered)])
        if self.job.model.is_network:
            self._train_network()
        else:
            self._count_model()

    def _train_network(self) -> None:
        data, runner = self.data, self.runner
        assert data.filtered is not None
        assert data.vocabularies is not None
        shards = zip(data.encoded, data.cleaned.weights, strict=True)
        training = network.describe(self.job, data.filtered, data.vocabularies, shards, data.parent)
        with self._tracking(training) as tracked:

            def log_metrics(step: int, metrics: network.Metrics) -> None:
                if tracked:
                    tracked.log_metrics(step, metrics)
                self.watch.log_metrics(step, metrics)

            def check() -> None:
                self._confirm_lock()
                self.watch.check()

            with runner.stage("train"):
                trained = network.run(runner, training, log_metrics, check)
            self._finish(trained, tracked, training.sample)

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
    def _tracking(self, weights: network.Training | Output) -> Iterator["TrackedRun | None"]:
        """`weights` is what will make them, or the unit that has them."""
        job, data, runner, store = self.job, self.data, self.runner, self.runner.store
        if runner.cluster is None:
            yield None
            return
        from seqmill.tracking.run import tracked_run

        code_digest()  # Read now, so that an edit during training is not taken for this code.
        if isinstance(weights, Output):
            identity, lock = weights.digest, str(weights.digest)
        else:
            identity, lock = weights.key, weights.checkpoint_key
            if runner.journal:
                runner.journal.claim([f"checkpoints/{lock}"])
        key = digest_of([identity, data.recipe(job)])
        with store.exclusive(lock, "another run that trains the same model") as self._confirm_lock:
            if must_train := job.model.is_network and not store.find("train", str(identity)):
                runner.cluster.connect()  # A cluster that is too small should leave no failed run.
            with tracked_run(
                store, job.name, key, has_work=must_train, experiment=job.experiment
            ) as tracked:
                self.result.run_id, self.result.run_url = tracked.id, tracked.link
                self.watch.opened(tracked)
                tracked.log_job(job, data.cleaned.sources, data.parent.tags if data.parent else {})
                tracked.log_metrics(0, self.result.rows.as_metrics() if self.result.rows else {})
                yield tracked

    def _finish(
        self,
        trained: Output,
        tracked: "TrackedRun | None",
        sample: paragraphs.RowSample | None = None,
    ) -> None:
        job, data, runner, result = self.job, self.data, self.runner, self.result
        assert data.filtered is not None
        assert data.vocabularies is not None
        result.training = dict(trained.metadata)
        if tracked:
            tracked.log_tags(
                {f"training.{name}": value for name, value in trained.metadata.items()}
            )
        model = Model(job.model_settings, data.vocabularies, trained.file(WEIGHTS_FILE))
        scores = None
        if "evaluate" in self.stages:
            with runner.stage("evaluate"):
                model = replace(model, settings=paragraphs.decide(runner, model.settings, sample))
                scores = evaluate.run(job, runner, data.cleaned, data.filtered, data.ngrams, model)
                result.add_scores(scores)
                seen = self._seen()
        telling = tracked and RunReporter(tracked, job, data, result, trained, scores)
        if telling:
            telling.log()
        if not scores or "register" not in self.stages:
            return
        with runner.stage("register"):
            folder = register.run(runner, model, data.recipe(job), scores, seen)
            if telling:
                self._register(telling, folder, model)

    def _seen(self) -> Seen:
        """Return what this model and its ancestors were trained on."""
        job, filtered = self.job, self.data.filtered
        assert filtered is not None
        rows = self.result.rows.kept if self.result.rows else 0
        own = record_rows(
            self.runner, "evaluate", job.task, filtered.kept, rows, len(job.languages)
        )
        return Seen([*filtered.ancestors.runs, own], filtered.ancestors.files, filtered.held_out)

    def _register(self, telling: RunReporter, folder: Output, model: Model) -> None:
        from seqmill.tracking.gate.promotion import run_gate
        from seqmill.tracking.registry import mark_of

        job, runner = self.job, self.runner
        assert self.data.filtered is not None
        assert telling.scores is not None
        self._confirm_lock()
        number = telling.register(folder)
        self.result.model = RegisteredModel(job.name, number, folder.address)
        if runner.journal:
            runner.journal.note(registered=mark_of(job.name, number, runner.store))
        if job.gate:
            scored = self.data.filtered, model, telling.scores
            self.result.gate = run_gate(telling.run.client, number, job, runner, *scored)
