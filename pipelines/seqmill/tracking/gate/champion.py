"""Fetching the version that holds the gate's alias."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from seqcore.base.errors import SeqmillError
from seqcore.inference.model_folder import loading, read_settings
from seqmill.config.job import Job
from seqmill.engine.runner import Runner
from seqmill.stages.filter.earlier_models import EarlierModel
from seqmill.store import INPUTS, Output, describe
from seqmill.tracking.client import NOT_FOUND, database_file, existing_tracker, tracking_uri
from seqmill.tracking.model_folders import model_folder

log = logging.getLogger(__name__)


@contextmanager
def champion_folder(job: Job, version: int, runner: Runner) -> Iterator[tuple[Path, Output]]:
    """Yield a local copy, and the store's copy for tasks to read. A plan writes nothing."""
    with (
        model_folder(f"models:/{job.name}/{version}", runner.store) as (folder, _),
        loading(folder),
    ):
        read_settings(folder)  # It refuses a damaged folder.
        found = describe(folder)
        if runner.journal:
            runner.journal.claim([f"{INPUTS}/{found.digest}"])
        yield folder, runner.store.keep(found) if runner.cluster else found


def read_champion(job: Job, version: int, runner: Runner) -> EarlierModel:
    with champion_folder(job, version, runner) as (folder, home):
        return EarlierModel.read(f"the champion, models:/{job.name}/{version}", folder, home)


def find_champion(job: Job, runner: Runner) -> EarlierModel | None:
    if not job.gate:
        return None
    if (database := database_file(tracking_uri(runner.store))) and not database.exists():
        return None
    from mlflow.exceptions import MlflowException  # Slow to import.

    from seqmill.tracking.aliases import holder

    with existing_tracker(runner.store) as client:
        try:
            version = holder(client, job.name, job.gate.alias)
        except MlflowException as error:
            if error.error_code not in NOT_FOUND:
                raise
            version = None
    try:
        return read_champion(job, version, runner) if version else None
    except SeqmillError as error:
        # This run may be the one that puts its files back. The gate checks the rows in any case.
        log.warning("The champion cannot be read, so held-out rows may not be new to it. %s", error)
        return None
