"""Timing one all-reduce between nodes, as training does at every step. `doctor` uses it."""

import time
from collections.abc import Sequence
from typing import Any

import ray

from seqmill.cluster import process_group
from seqmill.cluster.capacity import on_node
from seqmill.cluster.placement import Node

_NUMBERS = 4 << 20
_TIMEOUT_SECONDS = 180


class _Worker:
    def listen(self) -> process_group.Address:
        self._listener = process_group.listen()
        return self._listener.getsockname()

    def measure(self, rank: int, size: int, master: process_group.Address) -> float:
        import torch

        gpu = torch.device("cuda", 0) if ray.get_gpu_ids() else None
        group = process_group.join(rank, size, master, self._listener if rank == 0 else None, gpu)
        for _ in range(2):  # Only the second round counts, since the first opens the connections.
            numbers = torch.full([_NUMBERS], rank + 1.0, device=group.device)
            started = time.perf_counter()
            lowest, highest = map(float, group.all_reduce_sum(numbers).aminmax())
            seconds = time.perf_counter() - started
            if not lowest == highest == size * (size + 1) / 2:
                raise ArithmeticError(f"the sum over {size} workers came out wrong")
        return numbers.nbytes / seconds


def bytes_per_second(nodes: Sequence[Node], use_gpu: bool) -> float:
    """Return the slowest rate among one worker per entry of `nodes`. A failure raises RayError."""
    actor: Any = ray.remote(_Worker)
    workers = [actor.options(num_gpus=int(use_gpu), **on_node(node.id)).remote() for node in nodes]
    try:
        master = ray.get(workers[0].listen.remote(), timeout=_TIMEOUT_SECONDS)
        rates = [each.measure.remote(rank, len(nodes), master) for rank, each in enumerate(workers)]
        return min(ray.get(rates, timeout=_TIMEOUT_SECONDS))
    finally:
        for worker in workers:
            ray.kill(worker)
