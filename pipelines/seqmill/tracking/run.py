"""A job's MLflow run. It is looked up by a key, so a rerun or resume continues the same run."""

import json
import logging
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Param, Run, RunTag
from mlflow.exceptions import MlflowException

from seqmill.base.addresses import is_s3
from seqmill.config.job import Job
from seqmill.config.job_file import job_text
from seqmill.sources.chunks import ScannedSource
from seqmill.store import Store, digest_of
from seqmill.tracking.client import (
    connect,
    explained,
    find_experiment,
    opening_lock,
    run_link,
    safe_name,
    tracking_uri,
)
from seqmill.tracking.database import database_file
from seqmill.tracking.metric_sender import MetricSender
from seqmill.tracking.relocation import ARTIFACTS, EXPERIMENT_TAGS, artifact_folder
from seqmill.version import VERSION

log = logging.getLogger(__name__)

KEY_TAG = "seqmill.key"
_CORPUS_TAG = "seqmill.statistics"
_LONGEST_PARAMETER = 6000
_DIGEST_LENGTH = 32  # MLflow's limit. The dataset's profile has the whole digest.


def _artifact_location(uri: str, store: Store) -> str | None:
    """Return where a database tracker's artifacts go. MLflow would use the working folder."""
    if not re.match(r"(sqlite|postgresql|mysql|mssql)\b", uri):
        return None
    database = database_file(uri)
    where = artifact_folder(database) if database else store.address(ARTIFACTS)
    return where.as_uri() if isinstance(where, Path) else where


def _experiment(client: MlflowClient, name: str, store: Store) -> str:
    if experiment := find_experiment(client, name):
        return str(experiment.experiment_id)
    location = _artifact_location(client.tracking_uri, store)
    return client.create_experiment(name, location, EXPERIMENT_TAGS)


def _dataset_inputs(sources: Sequence[ScannedSource]) -> Iterator[DatasetInput]:
    for scanned in sources:
        for location, scan in scanned.files:
            kind, field = ("http", "url") if location.is_remote else ("local", "uri")
            if is_s3(location.address):
                kind, field = "s3", "uri"
            profile = {"num_rows": scan.lines, "bytes": scan.size, "sha256": scan.sha256}
            dataset = Dataset(
                name=location.name,
                digest=scan.sha256[:_DIGEST_LENGTH],
                source_type=kind,
                source=json.dumps({field: location.shown}),
                profile=json.dumps(profile),
            )
            yield DatasetInput(dataset, [InputTag("mlflow.data.context", scanned.split)])


class TrackedRun:
    def __init__(self, client: MlflowClient, run: Run) -> None:
        self.client, self.id = client, str(run.info.run_id)
        self.experiment_id = str(run.info.experiment_id)
        self.link = run_link(client.tracking_uri, self.experiment_id, self.id)
        self._has_job = bool(run.data.params)
        self.tags = run.data.tags
        last_steps = {
            key: max(metric.step for metric in client.get_metric_history(self.id, key))
            for key in run.data.metrics
        }
        self.sender = MetricSender(client, self.id, last_steps)

    def has(self, artifact: str) -> bool:
        """Return whether the artifact exists. A tag shows only that it was once logged."""
        listed = self.client.list_artifacts(self.id, posixpath.dirname(artifact) or None)
        return any(each.path == artifact for each in listed)

    def log_metrics(self, step: int, metrics: Mapping[str, float]) -> None:
        keys = (key.rpartition(".") for key in metrics)
        safe_keys = (f"{safe_name(group)}.{name}" for group, _, name in keys)
        self.sender.add(step, dict(zip(safe_keys, metrics.values(), strict=True)))

    def log_tags(self, tags: Mapping[str, Any]) -> None:
        self.client.log_batch(self.id, tags=[RunTag(k, str(v)) for k, v in tags.items()])

    def log_job(self, job: Job, sources: Sequence[ScannedSource], tags: Mapping[str, str]) -> None:
        """Log the job as it first ran. A resumed job can differ only in paths and workers."""
        if self._has_job and self.has("data.json"):
            return
        self.client.log_text(self.id, job_text(job), "job.toml")
        files = [
            {"split": each.split, "file": str(file), "sha256": scan.sha256, "lines": scan.lines}
            for each in sources
            for file, scan in each.files
        ]
        self.client.log_dict(self.id, {"files": files}, "data.json")
        if self._has_job:
            return
        self.client.log_inputs(self.id, list(_dataset_inputs(sources)))
        self.log_tags(tags)
        texts = {
            key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            for key, value in job.flat().items()
        }
        params = [Param(key, text[:_LONGEST_PARAMETER]) for key, text in texts.items()]
        self.client.log_batch(self.id, params=params)

    def log_translations(
        self, name: str, output: Path, samples: Path, signatures: Mapping[str, str]
    ) -> None:
        name = safe_name(name)
        tags = {f"{name}.{metric}.signature": text for metric, text in signatures.items()}
        if tags.keys() <= self.tags.keys() and self.has(f"translations/{name}/{output.name}"):
            return
        self.client.log_artifact(self.id, str(output), f"translations/{name}")
        self._log_table(samples, f"translations/{name}")
        self.log_tags(tags)

    def log_corpus(self, table: Path, plot: Path) -> None:
        if _CORPUS_TAG not in self.tags or not self.has(f"corpus/{plot.name}"):
            self.client.log_artifact(self.id, str(plot), "corpus")
            self._log_table(table, "corpus")
            self.log_tags({_CORPUS_TAG: "corpus"})

    def _log_table(self, records: Path, folder: str) -> None:
        if self.has(artifact := f"{folder}/{records.name}"):  # MLflow would append to it.
            return
        rows = json.loads(records.read_bytes())
        columns = {column: [row[column] for row in rows] for column in rows[0]}
        self.client.log_table(self.id, columns, artifact)


@contextmanager
def tracked_run(
    store: Store, name: str, key: str, has_work: bool, experiment: str | None = None
) -> Iterator[TrackedRun]:
    """Open or create the run with this key, and end it as FINISHED, FAILED or KILLED."""
    if experiment not in (None, name):  # Jobs that share an experiment must not share a run.
        key = digest_of([name, key])
    with explained():
        with opening_lock(store):
            client = connect(tracking_uri(store))
            experiment_id = _experiment(client, experiment or name, store)
        found = client.search_runs([experiment_id], f"tags.`{KEY_TAG}` = '{key}'", max_results=1)
        tags = {KEY_TAG: key, "seqmill.version": VERSION}
        run = found[0] if found else client.create_run(experiment_id, tags=tags)
        is_open = has_work or run.info.status != "FINISHED"
        tracked = TrackedRun(client, run)
        if tracked.link:
            log.info("MLflow run: %s", tracked.link)
        try:
            if is_open:
                client.update_run(tracked.id, "RUNNING")
            yield tracked
            tracked.sender.flush()
        except BaseException as error:
            status = "FAILED" if isinstance(error, Exception) else "KILLED"
            with suppress(MlflowException):
                tracked.sender.flush()
                client.set_terminated(tracked.id, status)
            raise
        finally:
            tracked.sender.stop()
        if is_open:
            client.set_terminated(tracked.id, "FINISHED")
