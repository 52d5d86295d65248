"""MLflow's web page for a local tracker."""

import logging
import os
import socket
import sys

from seqcore.errors import InputError
from seqmill.credentials import without_credentials
from seqmill.store import Store
from seqmill.tracking.client import artifact_folder, database_file, is_server, tracking_uri

log = logging.getLogger(__name__)

_HOST = "127.0.0.1"


def serve(store: Store, port: int) -> None:
    """Become an MLflow server on loopback, or say where the job's own server is."""
    uri = tracking_uri(store)
    if is_server(uri):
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
    print(f"http://{_HOST}:{port}", flush=True)
    log.info("MLflow is starting at that address. Ctrl-C stops it.")
    command = ["-m", "mlflow", "server", "--host", _HOST, "--port", str(port), "--workers", "1"]
    if folder := artifact_folder(uri):
        command += ["--default-artifact-root", folder.as_uri(), "--no-serve-artifacts"]
    environment = os.environ | {
        "MLFLOW_BACKEND_STORE_URI": uri,
        # Its background jobs serve features for language-model apps, and cost several processes.
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    if not log.isEnabledFor(logging.DEBUG):
        # MLflow's assistant panel races an import as the first page loads, and prints tracebacks.
        command += ["--uvicorn-opts", "--log-level critical"]
        environment["MLFLOW_LOGGING_LEVEL"] = "ERROR"
    os.execve(sys.executable, [sys.executable, *command], environment)
