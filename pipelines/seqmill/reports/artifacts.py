"""Logs a run's record, page, vocabularies and scored rows to MLflow, and reads them back."""

import json
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from seqcore.base.errors import InputError, require_format
from seqcore.tokenizers.vocabulary import VOCABULARY_FILE, Vocabulary
from seqmill.base.addresses import is_registered
from seqmill.base.json_values import JsonDict
from seqmill.reports.page import report_page
from seqmill.reports.record import FORMAT
from seqmill.stages.evaluate.set_scores import ROWS
from seqmill.store import Store, StoredPath
from seqmill.tracking.client import NOT_FOUND, WHERE_TO_LOOK, existing_tracker, safe_name
from seqmill.tracking.registry import find_version
from seqmill.tracking.run import TrackedRun

_RECORD, _PAGE = "report.json", "report.html"
_TAG = "seqmill.report"  # Its value is the last stage that the record covers.


@dataclass
class LoggedRun:
    """A run in MLflow. Its artifacts are downloaded into the folder `scratch` when needed."""

    client: MlflowClient
    id: str
    scratch: str

    def _fetch(self, artifact: str) -> Path:
        folder = tempfile.mkdtemp(dir=self.scratch)
        return Path(self.client.download_artifacts(self.id, artifact, folder))

    @cached_property
    def record(self) -> JsonDict:
        record: JsonDict = json.loads(self._fetch(_RECORD).read_bytes())
        require_format(record, FORMAT, f"The record of run {self.id}")
        return record

    def rows(self, name: str) -> pa.Table:
        return pq.read_table(self._fetch(f"sets/{safe_name(name)}/{ROWS}"))

    def vocabulary(self, side: int) -> Vocabulary:
        side %= len(self.record["vocabularies"])
        return Vocabulary.load(self._fetch(f"vocabularies/{side}/{VOCABULARY_FILE}"))


def log_report(
    run: TrackedRun,
    stage: str,
    make_record: Callable[[], JsonDict],
    tokenizers: Sequence[StoredPath],
    sets: Mapping[str, StoredPath],
) -> JsonDict:
    """Return the run's record. Log it and its artifacts, unless one covers `stage` already."""
    earlier: JsonDict = {"seconds": {}}
    if logged := run.tags.get(_TAG) if run.has(_RECORD) else None:
        with tempfile.TemporaryDirectory() as scratch:
            earlier = LoggedRun(run.client, run.id, scratch).record
    if logged in (stage, "evaluate"):
        return earlier
    record = make_record()
    # The stages that are reused keep the times of the earlier record.
    record["seconds"] = {k: v or earlier["seconds"].get(k) for k, v in record["seconds"].items()}
    for side, unit in enumerate(tokenizers):
        run.client.log_artifact(run.id, str(unit.path / VOCABULARY_FILE), f"vocabularies/{side}")
    for name, unit in sets.items():
        run.client.log_artifact(run.id, str(unit.path / ROWS), f"sets/{safe_name(name)}")
    run.client.log_text(run.id, json.dumps(record), _RECORD)
    run.client.log_text(run.id, report_page(record), _PAGE)
    run.log_tags({_TAG: stage})
    return record


def _run_id(client: MlflowClient, address: str) -> str:
    run_id = str(find_version(client, address).run_id if is_registered(address) else address)
    if not re.fullmatch("[0-9a-f]{32}", run_id := run_id.strip().lower()):
        raise InputError(
            f"{address} is not a run. Give the id that `seqmill run` printed, or a registered "
            "model, such as models:/NAME/1."
        )
    try:
        tags = client.get_run(run_id).data.tags
    except MlflowException as error:
        if error.error_code not in NOT_FOUND:
            raise
        raise InputError(f"MLflow has no run {run_id}. {WHERE_TO_LOOK}") from None
    if _TAG not in tags:
        best = tags.get("sweep.best_run")
        why = f"It is a sweep, whose best run is {best}." if best else "Run its job to the end."
        raise InputError(f"The run {run_id} has no finished model to report on. {why}")
    return run_id


@contextmanager
def logged_runs(addresses: Sequence[str], store: Store) -> Iterator[list[LoggedRun]]:
    """Open runs by their ids, or by the addresses of the versions that they registered."""
    with existing_tracker(store) as client, tempfile.TemporaryDirectory() as scratch:
        yield [LoggedRun(client, _run_id(client, each), scratch) for each in addresses]
