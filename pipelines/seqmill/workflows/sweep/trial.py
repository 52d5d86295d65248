"""One trial of a sweep: a run up to `evaluate`, in a process that Ray Tune starts."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from seqcore.base.errors import SeqmillError
from seqcore.base.native_library import first_build_failure
from seqmill.base.credentials import redact
from seqmill.config.job import Job
from seqmill.workflows.run import run_with_callback
from seqmill.workflows.run_tracking import RunCallback

if TYPE_CHECKING:
    from seqmill.tracking.run import TrackedRun

STOP_ALL = "all"


@dataclass
class TrialOutcome:
    overrides: list[str]
    status: Literal["finished", "stopped", "failed"] = "failed"
    score: float | None = None  # The validation score, which for a stopped trial is its last one.
    step: int | None = None
    run_id: str | None = None
    error: str | None = None


@dataclass(frozen=True)
class SweepPlan:
    """What all trials need. It may hold credentials, so it must stay out of Tune's files."""

    jobs: Sequence[Job]
    overrides: Sequence[list[str]]
    store: str
    metric: str
    parent_run: str
    stop_folder: Path  # A file in it that is named by a trial's number stops that trial.
    environment: Mapping[str, str] = field(repr=False)
    working_folder: Path = field(default_factory=Path.cwd)


class _Stopped(BaseException):
    """Ends a trial. As a `BaseException`, it marks the MLflow run KILLED and not FAILED."""


class SweepCallback(RunCallback):
    """Skips a run's first checks, which would fail while a server is only restarting."""

    has_checked = True


class _TrialCallback(SweepCallback):
    def __init__(self, plan: SweepPlan, number: int) -> None:
        self._plan, self._number = plan, number
        self.outcome = TrialOutcome(plan.overrides[number])

    def opened(self, tracked: "TrackedRun") -> None:
        self.outcome.run_id = tracked.id
        name = redact(" ".join(self.outcome.overrides))[:200]
        tracked.log_tags({"mlflow.parentRunId": self._plan.parent_run, "mlflow.runName": name})

    def log_metrics(self, step: int, metrics: Mapping[str, float]) -> None:
        from ray import tune

        score = metrics.get(f"valid.checkpoint.{self._plan.metric}")
        if score is not None and step > (self.outcome.step or 0):
            self.outcome.score, self.outcome.step = score, step
            if (percent := 100 * step / self._plan.jobs[self._number].train.steps) < 100:
                tune.report({"percent": percent, "score": score})

    def check(self) -> None:
        if any((self._plan.stop_folder / name).exists() for name in (str(self._number), STOP_ALL)):
            raise _Stopped


def run_trial(config: Mapping[str, Any], plan: SweepPlan) -> None:
    from ray import tune

    os.environ.update(plan.environment)
    os.chdir(plan.working_folder)  # Tune changes folder, but a user's code may read files here.
    callback = _TrialCallback(plan, config["number"])
    outcome = callback.outcome
    try:
        callback.check()
        result = run_with_callback(plan.jobs[config["number"]], plan.store, "evaluate", callback)
        outcome.score, outcome.status = result.metrics[f"valid.{plan.metric}"], "finished"
        outcome.step = result.training.get("steps")
    except _Stopped:
        outcome.status = "stopped"
    except (SeqmillError, OSError) as error:
        outcome.error = redact(str(error))
    if not math.isfinite(outcome.score or 0):
        outcome.score = None
    tune.report({"outcome": asdict(outcome), "build_failure": first_build_failure()})
