"""Running the trials on Ray Tune, which stops those that fall behind."""

import logging
import math
from concurrent.futures import wait
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler

from seqcore.base.background import in_background
from seqcore.base.native_library import report_build_failure
from seqcore.metrics.table import metric_named
from seqmill.base.credentials import redact
from seqmill.base.patching import override_environment
from seqmill.base.progress import ProgressBar, showing
from seqmill.workflows.sweep.trial import STOP_ALL, SweepPlan, TrialOutcome, run_trial

log = logging.getLogger(__name__)

_FIRST_RUNG_PERCENT = 25
_SECONDS_TO_STOP = 30
_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # The trials log to MLflow themselves.
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "RAY_AIR_NEW_OUTPUT": "0",  # Tune's newer output prints a banner even with verbose=0.
}


class _GracefulASHA(ASHAScheduler):
    """Asks a poor trial to stop. Tune would kill it with its MLflow run open and its lock held."""

    def __init__(self, plan: SweepPlan) -> None:
        mode = "min" if metric_named(plan.metric).lower_is_better else "max"
        super().__init__("percent", "score", mode, 100, _FIRST_RUNG_PERCENT, reduction_factor=2)
        self._stop_folder = plan.stop_folder

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        if super().on_trial_result(tune_controller, trial, result) == self.STOP:
            (self._stop_folder / str(trial.config["number"])).touch()
        return self.CONTINUE


class _OutcomeCollector(tune.Callback):
    def __init__(self, plan: SweepPlan) -> None:
        self._metric, self.bar = plan.metric, ProgressBar("sweep", len(plan.overrides), "trials")
        self.outcomes = [TrialOutcome(each, error="Its process died.") for each in plan.overrides]

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **info: Any
    ) -> None:
        if "outcome" in result:
            report_build_failure(result["build_failure"])
            outcome = self.outcomes[trial.config["number"]] = TrialOutcome(**result["outcome"])
            score = math.nan if outcome.score is None else outcome.score
            detail = outcome.error or f"valid {self._metric} {score:.4g}"
            log.info("%s: %s, %s", redact(" ".join(outcome.overrides)), outcome.status, detail)
            self.bar.advance(1)

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self.outcomes[trial.config["number"]].error = redact(str(trial.get_error()))
        self.bar.advance(1)


def run_trials(
    plan: SweepPlan, parallel: int, stop_early: bool, scratch: Path
) -> list[TrialOutcome]:
    plan.stop_folder.mkdir(parents=True)
    # A trial only drives its tasks, so it needs no CPU. It runs here to see the stop files.
    beside_driver = {f"node:{ray.util.get_node_ip_address()}": 0.001}
    collector = _OutcomeCollector(plan)
    with override_environment(**_SETTINGS), showing(collector.bar):
        tuner = tune.Tuner(
            tune.with_resources(
                tune.with_parameters(run_trial, plan=plan),
                tune.PlacementGroupFactory([beside_driver]),
            ),
            param_space={"number": tune.grid_search(range(len(plan.jobs)))},
            tune_config=tune.TuneConfig(
                scheduler=_GracefulASHA(plan) if stop_early else None,
                max_concurrent_trials=parallel,
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(
                storage_path=str(scratch / "tune"), verbose=0, callbacks=[collector]
            ),
        )
        fit = in_background(tuner.fit)
        try:
            fit.result()
        finally:
            (plan.stop_folder / STOP_ALL).touch()
            wait([fit], _SECONDS_TO_STOP)
    return collector.outcomes
