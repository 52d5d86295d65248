"""Which MLflow to talk to, and names that it accepts."""

import logging
import os
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import requests

from seqcore.errors import InputError, SeqmillError
from seqmill.credentials import redact, without_credentials
from seqmill.store import FolderStore, Store, sha256

if TYPE_CHECKING:
    from mlflow import MlflowClient

log = logging.getLogger(__name__)

NOT_FOUND = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE")
WHERE_TO_LOOK = "Give the job's store with --store, or set MLFLOW_TRACKING_URI."
_SQLITE = "sqlite:///"
_LONGEST_KEY = 200
_SECONDS_TO_ANSWER = 15


def default_database(store: Store) -> Path | None:
    return store.root / "mlflow.db" if isinstance(store, FolderStore) else None


def tracking_uri(store: Store) -> str:
    if uri := os.environ.get("MLFLOW_TRACKING_URI"):
        return uri
    if database := default_database(store):
        return f"{_SQLITE}{database}"
    raise InputError(
        f"The store {store.address()} cannot hold MLflow's database. Set MLFLOW_TRACKING_URI to an "
        "MLflow server."
    )


def is_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://"))


def is_node_local(uri: str) -> bool:
    return urlsplit(uri).scheme in ("", "file", "sqlite") and uri != "databricks"


def run_link(uri: str, experiment_id: str, run_id: str) -> str | None:
    page = f"{without_credentials(uri).rstrip('/')}/#/experiments/{experiment_id}/runs/{run_id}"
    return page if is_server(uri) else None


def why_unreachable(uri: str) -> str | None:
    """Any answer will do, since the credentials are not tried."""
    try:
        parts = urlsplit(uri)
        if is_server(uri):
            requests.get(f"{uri.rstrip('/')}/health", timeout=_SECONDS_TO_ANSWER)
        elif parts.hostname and parts.port:
            socket.create_connection((parts.hostname, parts.port), _SECONDS_TO_ANSWER).close()
    except (OSError, ValueError) as error:
        return (
            f"MLflow at {redact(uri)} does not answer ({type(error).__name__}). Start it, or set "
            "MLFLOW_TRACKING_URI to an address that this machine can reach."
        )
    return None


def require_usable(store: Store) -> None:
    """Find a wrong address or password now, and not after the data stages."""
    if is_node_local(uri := tracking_uri(store)):
        return
    if problem := why_unreachable(uri):
        raise InputError(problem)
    with explained(), store.exclusive("mlflow", "another job to open MLflow"):
        connect(uri).search_experiments(max_results=1)


def database_file(uri: str) -> Path | None:
    return Path(uri.removeprefix(_SQLITE)).resolve() if uri.startswith(_SQLITE) else None


def artifact_folder(uri: str) -> Path | None:
    """Return where artifacts go when no server decides it: beside the database."""
    database = database_file(uri)
    return database.parent / "mlartifacts" if database else None


@contextmanager
def explained() -> Iterator[None]:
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


def connect(uri: str) -> "MlflowClient":
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    from mlflow import MlflowClient

    if not log.isEnabledFor(logging.DEBUG):
        for name in ("mlflow", "alembic"):
            logging.getLogger(name).setLevel(logging.ERROR)
    return MlflowClient(uri, os.environ.get("MLFLOW_REGISTRY_URI") or uri)


@contextmanager
def existing_tracker(store: Store) -> Iterator["MlflowClient"]:
    """For a command that only reads, and must not leave an empty database behind."""
    if (database := database_file(uri := tracking_uri(store))) and not database.exists():
        raise InputError(f"There is no registry at {database}. {WHERE_TO_LOOK}")
    if problem := why_unreachable(uri):
        raise InputError(problem)
    with explained():
        yield connect(uri)


def safe_name(name: str) -> str:
    """Return a name fit for a metric key or a file. Different names stay different."""
    safe = re.sub(r"[^\w.\- ]|^\.|(?<=\.)\.", "_", name)[:_LONGEST_KEY]
    return safe if safe == name else f"{safe}-{sha256(name.encode())[:6]}"
