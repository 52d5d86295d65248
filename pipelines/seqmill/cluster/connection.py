"""Starting a Ray on this machine, or joining one."""

import atexit
import logging
import os
import re
import secrets
import shutil
import tempfile
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any
from unittest.mock import DEFAULT, patch

from seqcore.base.errors import ConfigError
from seqmill.base.credentials import redact
from seqmill.cluster.ray_version import (
    RayVersionError,
    refuse_if_older_than_tokens,
    require_supported,
)
from seqmill.store import s3

log = logging.getLogger(__name__)

# Ray's processes inherit these. The first keeps every one of them on loopback.
_EMBEDDED_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "1",
    # With no dashboard these have no reader, and each report would interrupt training.
    "RAY_TRAIN_METRICS_ENABLED": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
}
# Only manifests pass through Ray's object store.
_OBJECT_STORE_BYTES = 256 << 20
# A socket's path has at most 103 bytes on macOS, and Ray adds up to 64 to that of its folder.
_LONGEST_RAY_FOLDER = 39
_SHORT_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm")


def _make_token() -> None:
    """Ray would make the same file on its first start, and say so on the terminal."""
    with suppress(OSError, RuntimeError):
        (folder := Path.home() / ".ray").mkdir(mode=0o700, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=folder) as file:
            print(secrets.token_hex(32), end="", file=file, flush=True)
            os.link(file.name, folder / "auth_token")


def _ray_folder() -> str:
    """Return Ray's temporary folder, by way of a link if its path leaves no room for sockets."""
    from ray._common.utils import get_default_ray_temp_dir

    folder = Path(get_default_ray_temp_dir()).absolute()
    if len(bytes(folder)) <= _LONGEST_RAY_FOLDER:
        return str(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for short in _SHORT_FOLDERS:
        with suppress(OSError):
            link = Path(tempfile.mkdtemp(prefix="seqmill-", dir=short), "ray")
            atexit.register(shutil.rmtree, link.parent, ignore_errors=True)
            link.symlink_to(folder)
            return str(link)
    raise ConfigError(
        "TMPDIR",
        f"is too long for Ray's sockets, and {_SHORT_FOLDERS[0]} cannot be written. Set RAY_TMPDIR "
        "to a folder with a short path.",
    )


def start_embedded_ray(**options: Any) -> None:
    """Start a Ray that listens on loopback alone and contacts nothing."""
    os.environ.update(_EMBEDDED_ENVIRONMENT)
    # Huge pages spare tasks and workers most page faults. glibc reads this only as they start.
    os.environ.setdefault("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")
    _make_token()
    import ray
    from ray._private import node, ray_constants, utils

    ray_constants.ENABLE_RAY_CLUSTER = False  # In case Ray was imported before.
    # Even with the dashboard and usage statistics off, Ray starts the dashboard's process, and
    # that asks three cloud metadata addresses where it is. No setting prevents it.
    # The autoscaler's monitor has nothing to do on one machine.
    unstarted = {"start_api_server": DEFAULT, "start_monitor": DEFAULT}
    if not log.isEnabledFor(logging.DEBUG):
        unstarted["start_log_monitor"] = DEFAULT  # It polls the logs even if nobody prints them.
    # Ray then starts its node agent as in a minimal install: sooner, and with no job server.
    as_minimal = patch.object(utils, "get_dashboard_dependency_error", ImportError)
    with patch.multiple(node.Node, **unstarted), as_minimal:
        ray.init(
            address="local",
            include_dashboard=False,
            object_store_memory=_OBJECT_STORE_BYTES,
            _temp_dir=_ray_folder(),
            **_logging_options(),
            **options,
        )


def _logging_options() -> dict[str, Any]:
    verbose = log.isEnabledFor(logging.DEBUG)
    return {"log_to_driver": verbose, "logging_level": logging.INFO if verbose else logging.ERROR}


def address_to_join() -> str | None:
    """An http address is for `submit`, and leaves the other commands on this machine."""
    address = os.environ.get("RAY_ADDRESS", "")
    if address in ("", "local") or address.startswith(("http://", "https://")):
        return None
    if "://" in address:
        raise ConfigError(
            "RAY_ADDRESS",
            f"is {redact(address)}, and Ray Client cannot run a job. Use `seqmill submit`, or on a "
            'node of the cluster "auto".',
        )
    return address


def _join(address: str) -> None:
    import ray

    log.info("Joining the Ray cluster at %s.", address)
    options = _logging_options()
    if s3.variables_for_nodes().keys() - os.environ.keys():  # A submitted job has them already.
        options["runtime_env"] = {"env_vars": s3.variables_for_nodes()}
    try:
        ray.init(address=address, **options)
    except ray.exceptions.AuthenticationError as error:
        refuse_if_older_than_tokens(address)
        raise ConfigError("RAY_AUTH_TOKEN", f"is missing or wrong. {error}") from error
    except (ConnectionError, ValueError) as error:
        raise ConfigError(
            "RAY_ADDRESS", f"is {address}, where no Ray answers. Unset it to run locally."
        ) from error
    except RuntimeError as error:
        # Ray's message has the cluster's versions first, and then those of this process.
        if len(found := re.findall(r"Ray: (\S+)\s+Python: (\S+)", str(error))) != 2:
            raise
        require_supported(found[0][0], f"The cluster at {address}")
        theirs, ours = (f"Ray {own} and Python {python}" for own, python in found)
        raise RayVersionError(
            f"The cluster at {address} has {theirs}, and this command has {ours}. Install the same "
            "versions here, or use `seqmill submit`."
        ) from None


def connect() -> None:
    """Join RAY_ADDRESS, or else start Ray."""
    require_supported(metadata.version("ray"), "This machine")
    from ray._private import ray_constants, utils, worker

    # Ray would print each retry of a task, and the troubles of other people's jobs.
    relay = worker.listen_error_messages if log.isEnabledFor(logging.DEBUG) else lambda *_: None
    # It would also take over SIGTERM twice: to exit with status 15, and in C++ to abort the process
    # three seconds later.
    with (
        patch.object(worker, "listen_error_messages", relay),
        patch.object(utils, "set_sigterm_handler"),
        patch.object(ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True),
    ):
        if address := address_to_join():
            _join(address)
        else:
            log.info("Starting Ray on this machine.")
            start_embedded_ray()
