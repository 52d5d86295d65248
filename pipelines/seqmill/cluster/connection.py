"""Starting an embedded Ray on this machine, or joining a cluster."""

import atexit
import logging
import os
import re
import secrets
import shlex
import shutil
import sys
import tempfile
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from seqcore.base.errors import ConfigError
from seqmill.base.addresses import is_web
from seqmill.base.credentials import redact
from seqmill.cluster import ray_internals
from seqmill.cluster.ray_version import (
    RayVersionError,
    refuse_if_older_than_tokens,
    require_supported,
)
from seqmill.store import s3

log = logging.getLogger(__name__)

ON_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
# The processes of a Ray that seqmill starts inherit these variables.
_NODE_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "1",
    # Without a dashboard nothing reads these metrics, and each report would interrupt training.
    "RAY_TRAIN_METRICS_ENABLED": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
    # A raylet ends if its agent has not answered in this time. Ray allows 30 seconds, which on a
    # busy machine can be less than the agent needs to import Ray.
    "RAY_agent_register_timeout_ms": "300000",
}
# Only manifests pass through Ray's object store.
OBJECT_STORE_BYTES = 256 << 20
# A socket's path has at most 103 bytes on macOS, and Ray adds up to 64 to its folder's path.
_LONGEST_RAY_FOLDER = 39
_SHORT_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm")


def _make_token() -> None:
    """Create Ray's token file. Ray would do so on its first start, but with a notice on stderr."""
    with suppress(OSError, RuntimeError):
        (folder := Path.home() / ".ray").mkdir(mode=0o700, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=folder) as file:
            print(secrets.token_hex(32), end="", file=file, flush=True)
            os.link(file.name, folder / "auth_token")


def short_enough_for_sockets(folder: Path) -> Path:
    """Return a temporary folder for Ray, or a short link to it if its path is too long."""
    if len(bytes(folder)) <= _LONGEST_RAY_FOLDER:
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    for short in _SHORT_FOLDERS:
        with suppress(OSError):
            link = Path(tempfile.mkdtemp(prefix="seqmill-", dir=short), "ray")
            atexit.register(shutil.rmtree, link.parent, ignore_errors=True)
            link.symlink_to(folder)
            return link
    raise ConfigError(
        "TMPDIR",
        f"is too long for Ray's sockets, and {_SHORT_FOLDERS[0]} cannot be written. Set RAY_TMPDIR "
        "to a folder with a short path.",
    )


def set_node_environment() -> None:
    os.environ.update(_NODE_ENVIRONMENT)
    # Huge pages save workers most page faults. glibc reads this only when a process starts.
    os.environ.setdefault("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")
    # At Ray's own low priority, a worker on a busy machine takes minutes just to start.
    os.environ.setdefault("RAY_worker_niceness", "0")


def start_embedded_ray(**options: Any) -> None:
    """Start a Ray that listens only on loopback and contacts no other host."""
    set_node_environment()
    os.environ.update(ON_LOOPBACK)
    _make_token()
    # Ray puts this path into a shell command as it is, so with a space no training worker starts.
    if (quoted := shlex.quote(sys.executable)) != sys.executable:
        options["runtime_env"] = {"py_executable": quoted}
    folder = short_enough_for_sockets(ray_internals.default_temp_folder())
    ray_internals.init_on_loopback(
        folder, object_store_memory=OBJECT_STORE_BYTES, **_logging_options(), **options
    )


def _logging_options() -> dict[str, Any]:
    verbose = log.isEnabledFor(logging.DEBUG)
    return {"log_to_driver": verbose, "logging_level": logging.INFO if verbose else logging.ERROR}


def address_to_join() -> str | None:
    """Return RAY_ADDRESS, or None to run locally. An HTTP address is meant for `submit` only."""
    address = os.environ.get("RAY_ADDRESS", "")
    if address in ("", "local") or is_web(address):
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
        versions = re.findall(r"Ray: (\S+)\s+Python: (\S+)", str(error))
        if len(versions) != 2:
            raise
        require_supported(versions[0][0], f"The cluster at {address}")
        remote, local = ("Ray {} and Python {}".format(*pair) for pair in versions)
        raise RayVersionError(
            f"The cluster at {address} has {remote}, and this command has {local}. Install the "
            "same versions here, or use `seqmill submit`."
        ) from None


def connect() -> None:
    """Join RAY_ADDRESS, or else start Ray."""
    require_supported(metadata.version("ray"), "This machine")
    with ray_internals.without_driver_hooks(print_errors=log.isEnabledFor(logging.DEBUG)):
        if address := address_to_join():
            _join(address)
        else:
            log.info("Starting Ray on this machine.")
            start_embedded_ray()
