"""A client for Ray's Jobs API: submitting a job, reading its status and log, and stopping it."""

import json
import logging
import os
import re
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from seqcore.base.errors import InputError, SeqmillError
from seqmill.base.addresses import is_web
from seqmill.base.credentials import redact
from seqmill.base.patching import override_environment
from seqmill.cluster import code_package, ray_internals
from seqmill.cluster.ray_version import refuse_if_older_than_tokens, require_supported
from seqmill.config.gate import FAILED_GATE_STATUS
from seqmill.store import s3
from seqmill.tracking.client import run_link
from seqmill.workflows.submit.submission import SUBMISSION_FILE, Submission

if TYPE_CHECKING:
    from ray.job_submission import JobDetails

log = logging.getLogger(__name__)

# A shell runs this command, so it must hold nothing that a user wrote.
_ENTRY_POINT = "exec python -m seqmill.cli.cluster_entry"
_ADDRESS_VARIABLES = ("RAY_API_SERVER_ADDRESS", "RAY_ADDRESS")
_RUN_LINE = re.compile(r"^MLflow run: (\S+)/#/experiments/(\w+)/runs/(\w+)$", re.MULTILINE)
_RAY_LOG_LINE = re.compile(r"Running entrypoint for job |[\d-]+ [\d:,]+\tINFO job_manager\.py")
_OUTAGE_SECONDS = 600
# Each poll fetches the whole log, so a longer log is polled less often.
_LOG_CHARACTERS_PER_SECOND = 100_000
_SECONDS_TO_STOP = 45
_STOPPED_STATUS = 143


class UnreachableError(InputError):
    """The Jobs API gave no usable answer, perhaps only for a while."""


@dataclass(frozen=True)
class JobState:
    job_id: str
    status: str  # As Ray names it, such as RUNNING.
    command: str | None
    name: str | None
    started: str | None
    seconds: float | None
    exit_status: int | None
    run_id: str | None
    run_url: str | None
    message: str | None  # Why it failed, or what it waits for.


def _exit_status(details: "JobDetails") -> int | None:
    by_status = {"SUCCEEDED": 0, "STOPPED": _STOPPED_STATUS, "FAILED": 1}
    code = details.driver_exit_code
    return code if code and code > 0 else by_status.get(details.status.value)


def _seqmill_error(details: "JobDetails", logs: str) -> str | None:
    if details.status.value != "FAILED":
        return None
    if details.driver_exit_code == FAILED_GATE_STATUS:
        return "The model is registered, but did not pass the gate."
    errors: list[str] = re.findall(r"(?m)^seqmill: (.+)$", logs)
    return errors[-1] if errors else "`seqmill jobs logs` has the reason."


def _state(details: "JobDetails", logs: str) -> JobState:
    metadata, run_id, link = details.metadata or {}, None, None
    if found := _RUN_LINE.search(logs):
        server, experiment, run_id = found.groups()
        link = run_link(metadata.get("seqmill.tracker", server), experiment, run_id)
    start, end = (each and each / 1000 for each in (details.start_time, details.end_time))
    is_from_ray = details.status.value in ("PENDING", "FAILED") and not details.driver_exit_code
    return JobState(
        str(details.submission_id),
        details.status.value,
        metadata.get("seqmill.command"),
        metadata.get("seqmill.name"),
        datetime.fromtimestamp(start, UTC).isoformat(timespec="seconds") if start else None,
        round((end or time.time()) - start, 1) if start else None,
        _exit_status(details),
        run_id,
        link,
        details.message if is_from_ray else _seqmill_error(details, logs),
    )


class JobsApi:
    @staticmethod
    def is_named(address: str | None) -> bool:
        """Return whether the argument or the environment names a Jobs API."""
        return bool(address) or any(is_web(os.getenv(each, "")) for each in _ADDRESS_VARIABLES)

    def __init__(self, address: str | None = None) -> None:
        address = address or next(filter(None, map(os.environ.get, _ADDRESS_VARIABLES)), "")
        if not is_web(address) or redact(address) != address:
            given = f"The address is {redact(address)}. " if address else ""
            raise InputError(
                f"{given}Give the cluster's Jobs API as --address http://HOST:8265, or in "
                "RAY_API_SERVER_ADDRESS. A token goes in RAY_AUTH_TOKEN."
            )
        self.address = address.rstrip("/")
        if os.environ.get("RAY_AUTH_TOKEN") or os.environ.get("RAY_AUTH_TOKEN_PATH"):
            os.environ.setdefault("RAY_AUTH_MODE", "token")
        from ray.job_submission import JobSubmissionClient

        if not log.isEnabledFor(logging.DEBUG):
            for name in ("ray", "ray.dashboard.modules.dashboard_sdk"):
                logging.getLogger(name).setLevel(logging.ERROR)
        # Ray's client prefers its environment variables to the address that it is given.
        with self._explained(), override_environment(RAY_API_SERVER_ADDRESS=self.address):
            self._client = JobSubmissionClient(self.address)
        version = ray_internals.jobs_server_version(self._client)
        require_supported(version, f"The cluster at {self.address}")

    @contextmanager
    def _explained(self, job_id: str | None = None) -> Iterator[None]:
        from ray.exceptions import AuthenticationError

        try:
            yield
        except AuthenticationError:
            refuse_if_older_than_tokens(self.address)
            raise InputError(
                f"{self.address} refuses the token. Set RAY_AUTH_TOKEN to the cluster's, or for a "
                "cluster that has none, RAY_AUTH_MODE=disabled."
            ) from None
        except (OSError, ValueError, KeyError) as error:
            raise UnreachableError(
                f"No Ray Jobs API answers at {self.address} ({type(error).__name__}). Check the "
                "address, and any port forwarding."
            ) from None
        except RuntimeError as error:
            if job_id and "status code 404" in str(error):
                raise InputError(f"There is no job {job_id!r}. See `seqmill jobs list`.") from None
            raise UnreachableError(f"{self.address} failed: {redact(str(error))}") from None

    def submit(self, submission: Submission, name: str) -> str:
        """Submit a job that ships this process's seqmill, so that both sides run the same code."""
        variables = {"RAY_JOB_STOP_WAIT_TIME_S": str(_SECONDS_TO_STOP), **s3.variables_for_nodes()}
        metadata = {"seqmill.command": submission.options["command"], "seqmill.name": name}
        if is_web(tracker := submission.environment.get("MLFLOW_TRACKING_URI", "")):
            metadata["seqmill.tracker"] = tracker
        with tempfile.TemporaryDirectory() as folder, self._explained():
            Path(folder, SUBMISSION_FILE).write_text(json.dumps(asdict(submission)))
            environment = {
                "working_dir": folder,
                "py_modules": list(map(str, code_package.FOLDERS)),
                "excludes": ["__pycache__"],
                "env_vars": variables,
            }
            return self._client.submit_job(
                entrypoint=_ENTRY_POINT, runtime_env=environment, metadata=metadata
            )

    def _logs(self, job_id: str) -> str:
        with self._explained(job_id):
            return self._client.get_job_logs(_quoted_id(job_id))

    def _details(self, job_id: str) -> "JobDetails":
        with self._explained(job_id):
            return self._client.get_job_info(_quoted_id(job_id))

    def _state_with_logs(self, details: "JobDetails") -> JobState:
        logs = ""
        with suppress(SeqmillError):  # A job's log is lost with its node.
            logs = self._logs(str(details.submission_id))
        return _state(details, logs)

    def status(self, job_id: str) -> JobState:
        return self._state_with_logs(self._details(job_id))

    def latest(self, count: int) -> list[JobState]:
        """Return seqmill's jobs, the newest first."""
        with self._explained():
            jobs = [job for job in self._client.list_jobs() if job.submission_id]
        jobs = [job for job in jobs if "seqmill" in (job.entrypoint or "")]
        jobs.sort(key=lambda job: -(job.start_time or 0))
        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(self._state_with_logs, jobs[:count]))

    def stop(self, job_id: str) -> JobState:
        with self._explained(job_id):
            if not self._client.stop_job(_quoted_id(job_id)):
                log.info("The job had ended already.")
        deadline = time.monotonic() + 2 * _SECONDS_TO_STOP
        while not self._details(job_id).status.is_terminal() and time.monotonic() < deadline:
            time.sleep(0.5)
        return self.status(job_id)

    def lines(self, job_id: str) -> list[str]:
        return _without_ray_lines(self._logs(job_id))

    def follow(self, job_id: str) -> Iterator[str]:
        """Yield the lines of the log until the job ends."""
        seen, answered_at = 0, time.monotonic()
        while True:
            try:
                is_over, logs = self._details(job_id).status.is_terminal(), self._logs(job_id)
            except UnreachableError:
                if time.monotonic() - answered_at > _OUTAGE_SECONDS:
                    raise
            else:
                end = len(logs) if is_over else logs.rfind("\n") + 1
                yield from _without_ray_lines(logs[seen:end])
                seen, answered_at = max(seen, end), time.monotonic()
                if is_over:
                    return
            time.sleep(1 + seen / _LOG_CHARACTERS_PER_SECOND)


def _without_ray_lines(logs: str) -> list[str]:
    lines = logs.removesuffix("\n").split("\n") if logs else []
    is_verbose = log.isEnabledFor(logging.DEBUG)
    return [each for each in lines if is_verbose or not _RAY_LOG_LINE.match(each)]


def _quoted_id(job_id: str) -> str:
    if not job_id.strip("."):
        raise InputError(f"There is no job {job_id!r}. See `seqmill jobs list`.")
    return quote(job_id, safe="")
