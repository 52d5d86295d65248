"""Listing the cluster's nodes, and waiting for an autoscaler to add more."""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from seqmill.cluster import ray_internals
from seqmill.cluster.placement import Node, ResourceRequest

log = logging.getLogger(__name__)

# Long enough for an autoscaler, which polls every five seconds, or for a node to restart.
GRACE_SECONDS = 30.0
# How long a job waits for a node that it can do without. The wait needs a limit because a pod that
# no machine has room for looks just like a node that is starting.
OPTIONAL_NODE_SECONDS = 60.0
_POLL_SECONDS = 1
_GROUP_LABEL = "ray.io/node-group"


def on_node(node_id: str) -> dict[str, Any]:
    """Return the options that run a task or actor on the given node, and reserve no CPU."""
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    strategy = NodeAffinitySchedulingStrategy(node_id, soft=False)
    return {"num_cpus": 0, "scheduling_strategy": strategy}


@cache
def _head_can_add_nodes(head_id: str) -> bool:
    import ray

    if head_id == ray.get_runtime_context().get_node_id():
        return ray_internals.monitor_can_add_nodes()
    task = ray.remote(ray_internals.monitor_can_add_nodes).options(**on_node(head_id))
    try:
        return ray.get(task.remote())
    except ray.exceptions.RayError:  # The node checks will report what is wrong with the head.
        return True


def _has_autoscaler(nodes: Sequence[Mapping[str, Any]]) -> bool:
    # Node groups and a monitor are not proof, since a fixed KubeRay cluster has both.
    if not any(_GROUP_LABEL in node["Labels"] for node in nodes) or not ray_internals.has_monitor():
        return False
    heads = (node for node in nodes if ray_internals.HEAD_RESOURCE in node["Resources"])
    return all(_head_can_add_nodes(head["NodeID"]) for head in heads)


def alive_nodes() -> list[Node]:
    import ray

    nodes = [node for node in ray.nodes() if node["Alive"]]
    has_autoscaler = _has_autoscaler(nodes)
    return [
        Node(
            node["NodeID"],
            node["NodeManagerAddress"],
            node["Resources"],
            node["Labels"].get(_GROUP_LABEL, "") if has_autoscaler else "",
        )
        for node in nodes
    ]


def free_nodes() -> list[Node]:
    """Return the live nodes, each with only its unused resources."""
    free = ray_internals.free_resources_by_node()
    return [replace(node, resources=free.get(node.id, {})) for node in alive_nodes()]


def wait_for_room(request: ResourceRequest, count: int, min_wait: float, max_wait: float) -> bool:
    """Ask the autoscaler for room for `count` requests, and return whether they fit in time.

    Ray would wait forever. This waits `min_wait` seconds, or up to `max_wait` while nodes start.
    """
    from ray.util import placement_group, remove_placement_group

    if request.slots(alive_nodes()) >= count:
        return True
    log.info("Waiting for the cluster to have room for %d × (%s).", count, request)
    selectors = [request.label_selector or {}] * count
    reservation = placement_group([request.bundle] * count, bundle_label_selector=selectors)
    started, has_logged = time.monotonic(), False
    deadline = started + min_wait
    try:
        while request.slots(alive_nodes()) < count:
            if ray_internals.has_pending_nodes():
                deadline = max(deadline, time.monotonic() + GRACE_SECONDS)
                if not has_logged:
                    log.info("The autoscaler is adding a node.")
                has_logged = True
            if time.monotonic() > min(deadline, started + max_wait):
                return False
            time.sleep(_POLL_SECONDS)
    finally:
        remove_placement_group(reservation)
    return True
