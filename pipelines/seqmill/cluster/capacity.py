"""The nodes that Ray has, and waiting for more."""

import json
import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from seqmill.cluster.placement import Node, ResourceRequest

log = logging.getLogger(__name__)

# An autoscaler looks at the demand every five seconds, and a node that restarts is back as soon.
GRACE_SECONDS = 30.0
# How long a job that can do without a GPU waits for one. A pod that no machine has room for looks
# just like a node that is starting.
OPTIONAL_GPU_SECONDS = 60.0
_POLL_SECONDS = 1
_GROUP = "ray.io/node-group"
_HEAD = "node:__internal_head__"
_MONITOR_KEY = b"AutoscalerMetricsAddress"  # Each of Ray's monitors writes it as it starts.


def _monitor_only_watches() -> bool:
    """On the head, say whether Ray started its monitor with no autoscaling configuration."""
    import psutil
    import ray

    node: Any = ray._private.worker._global_node
    logs = f"--logs-dir={node.get_logs_dir_path()}"
    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or []
        is_monitor = any("/autoscaler/" in each and each.endswith("/monitor.py") for each in words)
        if is_monitor and logs in words:
            return not any(each.startswith("--autoscaling-config") for each in words)
    return False  # KubeRay's autoscaler runs in a container of its own.


@cache
def _monitor_can_add_nodes(head_id: str) -> bool:
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    if head_id == ray.get_runtime_context().get_node_id():
        return not _monitor_only_watches()
    on_head = NodeAffinitySchedulingStrategy(head_id, soft=False)
    task = ray.remote(_monitor_only_watches).options(num_cpus=0, scheduling_strategy=on_head)
    try:
        return not ray.get(task.remote())
    except ray.exceptions.RayError:  # The check of each node will say what is wrong there.
        return True


def _has_autoscaler(nodes: Sequence[Mapping[str, Any]]) -> bool:
    """KubeRay gives groups to a fixed cluster too, where Ray's monitor runs only to report."""
    from ray.experimental.internal_kv import _internal_kv_get

    if not any(_GROUP in node["Labels"] for node in nodes) or not _internal_kv_get(_MONITOR_KEY):
        return False
    return all(_monitor_can_add_nodes(n["NodeID"]) for n in nodes if _HEAD in n["Resources"])


def alive_nodes() -> list[Node]:
    import ray

    nodes = [node for node in ray.nodes() if node["Alive"]]
    has_groups = _has_autoscaler(nodes)
    return [
        Node(
            node["NodeID"],
            node["NodeManagerAddress"],
            node["Resources"],
            node["Labels"].get(_GROUP, "") if has_groups else "",
        )
        for node in nodes
    ]


def free_nodes() -> list[Node]:
    """Return the nodes, each with only what is not taken now."""
    import ray

    free = ray._private.state.available_resources_per_node()
    return [replace(node, resources=free.get(node.id, {})) for node in alive_nodes()]


def is_a_node_coming() -> bool:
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


def wait_for_room(demand: ResourceRequest, count: int, at_least: float, at_most: float) -> bool:
    """Ask for that many, and wait while an autoscaler is adding nodes. Say whether they now fit.

    Ray itself would wait for good. The limits are in seconds.
    """
    from ray.util import placement_group, remove_placement_group

    if demand.slots(alive_nodes()) >= count:
        return True
    log.info("Waiting for the cluster to have room for %d × (%s).", count, demand)
    asked = placement_group([demand.bundle] * count)
    started, has_told = time.monotonic(), False
    deadline = started + at_least
    try:
        while demand.slots(alive_nodes()) < count:
            if is_a_node_coming():
                deadline = max(deadline, time.monotonic() + GRACE_SECONDS)
                if not has_told:
                    log.info("The autoscaler is adding a node.")
                has_told = True
            if time.monotonic() > min(deadline, started + at_most):
                return False
            time.sleep(_POLL_SECONDS)
    finally:
        remove_placement_group(asked)
    return True
