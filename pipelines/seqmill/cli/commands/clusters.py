"""The commands that reach a cluster: submit, jobs, doctor and sweep."""

import logging
import os
import shlex
import sys
from argparse import Namespace
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import asdict
from typing import Any

from seqcore.base.errors import InputError, SeqmillError
from seqcore.metrics.table import metric_named
from seqmill.base.credentials import redact
from seqmill.base.json_values import JsonDict
from seqmill.cli.printing import print_json, print_table
from seqmill.cli.run_summary import print_summary
from seqmill.cluster.ray_version import RayVersionError
from seqmill.config.job import Job
from seqmill.config.job_file import load_job
from seqmill.stages.flow import stages_for
from seqmill.store import open_store
from seqmill.store.journal import open_journal
from seqmill.workflows.doctor import check_client_tracker, check_cluster
from seqmill.workflows.node_checks import Finding
from seqmill.workflows.submit.client import send, send_jobs, state_of, wait_for
from seqmill.workflows.submit.jobs_api import JobsApi, JobState
from seqmill.workflows.sweep import driver
from seqmill.workflows.sweep.space import trial_overrides

log = logging.getLogger(__name__)


def _print_sweep(sweep: driver.SweepResult, job: Job, store: str | None) -> None:
    metric = metric_named(sweep.metric.removeprefix("valid."))
    rows = [
        (
            " ".join(each.overrides),
            "" if each.score is None else metric.format(each.score),
            each.step or "",
            "best" if number == sweep.best else each.status,
        )
        for number, each in enumerate(sweep.trials)
    ]
    print_table([("trial", sweep.metric, "step", "status"), *rows], "<>><")
    print()
    print_summary(sweep.result, job, store)


def _print_job(state: Mapping[str, Any]) -> None:
    fields = {**state, "run_id": None if state["run_url"] else state["run_id"]}
    print_table([(k, v) for k, v in fields.items() if v not in (None, "")], "<<")


def _print_jobs(states: Sequence[JobState]) -> None:
    rows = [
        (e.job_id, e.status, e.command or "", e.name or "", e.started or "", e.run_url or "")
        for e in states
    ]
    print_table([("job", "status", "command", "name", "started", "MLflow run"), *rows], "<" * 6)


def _print_findings(findings: Sequence[Mapping[str, str]]) -> None:
    rows = [(each["status"], each["where"], each["check"], each["message"]) for each in findings]
    print_table(rows, "<<<<")


def _forwarded(options: Namespace, *names: str) -> JsonDict:
    """Return the options that the command needs when it runs on the cluster."""
    return {name: getattr(options, name) for name in ("command", "json", "verbose", *names)}


def _submit_jobs(jobs: Sequence[Job], options: Namespace, forwarded: JsonDict) -> int | None:
    api = JobsApi(options.address)
    job_id = send_jobs(api, jobs, forwarded, options.store, not options.no_upload)
    if not options.wait:
        command = ["seqmill", "jobs", "logs", job_id, "--follow", "--address", api.address]
        log.info("To follow it: %s", shlex.join(command))
    state = state_of(api, job_id, options.wait)
    print_json(state) if options.json else _print_job(state)
    return state["exit_status"] if options.wait else None


def submit(options: Namespace) -> int | None:
    job = load_job(options.job, options.overrides)
    stages_for(job, options.until)
    return _submit_jobs([job], options, _forwarded(options, "until") | {"command": "run"})


def jobs(options: Namespace) -> None:
    if options.action != "list" and options.id is None:
        raise InputError("Give a job's id. `seqmill jobs list` shows them.")
    if options.action == "list" and options.id is not None:
        raise InputError("`jobs list` takes no id. For one job, use `jobs status`.")
    api = JobsApi(options.address)
    if options.action == "logs":
        for line in api.follow(options.id) if options.follow else api.lines(options.id):
            print(line, flush=True)
        return
    if options.action == "list":
        states = api.latest(options.limit)
    else:
        states = [api.stop(options.id) if options.action == "stop" else api.status(options.id)]
    if options.json:
        for state in states:
            print_json(asdict(state))
    elif options.action == "list":
        _print_jobs(states)
    else:
        _print_job(asdict(states[0]))


def doctor_here(options: Namespace) -> int:
    with redirect_stdout(sys.stderr):
        findings = check_cluster(options.store)
    is_ok = not any(each.status == "failed" for each in findings)
    return _print_doctor({"ok": is_ok, "checks": list(map(asdict, findings))}, options.json)


def _print_doctor(report: JsonDict, as_json: bool) -> int:
    print_json(report) if as_json else _print_findings(report["checks"])
    return 0 if report["ok"] else 1


def doctor(options: Namespace) -> int:
    try:
        return (
            _doctor_remotely(options) if JobsApi.is_named(options.address) else doctor_here(options)
        )
    except RayVersionError as error:  # No other check can run on such a cluster.
        failed = Finding("versions", "cluster", "failed", str(error))
        return _print_doctor({"ok": False, "checks": [asdict(failed)]}, options.json)


def _doctor_remotely(options: Namespace) -> int:
    api = JobsApi(options.address)
    (store := open_store(options.store)).require_writable()
    with open_journal(store, None) as journal:
        job_id = send(api, journal, "", _forwarded(options) | {"json": True})
        state, report = wait_for(api, job_id)
    if not report:
        raise SeqmillError(f"The check ended as {state.status}, for the reason above.")
    if os.environ.get("MLFLOW_TRACKING_URI"):
        report["checks"].append(asdict(check_client_tracker(options.store)))
    return _print_doctor(report, options.json)


def sweep_here(jobs: Sequence[Job], options: Namespace) -> int:
    with redirect_stdout(sys.stderr):
        result = driver.sweep(
            jobs,
            options.varied,
            store=options.store,
            metric=options.metric,
            parallel=options.parallel,
            stop_early=not options.no_early_stop,
        )
    if options.json:
        print_json(result.to_json())
    else:
        _print_sweep(result, jobs[result.best], options.store)
    return result.result.exit_status


def sweep(options: Namespace) -> int | None:
    seed = load_job(options.job, options.overrides).seed
    varied = trial_overrides(options.vary, options.trials, seed)
    trials = [load_job(options.job, [*options.overrides, *each]) for each in varied]
    options.varied = [list(map(redact, each)) for each in varied]
    if not options.address:
        return sweep_here(trials, options)
    driver.metric_for(trials, options.metric)
    forwarded = _forwarded(options, "varied", "metric", "parallel", "no_early_stop")
    return _submit_jobs(trials, options, forwarded)
