"""Every use of Ray's private or experimental parts, each with the reason why it is needed.

These parts may change in any release, so pyproject.toml allows one minor version of Ray. Check this
file before allowing another. Ray is slow to import, so only the functions import it.
"""

import atexit
import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seqmill.base.patching import override_attributes

if TYPE_CHECKING:
    from ray.actor import ActorHandle
    from ray.job_submission import JobSubmissionClient
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

HEAD_RESOURCE = "node:__internal_head__"  # Nothing else in `ray.nodes()` marks the head.
_USUAL_START_SECONDS = 10
_IDLE_AGENT = "/bin/sh -c 'read line'"  # It ignores the flags that the raylet adds.

_PRINT_HEAD_VERSION = """
import sys, ray
from ray._common.usage.usage_lib import get_cluster_metadata
from ray._private.services import canonicalize_bootstrap_address

head = ray._raylet.GcsClient(address=canonicalize_bootstrap_address(sys.argv[1]))
print(get_cluster_metadata(head)["ray_version"])
"""


def _do_nothing(*_: object, **__: object) -> None:
    pass


def default_temp_folder() -> Path:
    """Return Ray's temporary folder. The public API gives it only after Ray has started."""
    from ray._common.utils import get_default_ray_temp_dir

    return Path(get_default_ray_temp_dir()).absolute()


@contextmanager
def _without_dashboard_agent() -> Iterator[None]:
    """Start the block's raylet without the agent that serves metrics, logs and submitted jobs.

    A raylet insists on a command for it, and waits for its ports. So a shell stands in, which
    ends when the raylet closes its stdin, and each port is noted as unused.
    """
    from ray._private import services, utils

    raylet: Any = import_module("ray._raylet")
    start_process, agent = services.start_ray_process, "--dashboard_agent_command"

    def start(command: list[str], *arguments: Any, **options: Any) -> Any:
        flags = dict(word.partition("=")[::2] for word in command)
        if agent in flags:
            command = [
                f"{agent}={_IDLE_AGENT}" if word.startswith(agent) else word for word in command
            ]
            for port in ("METRICS_AGENT", "METRICS_EXPORT", "DASHBOARD_AGENT_LISTEN"):
                name = getattr(raylet, f"{port}_PORT_NAME")
                raylet.persist_port(flags["--session_dir"], flags["--node_id"], name, -1)
        return start_process(command, *arguments, **options)

    # This saves importing the dashboard's libraries, only to learn which agent to start.
    as_minimal_install = override_attributes(utils, get_dashboard_dependency_error=ImportError)
    with as_minimal_install, override_attributes(services, start_ray_process=start):
        yield


@contextmanager
def _without_unneeded_processes(keep_log_monitor: bool) -> Iterator[None]:
    """Start the block's Ray node without the processes that a cluster for one job does not need."""
    from ray._private import node

    # The dashboard's process asks three cloud metadata addresses which cloud it is on, and Ray
    # starts it even with the dashboard and usage statistics off. The autoscaler's monitor is idle
    # on fixed nodes, and the log monitor polls the logs even if nobody prints them.
    skipped = {"start_api_server": _do_nothing, "start_monitor": _do_nothing}
    if not keep_log_monitor:
        skipped["start_log_monitor"] = _do_nothing
    with override_attributes(node.Node, **skipped), _without_dashboard_agent():
        yield


@contextmanager
def _with_agent_port_reserved() -> Iterator[None]:
    """Tell the block's raylet the port of its runtime environment agent in advance.

    Otherwise it waits a fixed 15 seconds for the agent to pick one, and then aborts. On a busy
    machine or a network disk, the agent can take longer than that to import Ray.
    """
    from ray._private.node import Node

    start_raylet = Node.start_raylet

    def start(node: Any, *arguments: Any, **options: Any) -> None:
        # This socket never listens. So the agent can bind the same port, with SO_REUSEADDR,
        # while the system gives it to nobody else.
        family, *_, address = socket.getaddrinfo(node.node_ip_address, 0)[0]
        holder = socket.socket(family)
        atexit.register(holder.close)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(address)
        node._ray_params.runtime_env_agent_port = holder.getsockname()[1]
        start_raylet(node, *arguments, **options)

    with override_attributes(Node, start_raylet=start):
        yield


@contextmanager
def _noticing_the_raylet_at_once() -> Iterator[None]:
    """Poll for the block's new node often. Ray looks only once a second."""
    from ray._private import services
    from ray._raylet import GcsClient  # type: ignore[attr-defined]

    get_node = services.get_node

    def get_node_when_up(address: str, node_id: str) -> Any:
        head, deadline = GcsClient(address=address), time.monotonic() + _USUAL_START_SECONDS
        while not head.get_all_node_info() and time.monotonic() < deadline:
            time.sleep(0.02)
        return get_node(address, node_id)

    with override_attributes(services, get_node=get_node_when_up):
        yield


def usable_cpus() -> int:
    """Return Ray's count, which heeds a container's quota, but at most the cores we may run on.

    Ray ignores `taskset` and a scheduler's binding, so threads would take turns on too few cores.
    """
    from ray._private.utils import get_num_cpus

    return min(int(get_num_cpus(override_docker_cpu_warning=True)), len(os.sched_getaffinity(0)))


def init_on_loopback(temp_folder: Path, **options: Any) -> None:
    """Start a local Ray that listens only on loopback."""
    import ray
    from ray._private import ray_constants

    # Ray reads the matching variable on import, and the caller may have imported Ray already.
    ray_constants.ENABLE_RAY_CLUSTER = False
    options = {"num_cpus": usable_cpus()} | options
    with (
        _without_unneeded_processes(options["log_to_driver"]),
        _with_agent_port_reserved(),
        _noticing_the_raylet_at_once(),
    ):
        ray.init(address="local", include_dashboard=False, _temp_dir=str(temp_folder), **options)


@contextmanager
def running_node(ip: str, head: str | None, **options: Any) -> Iterator[str]:
    """Run a node that joins `head`, or else is a head, and yield the cluster's address.

    The system picks every port. `ray start` has fixed ones, which two jobs on one machine would
    both take, and no option turns off its dashboard process or its Ray Client server.
    """
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    parameters = RayParams(node_ip_address=ip, gcs_address=head, include_dashboard=False, **options)
    with _without_unneeded_processes(keep_log_monitor=True), _with_agent_port_reserved():
        node = Node(parameters, head=not head, shutdown_at_exit=False)
    try:
        yield node.address
    finally:
        node.kill_all_processes(check_alive=False, allow_graceful=True, wait=True)


@contextmanager
def without_driver_hooks(print_errors: bool) -> Iterator[None]:
    """Keep a `ray.init` in the block from taking over this process's SIGTERM and stdout."""
    from ray._private import ray_constants, utils, worker

    with ExitStack() as stack:
        # Ray's Python handler exits with status 15, and its C++ one aborts three seconds later.
        stack.enter_context(override_attributes(utils, set_sigterm_handler=_do_nothing))
        stack.enter_context(
            override_attributes(ray_constants, RAY_DISABLE_FAILURE_SIGNAL_HANDLER=True)
        )
        # This thread prints each retry of a task, and cluster-wide errors that other jobs cause.
        # It writes to stdout, where results go, and ignores `log_to_driver` and `logging_level`.
        if not print_errors:
            stack.enter_context(override_attributes(worker, listen_error_messages=_do_nothing))
        yield


def head_version_without_token(address: str, timeout: float) -> str:
    """Return a cluster's version of Ray, which `ray.init` hides if the cluster predates tokens."""
    return subprocess.run(  # Ray reads RAY_AUTH_MODE only once in each process.
        [sys.executable, "-c", _PRINT_HEAD_VERSION, address],
        env=os.environ | {"RAY_AUTH_MODE": "disabled"},
        capture_output=True,
        check=True,
        text=True,
        timeout=timeout,
    ).stdout.split()[-1]


def jobs_server_version(client: "JobSubmissionClient") -> str:
    """Return the server's version of Ray. The public `get_version` gives that of the Jobs API."""
    return str(client._server_ray_version)


def free_resources_by_node() -> dict[str, dict[str, float]]:
    """Return each node's unused resources. The public `available_resources` gives only the sum."""
    from ray._private.state import available_resources_per_node

    return available_resources_per_node()


# Ray's key-value store is private too. An actor could carry the values, but costs a process.


def put_value(key: str, value: str) -> None:
    from ray.experimental.internal_kv import _internal_kv_put

    _internal_kv_put(key, value)


def delete_value(key: str) -> None:
    from ray.experimental.internal_kv import _internal_kv_del

    _internal_kv_del(key)


def values_under(prefix: str, limit: int) -> list[tuple[str, str]]:
    from ray.experimental.internal_kv import _internal_kv_get, _internal_kv_list

    values = ((key, _internal_kv_get(key)) for key in _internal_kv_list(prefix)[:limit])
    return [(key.decode(), value.decode()) for key, value in values if value]


# Ray has no public way to ask whether it has an autoscaler, or what that autoscaler is doing.


def has_monitor() -> bool:
    """Return whether an autoscaler's monitor has started. Every monitor writes this key."""
    from ray.experimental.internal_kv import _internal_kv_get

    return bool(_internal_kv_get(b"AutoscalerMetricsAddress"))


def monitor_can_add_nodes() -> bool:
    """Return whether the monitor has an autoscaling configuration. Call this on the head."""
    import psutil
    import ray

    node: Any = ray._private.worker._global_node
    logs_option = f"--logs-dir={node.get_logs_dir_path()}"
    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or []
        is_monitor = any("/autoscaler/" in word and word.endswith("/monitor.py") for word in words)
        if is_monitor and logs_option in words:
            return any(word.startswith("--autoscaling-config") for word in words)
    return True  # KubeRay's autoscaler runs in a container of its own.


def has_pending_nodes() -> bool:
    """Return whether the autoscaler is starting a node."""
    import ray
    from ray._private.ray_constants import DEBUG_AUTOSCALING_STATUS
    from ray.autoscaler.v2.sdk import get_cluster_status
    from ray.autoscaler.v2.utils import is_autoscaler_v2
    from ray.experimental.internal_kv import _internal_kv_get

    if is_autoscaler_v2():
        report = vars(get_cluster_status(ray.get_runtime_context().gcs_address))
    else:
        status = json.loads(_internal_kv_get(DEBUG_AUTOSCALING_STATUS) or "{}")
        report = status.get("autoscaler_report", {})
    return bool(report.get("pending_launches") or report.get("pending_nodes"))


def controller_callback(recipient: "ActorHandle") -> Any:
    """Return a callback for Ray Train that tells `recipient` its controller and placement groups.

    Only the controller can end the workers, and Ray Train gives no handle to it. It hears no abort
    while it waits for a placement group, and if it is killed, Ray keeps that group reserved.
    """
    import ray
    from ray.train.v2._internal.execution.callback import ControllerCallback

    def reserve(**options: Any) -> Any:
        group = ray.util.placement_group(**options)
        recipient.add_reservation.remote(group)
        return group

    class ShareController(ControllerCallback):
        def after_controller_start(self, train_run_context: object) -> None:
            from ray.train.v2._internal.execution.worker_group import worker_group

            worker_group.placement_group = reserve
            recipient.set_controller.remote(ray.get_runtime_context().current_actor)
            # A finished controller can hang forever in Ray's C++ destructors, so skip them.
            atexit.register(os._exit, 0)

    return ShareController()


def abort_training(controller: "ActorHandle") -> None:
    """Ask Ray Train's controller to end its workers. Ray itself does so only on Ctrl-C."""
    controller.abort.remote()


def create_trainer(train_loop: Callable[[], None], **configs: Any) -> "DataParallelTrainer":
    """Return a Ray Train trainer without two default callbacks that each start a process."""
    from ray._private.services import get_webui_url_from_internal_kv
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    unused = {"DatasetsCallback"}  # It serves Ray Data, which seqmill does not use.
    # In a worker, such as a sweep's trial, `get_dashboard_url` gives a URL even if there is none.
    if not get_webui_url_from_internal_kv():
        # Without a dashboard, this callback delays the end of training by twelve seconds.
        unused.add("PlacementGroupCleanerCallback")

    class Trainer(DataParallelTrainer):
        def _create_default_callbacks(self) -> list[Any]:
            callbacks = super()._create_default_callbacks()
            return [callback for callback in callbacks if type(callback).__name__ not in unused]

    return Trainer(train_loop, **configs)
