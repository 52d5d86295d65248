"""One trial: a job's run up to its scores, in a process that Ray Tune starts beside the driver."""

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
from seqmill.workflows.modelling import RunCallback
from seqmill.workflows.run import run_with_callback

if TYPE_CHECKING:
    from seqmill.tracking.run import TrackedRun

STOP_ALL = "all"


@dataclass
class Outcome:
    overrides: list[str]
    status: Literal["finished", "stopped", "failed"] = "failed"
    score: float | None = None  # On the valid set. A stopped trial's is its last checkpoint's.
    step: int | None = None
    run_id: str | None = None
    error: str | None = None


@dataclass(frozen=True)
class Trials:
    """It may hold credentials, so it goes through Ray's object store and not Tune's files."""

    jobs: Sequence[Job]
    overrides: Sequence[list[str]]
    store: str
    metric: str
    parent_run: str
    stops: Path  # A file in it, named by a trial's number, tells that trial to stop.
    environment: Mapping[str, str] = field(repr=False)
    working_folder: Path = field(default_factory=Path.cwd)


class _Stopped(BaseException):
    """Like Ctrl-C, it leaves the run KILLED and not FAILED."""


class InSweep(RunCallback):
    """A server that is restarting is waited for, where a first check would give up."""

    has_checked = True


class _Reporting(InSweep):
    def __init__(self, trials: Trials, number: int) -> None:
        self._trials, self._number = trials, number
        self.outcome = Outcome(trials.overrides[number])

    def opened(self, tracked: "TrackedRun") -> None:
        self.outcome.run_id = tracked.id
        name = redact(" ".join(self.outcome.overrides))[:200]
        tracked.log_tags({"mlflow.parentRunId": self._trials.parent_run, "mlflow.runName": name})

    def log_metrics(self, step: int, metrics: Mapping[str, float]) -> None:
        from ray import tune

        score = metrics.get(f"valid.checkpoint.{self._trials.metric}")
        if score is not None and step > (self.outcome.step or 0):
            self.outcome.score, self.outcome.step = score, step
            if (percent := 100 * step / self._trials.jobs[self._number].train.steps) < 100:
                tune.report({"percent": percent, "score": score})

    def check(self) -> None:
        if any((self._trials.stops / name).exists() for name in (str(self._number), STOP_ALL)):
            raise _Stopped


def run_trial(config: Mapping[str, Any], trials: Trials) -> None:
    from ray import tune

    os.environ.update(trials.environment)
    os.chdir(trials.working_folder)  # Tune has left it, and a user's code may read files there.
    watch = _Reporting(trials, config["number"])
    outcome = watch.outcome
    try:
        watch.check()
        result = run_with_callback(trials.jobs[config["number"]], trials.store, "evaluate", watch)
        outcome.score, outcome.status = result.metrics[f"valid.{trials.metric}"], "finished"
        outcome.step = result.training.get("steps")
    except _Stopped:
        outcome.status = "stopped"
    except (SeqmillError, OSError) as error:
        outcome.error = redact(str(error))
    if not math.isfinite(outcome.score or 0):
        outcome.score = None
    tune.report({"outcome": asdict(outcome), "build_failure": first_build_failure()})
