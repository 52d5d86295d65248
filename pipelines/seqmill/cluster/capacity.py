"""The nodes that Ray has, and waiting for more."""

import json
import logging
import time
from dataclasses import replace

from seqmill.cluster.resources import Demand, Node

log = logging.getLogger(__name__)

# An autoscaler looks at the demand every five seconds, and a node that restarts is back as soon.
GRACE_SECONDS = 30.0
_POLL_SECONDS = 1


def alive_nodes() -> list[Node]:
    import ray

    return [
        Node(
            node["NodeID"],
            node["NodeManagerAddress"],
            node["Resources"],
            node["Labels"].get("ray.io/node-group", ""),
        )
        for node in ray.nodes()
        if node["Alive"]
    ]


def free_nodes() -> list[Node]:
    """Return the nodes, each with only what is not taken now."""
    import ray

    free = ray._private.state.available_resources_per_node()
    return [replace(node, resources=free.get(node.id, {})) for node in alive_nodes()]


def _is_a_node_coming() -> bool:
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


def wait_for_room(demand: Demand, count: int, at_least: float, at_most: float) -> bool:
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
            if _is_a_node_coming():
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
