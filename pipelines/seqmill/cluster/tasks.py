"""Running calls as Ray tasks: a bounded number at a time, on whatever nodes there are."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from seqcore.base.errors import SeqmillError
from seqmill.cluster.capacity import alive_nodes
from seqmill.cluster.placement import ResourceRequest
from seqmill.store import s3
from seqmill.store.cache import release_pins

T = TypeVar("T")
Call = tuple[Any, ...]

_IN_FLIGHT_PER_SLOT = 4
# Ray ends a process after one task on a GPU, and a new one takes seconds to load a model.
_CALLS_PER_GPU_TASK = 16
_RETRIES = 5  # After the death of a task's process or node.
_SECONDS_BETWEEN_LOOKS = 2


def _in_task(function: Callable[..., T], calls: Sequence[Call]) -> list[T]:
    s3.expect_answers()
    try:
        return [function(*call) for call in calls]
    finally:
        release_pins()


def _task_for(demand: ResourceRequest) -> Any:
    import ray

    return ray.remote(  # type: ignore[call-overload]
        num_cpus=demand.cpus,
        num_gpus=demand.gpus,
        memory=demand.bundle.get("memory"),
        accelerator_type=demand.accelerator,
        label_selector=demand.label_selector,
        max_retries=_RETRIES,
        # Or a task of a sweep's trial would be held to that trial's own resources.
        scheduling_strategy="DEFAULT",
    )(_in_task)


def _result(finished: Any, stage: str) -> Any:
    import ray

    try:
        return ray.get(finished)
    except ray.exceptions.RayTaskError as error:
        # The task's own error is for the user to read, without Ray's wrapping.
        raise error.cause if isinstance(error.cause, SeqmillError | OSError) else error from None
    except ray.exceptions.RayError as error:
        raise SeqmillError(
            f"A task of {stage} kept dying. If it ran out of memory, set resources.{stage}."
            f"memory_gb, or lower data.chunk_lines. Finished work is kept.\n{error}"
        ) from None


def run_tasks(
    function: Callable[..., T],
    calls: Sequence[Call],
    stage: str,
    settle: Callable[[], ResourceRequest],
    most: int | None,
) -> Iterator[tuple[int, T]]:
    """Yield each call's index and result, as they finish.

    `settle` returns what a task is to take from now on, once that fits on some node.
    """
    import ray

    waiting, looked_at = deque(range(len(calls))), -float("inf")
    running: dict[Any, tuple[list[int], ResourceRequest]] = {}
    tasks: dict[ResourceRequest, Any] = {}
    try:
        while waiting or running:
            if time.monotonic() - looked_at > _SECONDS_BETWEEN_LOOKS:
                demand, nodes, looked_at = settle(), alive_nodes(), time.monotonic()
                slots = max(demand.slots(nodes), 1)
                if demand not in tasks:
                    tasks[demand] = _task_for(demand)
                # What was meant for nodes that are gone would wait for good.
                stranded = {each for each in tasks if each != demand and not each.slots(nodes)}
                for task in [task for task, (_, own) in running.items() if own in stranded]:
                    ray.cancel(task)
                    waiting.extendleft(running.pop(task)[0])
            while waiting and len(running) < (most or _IN_FLIGHT_PER_SLOT * slots):
                count = (
                    min(math.ceil(len(waiting) / slots), _CALLS_PER_GPU_TASK) if demand.gpus else 1
                )
                indexes = [waiting.popleft() for _ in range(count)]
                task = tasks[demand].remote(function, [calls[index] for index in indexes])
                running[task] = indexes, demand
            for finished in ray.wait(list(running), timeout=_SECONDS_BETWEEN_LOOKS)[0]:
                yield from zip(running.pop(finished)[0], _result(finished, stage), strict=True)
    finally:
        for task in running if ray.is_initialized() else ():
            ray.cancel(task)
