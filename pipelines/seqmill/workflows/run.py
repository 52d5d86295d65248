"""Running a job, planning it, and opening its data."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace

from seqcore.base.errors import ConfigError
from seqmill.cluster import Cluster, may_have_several_nodes
from seqmill.config.job import Job
from seqmill.config.job_file import JobOrFile, as_job
from seqmill.config.tasks import NO_MODEL
from seqmill.config.unused_keys import warn_of_unused_keys
from seqmill.engine.runner import Runner
from seqmill.engine.user_code import keep_code
from seqmill.reports.result import Result
from seqmill.stages import STAGES, needed_for
from seqmill.stages.evaluate import translations
from seqmill.stages.filter.row_counts import RowCounts
from seqmill.stages.flow import Data, prepare_data
from seqmill.stages.input_models import InputModels
from seqmill.store import INPUTS, StorePath, open_store
from seqmill.store.journal import Journal, open_journal
from seqmill.tracking import client as tracker
from seqmill.workflows import plan_reasons
from seqmill.workflows.input_models import resolve_input_models
from seqmill.workflows.modelling import Modelling, RunCallback
from seqmill.workflows.node_checks import NodeCheck


def _flow(
    job: Job,
    parent: InputModels | None,
    runner: Runner,
    stages: Collection[str],
    watch: RunCallback,
) -> tuple[Data, Result]:
    warn_of_unused_keys(job)
    data = prepare_data(job, parent, runner, stages)
    result = Result(runner.reports, RowCounts.of(data.cleaned, data.filtered))
    result.overlap = data.filtered.overlap if data.filtered else {}
    if result.rows:
        result.rows.require_some_kept()
    if "train" in stages:
        Modelling(job, runner, stages, data, result, watch).run()
    return data, result


def stages_of(job: Job, until: str | None) -> list[str]:
    if until is not None and until not in STAGES:
        raise ConfigError("until", f"is {until!r}; use one of {', '.join(STAGES)}")
    has_model = job.model.kind != NO_MODEL
    stages = needed_for(until or ("register" if has_model else "ngram"), job.flow)
    if "train" in stages and not has_model:
        raise ConfigError("until", f'is "{until}", but model.kind is "none"')
    return stages


def with_code_in_store(job: Job, journal: Journal) -> Job:
    paths = [*job.filter_functions, *job.tokenizer.import_paths]
    if not paths or not (
        kept := keep_code(paths, job.python_path, job.python_files, journal.store)
    ):
        return job
    journal.claim([f"{INPUTS}/{kept.digest}"])
    return replace(job, python_path=str(kept.address))


def _adopt(job: Job, journal: Journal) -> tuple[Job, InputModels | None]:
    job, parent = resolve_input_models(job, journal.store, keep=True)
    return with_code_in_store(job, journal) if may_have_several_nodes() else job, parent


def run_with_callback(job: Job, store: StorePath, until: str | None, watch: RunCallback) -> Result:
    stages, opened = stages_of(job, until), open_store(store)
    is_tracked = "train" in stages
    with open_journal(opened, job.name) as journal:
        if is_tracked and not watch.has_checked:
            tracker.require_usable(opened, job)
        if is_tracked and job.task == "translate":
            translations.scorer_of(job).require_usable()
        job, parent = _adopt(job, journal)
        training = job.train if is_tracked and job.model.is_network else None
        check = NodeCheck(journal, is_tracked, is_repeat=watch.has_checked)
        with Cluster(job.resources, training, check) as cluster:
            data, result = _flow(job, parent, Runner(opened, cluster, journal), stages, watch)
        journal.note(finished=list(result.stages))
        plan_reasons.record(job, data, opened, stages)
    return result


def run(job: JobOrFile, *, store: StorePath = None, until: str | None = None) -> Result:
    """Run whatever the store lacks: all stages, or those that `until` needs."""
    return run_with_callback(as_job(job), store, until, RunCallback())


@contextmanager
def stored_data(
    job: Job, store: StorePath, until: str, is_kept: bool = False
) -> Iterator[tuple[Job, Data]]:
    """Run any data stage that is missing, and keep `gc` off the data while it is read.

    With `is_kept`, this counts as a run of the job, whose data stays afterwards too.
    """
    stages, opened = stages_of(job, until), open_store(store)
    with open_journal(opened, job.name if is_kept else None) as journal:
        job, parent = _adopt(job, journal)
        with Cluster(job.resources, check=NodeCheck(journal)) as cluster:
            data = prepare_data(job, parent, runner := Runner(opened, cluster, journal), stages)
        journal.note(finished=list(runner.reports))
        if is_kept:
            plan_reasons.record(job, data, opened, stages)
        yield job, data


def plan(job: JobOrFile, *, store: StorePath = None, until: str | None = None) -> Result:
    """Say what `run` would compute, and why, without computing it."""
    opened = open_store(store)
    opened.require_usable()
    job, parent = resolve_input_models(as_job(job), opened, keep=False)
    runner = Runner(opened, None)
    data, result = _flow(job, parent, runner, stages_of(job, until), RunCallback())
    result.why = plan_reasons.explain(job, data, opened, result.stages, runner.changed_files)
    return result
