"""Runs a job, plans it, or prepares its data for another command to read."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from seqcore.base.errors import naming
from seqcore.text.filters.reasons import Reason
from seqmill.base.progress import working
from seqmill.cluster import Cluster, may_have_several_nodes
from seqmill.config.job import Job
from seqmill.config.job_file import JobOrFile, as_job
from seqmill.config.unused_keys import warn_of_unused_keys
from seqmill.engine.runner import Runner
from seqmill.engine.stage import AnyStage
from seqmill.engine.user_code import copy_code_to_store
from seqmill.reports.diagnosis import diagnose
from seqmill.reports.record import sources_of
from seqmill.reports.result import RegisteredModel, Result
from seqmill.reports.run_reporter import RunReporter
from seqmill.stages.clean.results import Cleaned
from seqmill.stages.encode.stage import final_masks
from seqmill.stages.evaluate.scoring import ScoringSettings
from seqmill.stages.filter.results import Filtered
from seqmill.stages.filter.row_counts import RowCounts, require_rows_in_each_direction
from seqmill.stages.flow import Flow, stages_for
from seqmill.stages.input_models import InputModels
from seqmill.stages.register import Assembled
from seqmill.stages.scored_sets import means_of, sets_of, unscored_directions
from seqmill.store import StoreAddress, open_store
from seqmill.store.journal import Journal, open_journal
from seqmill.tracking import client as tracker
from seqmill.tracking.gate.champion import Champions
from seqmill.tracking.gate.judging import Challenger
from seqmill.workflows import plan_reasons
from seqmill.workflows.input_models.resolve import resolve_input_models
from seqmill.workflows.model_memory import Room, require_room_to_run
from seqmill.workflows.node_checks import NodeCheck
from seqmill.workflows.parent_scores import score_beside_parent
from seqmill.workflows.run_tracking import RunCallback, track_run

log = logging.getLogger(__name__)


def run(job: JobOrFile, *, store: StoreAddress = None, until: str | None = None) -> Result:
    """Run whatever the store lacks: all stages, or those that `until` needs."""
    return run_with_callback(as_job(job), store, until, RunCallback())


@working("run")
def run_with_callback(
    job: Job, store: StoreAddress, until: str | None, callback: RunCallback
) -> Result:
    stages, opened = stages_for(job, until), open_store(store)
    makes_model = "train" in stages
    with open_journal(opened, job.name) as journal:
        if makes_model and not callback.has_checked:
            tracker.require_usable(opened, job)
        for scorer in set(ScoringSettings.of(job).scorers.values()) if makes_model else ():
            scorer.require_usable()
        with _open_flow(job, stages, journal, callback.has_checked) as flow:
            result = _start(flow)
            if makes_model:
                _make_model(flow, result, callback)
            flow.finish()
        if "filter" in stages and not makes_model:
            result.diagnosis = diagnose(
                {"settings": flow.job.flat(), "sources": sources_of(flow.results)}
            )
        plan_reasons.record(flow)
    return result


@working("plan")
def plan(job: JobOrFile, *, store: StoreAddress = None, until: str | None = None) -> Result:
    """Say what `run` would compute, and why, without computing it."""
    opened = open_store(store)
    opened.require_usable()
    job, models = resolve_input_models(as_job(job), opened, keep=False)
    flow = Flow(job, stages_for(job, until), Runner(opened, None), models)
    result = _start(flow)
    flow.finish()
    result.add_model(flow.results)
    result.why = plan_reasons.explain(flow)
    plan_reasons.count_packed_files(flow)
    return result


@contextmanager
def prepared_data(
    job: Job, store: StoreAddress, until: str, is_kept: bool = False
) -> Iterator[Flow]:
    """Run any data stage that is missing, and keep `gc` off the data while the caller reads it.

    With `is_kept`, this counts as a run of the job, so `gc` also keeps the data afterwards.
    """
    stages = stages_for(job, until)
    with open_journal(open_store(store), job.name if is_kept else None) as journal:
        with working("prepare the data"), _open_flow(job, stages, journal) as flow:
            _prepare_data(flow)
        if is_kept:
            plan_reasons.record(flow)
        yield flow


def with_code_in_store(job: Job, journal: Journal) -> Job:
    """Copy the user's code into the store, for other nodes, and point the job at the copy."""
    paths, where = job.user_functions, (job.python_path, job.python_files)
    if not paths or not (copy := copy_code_to_store(paths, *where, journal.store)):
        return job
    journal.claim_inputs([copy])
    return replace(job, python_path=str(copy.address))


def _extras(job: Job, models: InputModels) -> list[str]:
    """Return the optional libraries that the nodes need for this job."""
    translators = *models.translators.values(), *models.scoring_translators.values()
    tokenizers = [job.tokenizer, *(each.settings.tokenizer for each in translators)]
    needs = {
        "transformers": any(each.is_published for each in tokenizers),
        "peft": job.model.lora,
        "sentence-transformers": models.encoders,
    }
    return [name for name, is_needed in needs.items() if is_needed]


def _check_memory(job: Job, models: InputModels, cluster: Cluster) -> None:
    if nodes := cluster.fixed_nodes():
        with naming(models.tags["parent.model"]):
            Room.of(nodes, job.may_use_gpu).require_to_train(models.tokenizers[0].path, job)


@contextmanager
def _open_flow(
    job: Job, stages: dict[str, AnyStage], journal: Journal, has_checked: bool = False
) -> Iterator[Flow]:
    """Fetch the job's input models, and yield its flow on a cluster that starts when needed."""
    makes_model, is_on_cluster = "train" in stages, may_have_several_nodes()
    trains_here = makes_model and not is_on_cluster
    job, models = resolve_input_models(job, journal.store, keep=True, trains_here=trains_here)
    if is_on_cluster:
        job = with_code_in_store(job, journal)
    training = job.train if makes_model and job.model.is_network else None
    check = NodeCheck(journal, makes_model, is_repeat=has_checked, extras=_extras(job, models))
    with Cluster(job.resources, training, check) as cluster:
        if training and is_on_cluster and job.model.is_published:
            _check_memory(job, models, cluster)
        runner = Runner(journal.store, cluster, journal)
        yield Flow(job, stages, runner, models)
    journal.note(finished=[name for name in runner.reports if name in stages])


def _prepare_data(flow: Flow) -> None:
    flow.results.add(champions := Champions(flow.job, flow.runner))
    if "register" in flow.stages:
        is_here = flow.runner.cluster and not may_have_several_nodes()
        champions.fetch_rival(require_room_to_run if is_here else None)
    flow.read_inputs(champions.to_avoid)
    flow.run_through("filter")
    # A run that ends at filter skips this check, so that `show` can list the dropped rows.
    if "vocab" in flow.stages:
        _check_kept_rows(flow.job, RowCounts.of(flow.results[Cleaned], flow.results[Filtered]))
        require_rows_in_each_direction(flow.results[Cleaned], flow.results[Filtered])
    flow.run_before("train")


def _check_kept_rows(job: Job, rows: RowCounts | None) -> None:
    if not rows:  # A plan may not know them yet.
        return
    rows.require_some_kept()
    unselected = rows.dropped.get(Reason.OUT_OF_DOMAIN.label, 0)
    if not (job.select.share or job.select.rows) and rows.kept < unselected / 100:
        log.warning(
            "Only %d rows are kept, since few are like data.in_domain. For more, set select.share "
            "or select.rows.",
            rows.kept,
        )


def _start(flow: Flow) -> Result:
    """Prepare the data of a run or a plan, and refuse data that no model could be made from."""
    warn_of_unused_keys(flow.job)
    _prepare_data(flow)
    result = Result.of_data(flow.runner.reports, flow.results)
    if result.rows:
        result.rows.require_some_kept()
    if flow.results.get(Filtered):
        filtered = final_masks(flow.results)
        require_rows_in_each_direction(flow.results[Cleaned], filtered)
        for warning in unscored_directions(filtered):
            log.warning("%s", warning)
        wants_sets = "train" in flow.stages and flow.job.data.holdout != 0
        splits = {each.split for each in sets_of(filtered)}
        if wants_sets and result.rows and "valid" not in splits:
            log.warning(
                "The first source is too small to hold out rows from, so the model gets no %s. "
                "Put a larger source first, or name %s.",
                "valid scores" if splits else "scores",
                "data.valid" if splits else "data.valid and data.test",
            )
    if flow.job.gate and "train" in flow.stages:
        sets = sets_of(flow.results[Filtered])
        flow.job.gate.require_set([*means_of(sets), *(each.name for each in sets)])
    return result


def _make_model(flow: Flow, result: Result, callback: RunCallback) -> None:
    """Train, evaluate and register, inside one MLflow run."""
    if not flow.job.model.is_network:
        # Counting has no progress to log, so the MLflow run opens only once the model exists.
        flow.run_through("train")
    with track_run(flow, callback) as (tracked, confirm_lock):
        result.run_id, result.run_url = tracked.id, tracked.link
        reporter = RunReporter(tracked, flow.job, flow.results, result)
        reporter.log_data()
        flow.run_through("train")
        reporter.log_training()
        flow.run_through("evaluate")
        result.add_model(flow.results)
        result.diagnosis = diagnose(reporter.log_scores(partial(score_beside_parent, flow)))
        flow.run_through("register")
        if "register" in flow.stages:
            with flow.runner.stage("register"):
                confirm_lock()
                _register(flow, reporter, result)


def _register(flow: Flow, reporter: RunReporter, result: Result) -> None:
    """Add the model's folder to the registry, and put the new version through the gate."""
    from seqmill.tracking.gate.promotion import run_gate  # These import MLflow, which is slow.
    from seqmill.tracking.registry import version_reference

    job, runner, folder = flow.job, flow.runner, flow.results[Assembled].folder
    version = reporter.register(folder)
    result.model = RegisteredModel(job.name, version, folder.address)
    if runner.journal:
        runner.journal.note(registered=version_reference(job.name, version, runner.store))
    if job.gate:
        challenger = Challenger.of(job, flow.results)
        result.gate = run_gate(reporter.run.client, version, challenger, flow.results[Champions])
