"""Driving a sweep: preparing the shared data, running the trials, and registering the best."""

import logging
import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace

from seqcore.base.errors import ConfigError, InputError, SeqmillError
from seqcore.base.wording import either
from seqcore.metrics.table import metric_named
from seqmill.base.credentials import redact
from seqmill.base.json_values import JsonDict
from seqmill.base.progress import working
from seqmill.cluster import Cluster
from seqmill.cluster.capacity import alive_nodes
from seqmill.cluster.placement import is_autoscaled
from seqmill.config.job import Job
from seqmill.reports.result import Result
from seqmill.stages.filter.results import Filtered
from seqmill.stages.flow import stages_for
from seqmill.store import StoreAddress, digest_of, open_store
from seqmill.store.journal import open_journal
from seqmill.tracking import client as tracker
from seqmill.workflows import run
from seqmill.workflows.node_checks import NodeCheck
from seqmill.workflows.sweep.trial import SweepCallback, SweepPlan, TrialOutcome

log = logging.getLogger(__name__)

# The driver's variables that trials need. A joined cluster's processes do not inherit them.
_INHERITED = ("MLFLOW_", "SEQMILL_TRUST")
# Trials that differ only in these settings share their cleaned and filtered rows.
_NOT_FOR_DATA = ("train.", "decode.", "seed")
_PARALLEL_IF_AUTOSCALED = 4  # How many trials would fit is unknown until the nodes start.


@dataclass(frozen=True)
class SweepResult:
    run_id: str  # The parent MLflow run, in which the trials' runs are nested.
    run_url: str | None
    metric: str
    trials: list[TrialOutcome]
    best: int
    result: Result  # The result of the best trial's run.

    def to_json(self) -> JsonDict:
        return asdict(self) | {"result": self.result.to_json()}


def metric_for(jobs: Sequence[Job], metric: str | None) -> str:
    """Check that the jobs make a sweep, and return what to rank them by."""
    # A user may copy the metric's name from a result, where it has this prefix.
    chosen = (metric or "").removeprefix("valid.") or jobs[0].train.best_by
    for job in jobs:
        stages_for(job, "evaluate")
        if chosen not in job.best_by_choices:
            known = either(job.best_by_choices)
            raise ConfigError("--metric", f'is "{chosen}"; for task = "{job.task}", use {known}')
    if any(chosen in job.own_metrics and chosen != job.train.best_by for job in jobs):
        log.warning("No trial can stop early, unless train.best_by is %s too.", chosen)
    if chosen == "perplexity" and len({digest_of([j.clean, j.tokenizer]) for j in jobs}) > 1:
        log.warning("Perplexity does not compare between tokenizers, and these trials' differ.")
    return chosen


def _prepare_data(jobs: Sequence[Job], store: StoreAddress, stack: ExitStack) -> None:
    """Run the data stages once for each distinct setting, so that trials do not duplicate work."""
    valid, prepared = set(), set()
    for job in jobs:
        settings = {k: v for k, v in job.flat().items() if not k.startswith(_NOT_FOR_DATA)}
        if (key := digest_of(settings)) not in prepared:
            prepared.add(key)
            stages = list(stages_for(job, "evaluate"))
            last_data_stage = stages[stages.index("train") - 1]
            flow = stack.enter_context(run.prepared_data(job, store, last_data_stage))
            if not (parts := flow.results[Filtered].parts("valid")):
                raise InputError("A sweep ranks by the valid set. Give data.valid or data.holdout.")
            valid.add(None if job.data.valid else digest_of([part.rows for part in parts]))
    if len(valid) > 1:
        log.warning("The trials hold out different valid rows. For a fair ranking, set data.valid.")


def _workers(job: Job) -> int:
    return 1 if job.train.workers == "auto" else job.train.workers


def _share_cpus(
    jobs: Sequence[Job], cluster: Cluster, parallel: int | None
) -> tuple[list[Job], int]:
    """Return the jobs with a share of the CPUs each, and how many are to run at once."""
    first = jobs[0]
    if not first.model.is_network:  # A counted model's tasks fill the cluster anyway.
        return list(jobs), parallel or 1
    # Trials side by side use GPUs better than one trial on all of them.
    jobs = [replace(job, train=replace(job.train, workers=_workers(job))) for job in jobs]
    placement, nodes = cluster.place(jobs[0].train), alive_nodes()
    if not parallel:
        fitting = placement.each.slots(nodes) // placement.workers
        return list(jobs), max(fitting, _PARALLEL_IF_AUTOSCALED if is_autoscaled(nodes) else 1)
    one_cpu = replace(placement.each, cpus=1)

    def with_share(job: Job) -> Job:
        if placement.each.gpus or job.resources.train.cpus:
            return job
        workers = min(parallel * _workers(job), one_cpu.slots(nodes))
        train = replace(job.resources.train, cpus=one_cpu.widened(nodes, workers).cpus)
        return replace(job, resources=replace(job.resources, train=train))

    return list(map(with_share, jobs)), parallel


def _best(outcomes: Sequence[TrialOutcome], metric: str) -> int:
    scores = {n: each.score for n, each in enumerate(outcomes) if each.status == "finished"}
    if not (ranked := {n: score for n, score in scores.items() if score is not None}):
        reason = next((each.error for each in outcomes if each.error), "No score is finite.")
        raise SeqmillError(f"No trial came to a score. {reason}")
    return (min if metric_named(metric).lower_is_better else max)(ranked, key=ranked.__getitem__)


@working("sweep")
def sweep(
    jobs: Sequence[Job],
    overrides: Sequence[list[str]],
    *,
    store: StoreAddress = None,
    metric: str | None = None,
    parallel: int | None = None,
    stop_early: bool = True,
) -> SweepResult:
    """Run one trial per job and register the best. `overrides` has what each job varies."""
    metric, opened = metric_for(jobs, metric), open_store(store)
    shown = [list(map(redact, each)) for each in overrides]
    with ExitStack() as stack:
        journal = stack.enter_context(open_journal(opened, None))
        journal.note(is_sweep=True)
        tracker.require_usable(opened, jobs[0])
        check = NodeCheck(journal, is_tracked=True, is_sweep=True)
        cluster = stack.enter_context(Cluster(jobs[0].resources, check=check))
        cluster.connect()
        _prepare_data(jobs, store, stack)
        journal.note(has_read_sources=True)
        if stop_early and any(job.train.minutes for job in jobs):
            log.warning("Trials are stopped by their share of train.steps, not of train.minutes.")
        sized, parallel = _share_cpus(jobs, cluster, parallel)

        from seqmill.tracking.run import tracked_run
        from seqmill.workflows.sweep.ray_tune import run_trials

        key = digest_of(["sweep", [job.flat() for job in jobs], metric])
        sweep_run = stack.enter_context(
            tracked_run(opened, jobs[0].name, key, has_work=True, experiment=jobs[0].experiment)
        )
        varied = ", ".join(each.partition("=")[0] for each in shown[0])
        sweep_run.log_tags({"mlflow.runName": f"sweep of {varied}"[:200]})
        log.info("%d trials, %d at a time, ranked by valid %s.", len(jobs), parallel, metric)
        scratch = stack.enter_context(opened.scratch())
        inherited = {k: v for k, v in os.environ.items() if k.startswith(_INHERITED)}
        address = str(opened.address())
        plan = SweepPlan(sized, shown, address, metric, sweep_run.id, scratch / "stops", inherited)
        outcomes = run_trials(plan, parallel, stop_early, scratch)
        best = _best(outcomes, metric)
        result = run.run_with_callback(sized[best], store, None, SweepCallback())
        sweep_run.client.log_dict(
            sweep_run.id, {"trials": list(map(asdict, outcomes))}, "trials.json"
        )
        best_overrides = " ".join(shown[best])[:5000]
        sweep_run.log_tags({"sweep.best_run": result.run_id, "sweep.best": best_overrides})
        sweep_run.log_metrics(0, result.metrics)
        return SweepResult(sweep_run.id, sweep_run.link, f"valid.{metric}", outcomes, best, result)
