"""What fits on which node."""

import math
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
    group: str = ""  # Empty unless the cluster has an autoscaler.

    @property
    def cpus(self) -> int:
        return int(self.resources.get("CPU", 0))

    @property
    def gpus(self) -> int:
        return int(self.resources.get("GPU", 0))


def is_autoscaled(nodes: Sequence[Node]) -> bool:
    return any(node.group for node in nodes)


def _amounts(cpus: float, gpus: float, memory_gb: float | None, kinds: Sequence[str]) -> str:
    parts = [f"{cpus:g} CPU{'s' * (cpus != 1)}"]
    parts += [" ".join([f"{gpus:g}", *kinds, f"GPU{'s' * (gpus > 1)}"])] * bool(gpus)
    parts += [f"{memory_gb or 0:,.1f} GB"] * bool(memory_gb)
    return ", ".join(parts)


def describe_nodes(nodes: Sequence[Node]) -> str:
    def describe(node: Node) -> str:
        kinds = [k.removeprefix(_ACCELERATOR) for k in node.resources if k.startswith(_ACCELERATOR)]
        return _amounts(node.cpus, node.gpus, node.resources.get("memory", 0) / _GB, kinds)

    shapes = list(map(describe, nodes))
    return "; ".join(f"{shapes.count(each)} × ({each})" for each in dict.fromkeys(shapes))


@dataclass(frozen=True)
class ResourceRequest:
    """What one task or worker takes."""

    cpus: int = 1
    gpus: float = 0
    memory_gb: float | None = None
    accelerator: str | None = None
    avoided: frozenset[str] = frozenset()  # The ids of nodes.
    avoids_gpu_groups: bool = False

    @classmethod
    def of(cls, stated: StageResources, gpus: float) -> "ResourceRequest":
        return cls(stated.cpus or 1, gpus, stated.memory_gb, stated.accelerator if gpus else None)

    def __str__(self) -> str:
        return _amounts(self.cpus, self.gpus, self.memory_gb, [*filter(None, [self.accelerator])])

    @property
    def bundle(self) -> dict[str, float]:
        amounts = {"CPU": self.cpus, "GPU": self.gpus, "memory": int((self.memory_gb or 0) * _GB)}
        amounts[f"{_ACCELERATOR}{self.accelerator}"] = SMALLEST_GPU_SHARE if self.accelerator else 0
        return {name: amount for name, amount in amounts.items() if amount}

    @property
    def label_selector(self) -> dict[str, str] | None:
        """An autoscaler knows the nodes that it has yet to start only by their group's labels."""
        by_id = {"ray.io/node-id": f"!in({','.join(sorted(self.avoided))})"} if self.avoided else {}
        return by_id | ({"seqmill/gpu": "!true"} if self.avoids_gpu_groups else {}) or None

    def slots(self, nodes: Sequence[Node]) -> int:
        """Return how many fit at once, were the nodes idle."""
        return sum(
            min(
                math.floor(node.resources.get(name, 0) / n + 1e-9)
                for name, n in self.bundle.items()
            )
            for node in nodes
            if node.id not in self.avoided
        )

    def sparing_gpus(self, nodes: Sequence[Node], count: int = 1) -> "ResourceRequest":
        """Keep work that needs no GPU off the nodes with one, if that many fit on the others."""
        avoided = frozenset(node.id for node in nodes if node.gpus)
        sparing = replace(self, avoided=avoided, avoids_gpu_groups=is_autoscaled(nodes))
        return sparing if sparing.slots(nodes) >= count else self

    def widened(self, nodes: Sequence[Node], workers: int) -> "ResourceRequest":
        """Give each worker an even share of its node's CPUs."""
        if self.gpus:
            shares_of_gpus = (n.cpus // min(n.cpus, n.gpus) for n in nodes if self.slots([n]))
            return replace(self, cpus=min(shares_of_gpus, default=self.cpus))
        shares = (replace(self, cpus=n) for n in range(max(node.cpus for node in nodes), 0, -1))
        return next((each for each in shares if each.slots(nodes) >= workers), self)


@dataclass(frozen=True)
class Placement:
    workers: int
    each: ResourceRequest
    awaited: ResourceRequest | None = (
        None  # A worker on a GPU, which an autoscaler has yet to give.
    )
    may_narrow: bool = False  # It has more CPUs than it needs.

    def is_outdated(self, nodes: Sequence[Node]) -> bool:
        """Say whether the workers need placing again: a node is lost, or a GPU has come."""
        has_gpu_come = self.awaited is not None and self.awaited.slots(nodes) > 0
        return has_gpu_come or self.each.slots(nodes) < self.workers


def was_given_gpu() -> bool:
    """Ray hides no GPU from a task, so one that was given none must not look for any."""
    import ray

    return bool(ray.get_gpu_ids())
