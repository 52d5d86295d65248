"""Which MLflow to talk to, and names that it accepts."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from seqcore.errors import SeqmillError
from seqmill.store import Store, sha256

if TYPE_CHECKING:
    from mlflow import MlflowClient

log = logging.getLogger(__name__)

_SQLITE = "sqlite:///"
_LONGEST_KEY = 200


def tracking_uri(store: Store) -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"{_SQLITE}{store.root / 'mlflow.db'}"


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
        raise SeqmillError(
            f"MLflow failed: {error.message}\nCheck MLFLOW_TRACKING_URI and run the same command "
            "again. Finished work is kept."
        ) from error


def connect(uri: str) -> "MlflowClient":
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    from mlflow import MlflowClient

    if not log.isEnabledFor(logging.DEBUG):
        for name in ("mlflow", "alembic"):
            logging.getLogger(name).setLevel(logging.ERROR)
    return MlflowClient(uri, os.environ.get("MLFLOW_REGISTRY_URI") or uri)


def safe_name(name: str) -> str:
    """Return a name fit for a metric key or a file. Different names stay different."""
    safe = re.sub(r"[^\w.\- ]|^\.|(?<=\.)\.", "_", name)[:_LONGEST_KEY]
    return safe if safe == name else f"{safe}-{sha256(name.encode())[:6]}"
