"""The `ui` command, which serves MLflow's web pages for a local tracker."""

import logging
import os
import socket
import sys
from typing import NoReturn

from seqcore.base.errors import InputError
from seqcore.base.importing import require_drivers
from seqmill.base.addresses import is_web
from seqmill.base.credentials import without_credentials
from seqmill.store import Store
from seqmill.tracking.client import existing_tracker, tracking_uri
from seqmill.tracking.database import database_file
from seqmill.tracking.relocation import artifact_folder

log = logging.getLogger(__name__)

_HOST = "127.0.0.1"


def serve(store: Store, port: int) -> None:
    """Replace this process by an MLflow server on loopback, or print a remote server's address."""
    require_drivers(uri := tracking_uri(store))
    if is_web(uri):
        print(without_credentials(uri))
        return
    if (database := database_file(uri)) and not database.exists():
        raise InputError(f"There are no runs in {database} yet. Run a job, or give its --store.")
    try:
        socket.create_server((_HOST, port)).close()
    except (OSError, OverflowError) as error:
        raise InputError(
            f"Port {port} cannot be used: {error}. Choose another with --port."
        ) from None
    if not database:
        _exec_server(uri, port, [])
    flags = ["--default-artifact-root", artifact_folder(database).as_uri(), "--no-serve-artifacts"]
    with existing_tracker(store) as client:
        if database_file(client.tracking_uri) != database:
            log.warning("%s is read-only, so changes in MLflow's pages are not kept.", database)
        _exec_server(client.tracking_uri, port, flags)


def _exec_server(uri: str, port: int, flags: list[str]) -> NoReturn:
    print(f"http://{_HOST}:{port}", flush=True)
    log.info("MLflow is starting at that address. Ctrl-C stops it.")
    command = ["-m", "mlflow", "server", "--host", _HOST, "--port", str(port), "--workers", "1"]
    environment = os.environ | {
        "MLFLOW_BACKEND_STORE_URI": uri,
        # seqmill needs none of MLflow's background jobs, which cost several processes.
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    if not log.isEnabledFor(logging.DEBUG):
        # MLflow's assistant panel races an import as the first page loads, and prints tracebacks.
        command += ["--uvicorn-opts", "--log-level critical"]
        environment["MLFLOW_LOGGING_LEVEL"] = "ERROR"
    os.execve(sys.executable, [sys.executable, *command, *flags], environment)
