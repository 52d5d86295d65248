"""Running a job, planning it, and opening its data."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from seqcore.errors import ConfigError
from seqmill import changes
from seqmill.cluster import Cluster
from seqmill.job import Job
from seqmill.modelling import Modelling
from seqmill.parent import Parent, adopt
from seqmill.preparation import Data, prepare_data
from seqmill.result import Result, RowCounts
from seqmill.runner import Runner
from seqmill.stages import STAGES, needed_for
from seqmill.store import Store
from seqmill.tasks import NO_MODEL
from seqmill.usage import recorded

StorePath = str | os.PathLike[str] | None


def _flow(
    job: Job, parent: Parent | None, runner: Runner, stages: Collection[str]
) -> tuple[Data, Result]:
    data = prepare_data(job, parent, runner, stages)
    result = Result(runner.reports, RowCounts.of(data.cleaned, data.filtered))
    result.overlap = data.filtered.overlap if data.filtered else {}
    if result.rows:
        result.rows.require_some_kept()
    if "train" in stages:
        Modelling(job, runner, stages, data, result).run()
    return data, result


def _stages(job: Job, until: str | None) -> list[str]:
    if until is not None and until not in STAGES:
        raise ConfigError("until", f"is {until!r}; use one of {', '.join(STAGES)}")
    has_model = job.model.kind != NO_MODEL
    stages = needed_for(until or ("register" if has_model else "ngram"), job.flow)
    if "train" in stages and not has_model:
        raise ConfigError("until", f'is "{until}", but model.kind is "none"')
    return stages


def run(job: Job, *, store: StorePath = None, until: str | None = None) -> Result:
    """Run whatever the store lacks: all stages, or those that `until` needs."""
    stages, opened = _stages(job, until), Store.at(store)
    with recorded(opened, job.name) as usage:
        job, parent = adopt(job, opened, keep=True)
        with Cluster(job.train if "train" in stages and job.model.is_network else None) as cluster:
            data, result = _flow(job, parent, Runner(opened, cluster, usage), stages)
        usage.note(finished=stages)
        changes.record(job, data.cleaned, data.code, opened, stages)
    return result


@contextmanager
def stored_data(
    job: Job, store: StorePath, until: str, is_kept: bool = False
) -> Iterator[tuple[Job, Data]]:
    """Run any data stage that is missing, and keep `gc` off the data while it is read.

    With `is_kept`, this counts as a run of the job, whose data stays afterwards too.
    """
    stages, opened = _stages(job, until), Store.at(store)
    with recorded(opened, job.name if is_kept else None) as usage:
        job, parent = adopt(job, opened, keep=True)
        with Cluster(None) as cluster:
            data = prepare_data(job, parent, Runner(opened, cluster, usage), stages)
        usage.note(finished=stages)
        if is_kept:
            changes.record(job, data.cleaned, data.code, opened, stages)
        yield job, data


def plan(job: Job, *, store: StorePath = None, until: str | None = None) -> Result:
    """Say what `run` would compute, and why. Nothing is written."""
    opened = Store.at(store)
    job, parent = adopt(job, opened, keep=False)
    data, result = _flow(job, parent, Runner(opened, None), _stages(job, until))
    result.why = changes.explain(job, data.cleaned, data.code, opened, result.stages)
    return result
