"""Choosing the MLflow tracker, checking that it works, and connecting to it."""

import logging
import os
import re
import socket
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import requests

from seqcore.base.errors import ConfigError, InputError, SeqmillError
from seqcore.base.importing import require_drivers
from seqmill.base.addresses import is_web
from seqmill.base.credentials import redact, without_credentials
from seqmill.store import FolderStore, Store, sha256
from seqmill.tracking import database as sqlite
from seqmill.tracking.database import database_file
from seqmill.tracking.relocation import EXPERIMENT_TAGS

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Experiment

    from seqmill.config.job import Job

log = logging.getLogger(__name__)

NOT_FOUND = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE")
WHERE_TO_LOOK = "Give the job's store with --store, or set MLFLOW_TRACKING_URI."
OLDEST_SERVER = (3, 0)  # The first release that has logged models.
_LONGEST_KEY = 200
_SECONDS_TO_ANSWER = 15


def default_database(store: Store) -> Path | None:
    return store.root / sqlite.DEFAULT_NAME if isinstance(store, FolderStore) else None


def tracking_uri(store: Store) -> str:
    if uri := os.environ.get("MLFLOW_TRACKING_URI"):
        return uri
    if database := default_database(store):
        return sqlite.database_uri(database)
    raise InputError(
        f"The store {store.address()} cannot hold MLflow's database. Set MLFLOW_TRACKING_URI to an "
        "MLflow server."
    )


def lacks_database(store: Store) -> bool:
    """Say whether the tracker is a SQLite file that no run has created yet."""
    database = database_file(tracking_uri(store))
    return database is not None and not database.exists()


def registry_uri(uri: str) -> str:
    return os.environ.get("MLFLOW_REGISTRY_URI") or uri


def is_unity_catalog(uri: str) -> bool:
    return uri.startswith("databricks-uc")


def _is_databricks(uri: str) -> bool:
    return uri.partition("://")[0] == "databricks"


def is_node_local(uri: str) -> bool:
    return urlsplit(uri).scheme in ("", "file", "sqlite") and not _is_databricks(uri)


def run_link(uri: str, experiment_id: str, run_id: str) -> str | None:
    page = f"{without_credentials(uri).rstrip('/')}/#/experiments/{experiment_id}/runs/{run_id}"
    return page if is_web(uri) else None


def why_unreachable(uri: str) -> str | None:
    """Return a message if the server does not answer at all. Credentials are not tested."""
    try:
        parts = urlsplit(uri)
        if is_web(uri):
            requests.get(f"{uri.rstrip('/')}/health", timeout=_SECONDS_TO_ANSWER)
        elif parts.hostname and parts.port:
            socket.create_connection((parts.hostname, parts.port), _SECONDS_TO_ANSWER).close()
    except (OSError, ValueError) as error:
        return (
            f"MLflow at {redact(uri)} does not answer ({type(error).__name__}). Start it, or set "
            "MLFLOW_TRACKING_URI to an address that this machine can reach."
        )
    return None


def _require_recent(server: str) -> None:
    """Refuse a server that is too old. A managed server that states no version is accepted."""
    from mlflow.utils.credentials import get_default_host_creds
    from mlflow.utils.rest_utils import http_request

    options: dict[str, Any] = {"max_retries": 0, "raise_on_status": False}
    reply = http_request(get_default_host_creds(server), "/version", "GET", **options)
    stated = re.fullmatch(r"(\d+)\.(\d+)\S*", reply.text.strip())
    if reply.ok and stated and tuple(map(int, stated.groups())) < OLDEST_SERVER:
        raise InputError(
            f"The MLflow server at {redact(server)} is version {stated[0]}, and seqmill needs "
            f"{'.'.join(map(str, OLDEST_SERVER))} or later. Upgrade it, or set MLFLOW_TRACKING_URI "
            "to another."
        )


def _experiment_name(job: "Job") -> str:
    return job.experiment or job.name


def find_experiment(client: "MlflowClient", name: str) -> "Experiment | None":
    experiment = client.get_experiment_by_name(name)
    if experiment and experiment.lifecycle_stage != "active":
        raise InputError(
            f'The MLflow experiment "{name}" is deleted. Restore it, or set `experiment` to '
            "another."
        )
    return experiment


def _require_databricks_names(job: "Job", uri: str) -> None:
    if _is_databricks(uri) and not _experiment_name(job).startswith("/"):
        raise ConfigError(
            "experiment",
            "must be a path in the workspace for a Databricks tracker, such as "
            f'"/Shared/{job.name}"',
        )
    if is_unity_catalog(registry_uri(uri)) and job.name.count(".") != 2:
        raise ConfigError("name", f"is {job.name!r}; Unity Catalog needs CATALOG.SCHEMA.MODEL")


def opening_lock(store: Store) -> AbstractContextManager[object]:
    """Two jobs must not create MLflow's tables, or an experiment, at the same time."""
    return store.exclusive("mlflow", "another job to open MLflow")


def require_usable(store: Store, job: "Job | None" = None) -> None:
    """Refuse a wrong address, password, version or name before any stage spends time."""
    require_drivers(uri := tracking_uri(store), registry_uri(uri))
    if job:
        store.require_writable()
        _require_databricks_names(job, uri)
    if database := database_file(uri):
        sqlite.require_writable(database)
    if is_node_local(uri) and not (database and database.exists()):
        return
    if problem := why_unreachable(uri):
        raise InputError(problem)
    with explained():
        if is_web(uri):
            _require_recent(uri)
        with opening_lock(store):
            client = connect(uri)
            client.search_experiments(max_results=1)
        # Create the experiment early on Databricks, which refuses it if its folder is missing.
        if job and not find_experiment(client, _experiment_name(job)) and _is_databricks(uri):
            client.create_experiment(_experiment_name(job), tags=EXPERIMENT_TAGS)


@contextmanager
def explained() -> Iterator[None]:
    """Turn MLflow's errors in the block into messages that say what to do."""
    from mlflow.exceptions import MlflowException

    try:
        yield
    except MlflowException as error:
        if re.search(r"error code 40[13] |UNAUTHENTICATED|PERMISSION_DENIED", error.message):
            raise InputError(
                "MLflow refuses the credentials. Set MLFLOW_TRACKING_USERNAME and "
                "MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN; for a submitted job, on the "
                "cluster's head."
            ) from None
        raise SeqmillError(
            f"MLflow failed: {redact(error.message)}\nCheck MLFLOW_TRACKING_URI and run the "
            "same command again. Finished work is kept."
        ) from error


def _silence_mlflow() -> None:
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    import mlflow  # This comes first, since MLflow sets its logger's level on import.

    if not log.isEnabledFor(logging.DEBUG):
        for name in (mlflow.__name__, "alembic"):
            logging.getLogger(name).setLevel(logging.ERROR)


def _client(tracker: str, registry: str) -> "MlflowClient":
    from mlflow import MlflowClient
    from mlflow.tracking._tracking_service import utils

    # MLflow caches a run's artifact location by the run's id, which a copied store shares.
    utils._artifact_repos_cache.clear()
    return MlflowClient(tracker, registry)


def connect(uri: str) -> "MlflowClient":
    """Return a client that may write, and create a SQLite tracker if it is missing."""
    _silence_mlflow()
    for database in set(filter(None, map(database_file, (uri, registry_uri(uri))))):
        sqlite.prepare(database)
    return _client(uri, registry_uri(uri))


@contextmanager
def existing_tracker(store: Store) -> Iterator["MlflowClient"]:
    """Yield a client for reading. Unlike `connect`, this never creates a database."""
    require_drivers(uri := tracking_uri(store), registry_uri(uri))
    if problem := why_unreachable(uri):
        raise InputError(problem)
    with ExitStack() as stack:
        readable = {each: each for each in (uri, registry_uri(uri))}
        for each in readable:
            if (database := database_file(each)) and not database.exists():
                problem = f"No model has been trained here yet: there is no registry at {database}."
                raise InputError(f"{problem} {WHERE_TO_LOOK}")
            _silence_mlflow()
            if database:
                readable[each] = sqlite.database_uri(stack.enter_context(sqlite.readable(database)))
        with explained():
            yield _client(readable[uri], readable[registry_uri(uri)])


def all_pages(search: Callable[..., Any]) -> Iterator[Any]:
    """Yield the results of one of the client's searches, fetching each page when it is needed."""
    page = search()
    yield from page
    while page.token:
        yield from (page := search(page_token=page.token))


def safe_name(name: str) -> str:
    """Return a name that is valid as a metric key or file name. Different names stay different."""
    safe = re.sub(r"[^\w.\- ]|^\.|(?<=\.)\.", "_", name)[:_LONGEST_KEY]
    return safe if safe == name else f"{safe}-{sha256(name.encode())[:6]}"
