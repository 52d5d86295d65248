"""Nodes, requests for resources, and the arithmetic of which requests fit on which nodes."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from seqmill.config.resources import SMALLEST_GPU_SHARE, StageResources

_ACCELERATOR = "accelerator_type:"
_GB = 10**9


@dataclass(frozen=True)
class Node:
    id: str
    address: str
    resources: Mapping[str, float]
    group: str = ""  # The autoscaler's node group. It is empty if there is no autoscaler.

    def __str__(self) -> str:
        memory_gb = self.resources.get("memory", 0) / _GB
        return _describe(self.cpus, self.gpus, memory_gb, self.accelerators)

    @property
    def cpus(self) -> int:
        return int(self.resources.get("CPU", 0))

    @property
    def gpus(self) -> int:
        return int(self.resources.get("GPU", 0))

    @property
    def memory(self) -> float:
        """The bytes that Ray has for tasks, and for its store of objects, which stays empty."""
        return sum(self.resources.get(name, 0) for name in ("memory", "object_store_memory"))

    @property
    def accelerators(self) -> list[str]:
        return [k.removeprefix(_ACCELERATOR) for k in self.resources if k.startswith(_ACCELERATOR)]


def is_autoscaled(nodes: Sequence[Node]) -> bool:
    return any(node.group for node in nodes)


def _describe(cpus: float, gpus: float, memory_gb: float | None, kinds: Sequence[str]) -> str:
    parts = [f"{cpus:g} {'CPU' if cpus == 1 else 'CPUs'}"]
    if gpus:
        parts.append(" ".join([f"{gpus:g}", *kinds, "GPUs" if gpus > 1 else "GPU"]))
    if memory_gb:
        parts.append(f"{memory_gb:,.1f} GB")
    return ", ".join(parts)


def describe_nodes(nodes: Sequence[Node]) -> str:
    return "; ".join(f"{n} × ({shape})" for shape, n in Counter(map(str, nodes)).items())


@dataclass(frozen=True)
class ResourceRequest:
    """The resources that one task or training worker needs."""

    cpus: int = 1
    gpus: float = 0
    memory_gb: float | None = None
    accelerator: str | None = None
    avoided: frozenset[str] = frozenset()  # The ids of the nodes that it must not run on.
    avoids_gpu_groups: bool = False
    confined_to: frozenset[str] = frozenset()  # If set, the ids of the only nodes that it may use.

    @classmethod
    def of(cls, stated: StageResources, gpus: float) -> "ResourceRequest":
        return cls(stated.cpus or 1, gpus, stated.memory_gb, stated.accelerator if gpus else None)

    def __str__(self) -> str:
        return _describe(self.cpus, self.gpus, self.memory_gb, [*filter(None, [self.accelerator])])

    @property
    def bundle(self) -> dict[str, float]:
        amounts = {"CPU": self.cpus, "GPU": self.gpus, "memory": int((self.memory_gb or 0) * _GB)}
        amounts[f"{_ACCELERATOR}{self.accelerator}"] = SMALLEST_GPU_SHARE if self.accelerator else 0
        return {name: amount for name, amount in amounts.items() if amount}

    @property
    def label_selector(self) -> dict[str, str] | None:
        """Ray's selector for the allowed nodes. An unstarted node has only its group's labels."""
        operator, ids = ("in", self.confined_to) if self.confined_to else ("!in", self.avoided)
        by_id = {"ray.io/node-id": f"{operator}({','.join(sorted(ids))})"} if ids else {}
        return by_id | ({"seqmill/gpu": "!true"} if self.avoids_gpu_groups else {}) or None

    def slots(self, nodes: Sequence[Node]) -> int:
        """Return how many such requests would fit on the nodes at once, if they were idle."""
        needs = self.bundle.items()
        return sum(
            min(math.floor(node.resources.get(name, 0) / amount + 1e-9) for name, amount in needs)
            for node in nodes
            if (node.id in self.confined_to if self.confined_to else node.id not in self.avoided)
        )

    def off_gpu_nodes(self, nodes: Sequence[Node]) -> "ResourceRequest":
        avoided = frozenset(node.id for node in nodes if node.gpus)
        return replace(self, avoided=avoided, avoids_gpu_groups=is_autoscaled(nodes))

    def sparing_gpus(self, nodes: Sequence[Node], count: int = 1) -> "ResourceRequest":
        """Return a request that avoids GPU nodes, if `count` of them fit on the other nodes."""
        sparing = self.off_gpu_nodes(nodes)
        return sparing if sparing.slots(nodes) >= count else self

    def for_data_tasks(self, nodes: Sequence[Node], tasks: int) -> "ResourceRequest":
        """Return a request that avoids GPU nodes, unless the other nodes have too few CPUs.

        They have too few if they cannot run the tasks at once, and have under half of all slots.
        An autoscaler would keep a busy GPU node, and start more for a backlog. So there, tasks use
        only the GPU nodes that are up, and only if they fit on no other node.
        """
        if not is_autoscaled(nodes):
            return self.sparing_gpus(nodes, min(tasks, math.ceil(self.slots(nodes) / 2)))
        if (sparing := self.off_gpu_nodes(nodes)).slots(nodes):
            return sparing
        return replace(self, confined_to=frozenset(node.id for node in nodes))

    def widened(self, nodes: Sequence[Node], workers: int) -> "ResourceRequest":
        """Return a request that gives each of the workers an even share of its node's CPUs."""
        if self.gpus:
            cpus_per_gpu = (n.cpus // min(n.cpus, n.gpus) for n in nodes if self.slots([n]))
            return replace(self, cpus=min(cpus_per_gpu, default=self.cpus))
        shares = (replace(self, cpus=n) for n in range(max(node.cpus for node in nodes), 0, -1))
        return next((each for each in shares if each.slots(nodes) >= workers), self)


@dataclass(frozen=True)
class Placement:
    workers: int
    each: ResourceRequest  # The resources of each training worker.
    awaited: ResourceRequest | None = None  # What each will get once an autoscaler adds a GPU.
    may_narrow: bool = False  # Whether fewer workers, or fewer CPUs for each, would do.

    def is_outdated(self, nodes: Sequence[Node]) -> bool:
        """Return whether the workers need placing again, as a node is lost or a GPU has come."""
        has_gpu_come = self.awaited is not None and self.awaited.slots(nodes) > 0
        return has_gpu_come or self.each.slots(nodes) < self.workers


def was_given_gpu() -> bool:
    """Return whether Ray assigned this task a GPU. A task without one can still see the GPUs."""
    import ray

    return bool(ray.get_gpu_ids())
