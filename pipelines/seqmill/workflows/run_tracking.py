"""Opens the MLflow run of a job's model, under the lock that lets one process train that model."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from seqmill.cluster.code_package import code_digest
from seqmill.stages.flow import Flow
from seqmill.stages.recipe import Recipe
from seqmill.stages.train import network
from seqmill.stages.train.result import Trained
from seqmill.stages.train.spec import STAGE_NAME, Metrics
from seqmill.store import digest_of

if TYPE_CHECKING:
    from seqmill.tracking.run import TrackedRun


class RunCallback:
    """Lets a caller, such as a sweep, follow a run."""

    has_checked = False  # The caller has already checked that the tracker and nodes are usable.

    def opened(self, tracked: "TrackedRun") -> None:
        """Called when the MLflow run has been opened."""

    def log_metrics(self, step: int, metrics: Metrics) -> None:
        """Called with a network's metrics as it trains."""

    def check(self) -> None:
        """Called as a network trains. Raise an exception to end the training."""


@contextmanager
def track_run(
    flow: Flow, callback: RunCallback
) -> Iterator[tuple["TrackedRun", Callable[[], None]]]:
    """Yield the MLflow run, and a function that raises an error if the lock has been lost.

    The same model and recipe always get the same run, so a job that resumes continues its run.
    """
    from seqmill.tracking.run import tracked_run  # It imports MLflow, which is slow.

    job, runner, store = flow.job, flow.runner, flow.runner.store
    code_digest()  # Cache it now, so that editing seqmill during training cannot change it.
    if job.model.is_network:
        training = network.training_of(job, flow.results, store)
        model_key, lock = training.key, training.checkpoint_key
        if runner.journal:
            runner.journal.claim([f"checkpoints/{lock}"])
    else:
        model_key = lock = str(flow.results[Trained].unit.digest)
    run_key = digest_of([model_key, flow.results[Recipe].parts])
    with store.exclusive(lock, "another run that trains the same model") as confirm_lock:
        must_train = job.model.is_network and not store.find(STAGE_NAME, str(model_key))
        if must_train and runner.cluster:
            runner.cluster.connect()  # A cluster that is too small should leave no failed run.
        with tracked_run(
            store, job.name, run_key, has_work=must_train, experiment=job.experiment
        ) as tracked:

            def log_metrics(step: int, metrics: Metrics) -> None:
                tracked.log_metrics(step, metrics)
                callback.log_metrics(step, metrics)

            def check() -> None:
                confirm_lock()
                callback.check()

            flow.results.add(network.TrainingMonitor(log_metrics, check))
            callback.opened(tracked)
            yield tracked, confirm_lock
