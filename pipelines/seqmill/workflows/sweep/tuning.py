"""Running the trials on Ray Tune, which stops those that fall behind."""

import logging
from concurrent.futures import wait
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler

from seqcore.base.native_library import report_build_failure
from seqcore.metrics import LOWER_IS_BETTER
from seqmill.base.background import in_background
from seqmill.base.credentials import redact
from seqmill.base.overrides import override_environment
from seqmill.workflows.sweep.trial import STOP_ALL, Outcome, Trials, run_trial

log = logging.getLogger(__name__)

_FIRST_RUNG_PERCENT = 25
_SECONDS_TO_STOP = 30
_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # MLflow has it all.
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "RAY_AIR_NEW_OUTPUT": "0",  # That one prints a banner even when told to be silent.
}


class _Halving(ASHAScheduler):
    """Asks a trial to stop. Tune would end its process, with its run open and its lock held."""

    def __init__(self, trials: Trials) -> None:
        mode = "min" if trials.metric in LOWER_IS_BETTER else "max"
        super().__init__("percent", "score", mode, 100, _FIRST_RUNG_PERCENT, reduction_factor=2)
        self._stops = trials.stops

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        if super().on_trial_result(tune_controller, trial, result) == self.STOP:
            (self._stops / str(trial.config["number"])).touch()
        return self.CONTINUE


class _Outcomes(tune.Callback):
    def __init__(self, trials: Trials) -> None:
        self._metric = trials.metric
        self.all = [Outcome(each, error="Its process died.") for each in trials.overrides]

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **info: Any
    ) -> None:
        if "outcome" in result:
            report_build_failure(result["build_failure"])
            found = self.all[trial.config["number"]] = Outcome(**result["outcome"])
            detail = found.error or f"valid {self._metric} {found.score or float('nan'):.4g}"
            log.info("%s: %s, %s", redact(" ".join(found.overrides)), found.status, detail)

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self.all[trial.config["number"]].error = redact(str(trial.get_error()))


def run_trials(trials: Trials, parallel: int, stop_early: bool, scratch: Path) -> list[Outcome]:
    trials.stops.mkdir(parents=True)
    # A trial only directs its work, so it takes no CPU. The stop files keep it on this node.
    beside_driver = {f"node:{ray.util.get_node_ip_address()}": 0.001}
    outcomes = _Outcomes(trials)
    with override_environment(**_SETTINGS):
        tuner = tune.Tuner(
            tune.with_resources(
                tune.with_parameters(run_trial, trials=trials),
                tune.PlacementGroupFactory([beside_driver]),
            ),
            param_space={"number": tune.grid_search(range(len(trials.jobs)))},
            tune_config=tune.TuneConfig(
                scheduler=_Halving(trials) if stop_early else None,
                max_concurrent_trials=parallel,
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(
                storage_path=str(scratch / "tune"), verbose=0, callbacks=[outcomes]
            ),
        )
        fitting = in_background(tuner.fit)
        try:
            fitting.result()
        finally:
            (trials.stops / STOP_ALL).touch()
            wait([fitting], _SECONDS_TO_STOP)
    return outcomes.all
