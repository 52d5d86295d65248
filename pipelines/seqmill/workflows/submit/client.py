"""The client's side of `submit`: sending a command to a cluster, and waiting for its result."""

import json
import logging
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from itertools import chain, islice

from seqmill.base.json_values import JsonDict
from seqmill.base.progress import working
from seqmill.config.job import Job
from seqmill.config.job_file import JobOrFile, as_job
from seqmill.stages.flow import stages_for
from seqmill.store import StoreAddress, open_store
from seqmill.store.journal import Journal, open_journal
from seqmill.workflows.submit.jobs_api import JobsApi, JobState
from seqmill.workflows.submit.submission import Submission, forwarded_environment, pack_job

log = logging.getLogger(__name__)


def send(
    api: JobsApi, journal: Journal, name: str, options: JsonDict, jobs: Sequence[JsonDict] = ()
) -> str:
    store = str(journal.store.address())
    submission = Submission(store, journal.name, options, list(jobs), forwarded_environment())
    job_id = api.submit(submission, name)
    log.info("Submitted as %s.", job_id)
    return job_id


def _log_lines(api: JobsApi, job_id: str) -> Iterator[str]:
    """Once the job prints, it reports its own progress."""
    lines = api.follow(job_id)
    with working("waiting for the job to start"):
        first = list(islice(lines, 1))
    return chain(first, lines)


def wait_for(api: JobsApi, job_id: str) -> tuple[JobState, JsonDict | None]:
    """Copy the job's log to stderr, and return its final state and any JSON that it printed."""
    result, line = None, ""
    try:
        for line in _log_lines(api, job_id):
            if line.startswith('{"'):
                with suppress(ValueError):
                    result = json.loads(line)
                    continue
            print(line, file=sys.stderr, flush=True)
    except KeyboardInterrupt as stop:
        command = shlex.join(["seqmill", "jobs", "stop", job_id, "--address", api.address])
        stop.add_note(f"no longer following the job, which goes on. To end it: {command}")
        raise
    state = api.status(job_id)
    if state.message and state.message not in line:
        log.warning("%s", state.message)
    return state, result


@working("submit")
def send_jobs(
    api: JobsApi, jobs: Sequence[Job], options: JsonDict, store: StoreAddress, upload: bool
) -> str:
    with open_journal(open_store(store), jobs[0].name, is_upload=True) as journal:
        packed = [pack_job(job, journal, upload) for job in jobs]
        return send(api, journal, jobs[0].name, options, packed)


def submit(
    job: JobOrFile,
    *,
    address: str | None = None,
    store: StoreAddress = None,
    until: str | None = None,
    wait: bool = False,
    upload: bool = True,
) -> JsonDict:
    """Run the job on a cluster, and return what `seqmill submit --json` prints, even on failure."""
    stages_for(job := as_job(job), until)
    options = {"command": "run", "json": True, "verbose": False, "until": until}
    job_id = send_jobs(api := JobsApi(address), [job], options, store, upload)
    return state_of(api, job_id, wait)


def job_status(job_id: str, *, address: str | None = None, wait: bool = False) -> JsonDict:
    """Return a submitted job's state. `wait` follows its log on stderr, and adds its "result"."""
    return state_of(JobsApi(address), job_id, wait)


def state_of(api: JobsApi, job_id: str, wait: bool) -> JsonDict:
    state, result = wait_for(api, job_id) if wait else (api.status(job_id), None)
    return asdict(state) | ({"result": result} if result else {})
