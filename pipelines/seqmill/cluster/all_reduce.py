"""A trial of what training does at every step: one sum over workers on the given nodes."""

import time
from collections.abc import Sequence
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from seqmill.cluster import process_group
from seqmill.cluster.placement import Node

_NUMBERS = 4 << 20
_SECONDS = 180


class _Member:
    def listen(self) -> tuple[str, int]:
        self._listener = process_group.listen()
        host, port = self._listener.getsockname()
        return host, port

    def add_up(self, rank: int, size: int, meeting: tuple[str, int]) -> float:
        import torch

        gpu = torch.device("cuda", 0) if ray.get_gpu_ids() else None
        worker_group = process_group.join(
            rank, size, meeting, self._listener if rank == 0 else None, gpu
        )
        for _ in range(2):  # The first also makes the connections.
            numbers = torch.full([_NUMBERS], rank + 1.0, device=worker_group.device)
            started = time.perf_counter()
            lowest, highest = (
                each.item() for each in worker_group.all_reduce_sum(numbers).aminmax()
            )
            seconds = time.perf_counter() - started
            if not lowest == highest == size * (size + 1) / 2:
                raise ArithmeticError(f"the sum over {size} workers came out wrong")
        return numbers.nbytes / seconds


def bytes_per_second(nodes: Sequence[Node], use_gpu: bool) -> float:
    """There is one worker for each entry of `nodes`. A failure raises a RayError."""
    members: list[Any] = [
        ray.remote(_Member)
        .options(
            num_cpus=0,
            num_gpus=int(use_gpu),
            scheduling_strategy=NodeAffinitySchedulingStrategy(node.id, soft=False),
        )
        .remote()
        for node in nodes
    ]
    try:
        meeting = ray.get(members[0].listen.remote(), timeout=_SECONDS)
        sums = [each.add_up.remote(rank, len(nodes), meeting) for rank, each in enumerate(members)]
        return min(ray.get(sums, timeout=_SECONDS))
    finally:
        for each in members:
            ray.kill(each)
