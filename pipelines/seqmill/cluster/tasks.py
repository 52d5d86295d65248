"""Running calls as Ray tasks: a bounded number at a time, on whatever nodes there are."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from seqcore.errors import SeqmillError
from seqmill import s3
from seqmill.cluster.capacity import alive_nodes
from seqmill.cluster.resources import Demand
from seqmill.store.cache import release_pins

T = TypeVar("T")
Call = tuple[Any, ...]

_IN_FLIGHT_PER_SLOT = 4
_RETRIES = 5  # After the death of a task's process or node.
_SECONDS_BETWEEN_LOOKS = 2


def _in_task(function: Callable[..., T], call: Call) -> T:
    s3.expect_answers()
    try:
        return function(*call)
    finally:
        release_pins()


def task_options(demand: Demand) -> dict[str, Any]:
    options: dict[str, Any] = {
        "num_cpus": demand.cpus,
        "num_gpus": demand.gpus,
        "memory": demand.bundle.get("memory"),
        "accelerator_type": demand.accelerator,
        # Or a task of a sweep's trial would be held to that trial's own resources.
        "scheduling_strategy": "DEFAULT",
    }
    if demand.avoided:
        options["label_selector"] = {"ray.io/node-id": f"!in({','.join(sorted(demand.avoided))})"}
    return options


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
    settle: Callable[[], Demand],
    most: int | None,
) -> Iterator[tuple[int, T]]:
    """Yield each call's index and result, as they finish.

    `settle` returns what a task is to take from now on, once that fits on some node.
    """
    import ray

    waiting, looked_at = deque(range(len(calls))), -float("inf")
    running: dict[Any, tuple[int, Demand]] = {}
    tasks: dict[Demand, Any] = {}
    try:
        while waiting or running:
            if time.monotonic() - looked_at > _SECONDS_BETWEEN_LOOKS:
                demand, nodes, looked_at = settle(), alive_nodes(), time.monotonic()
                limit = most or _IN_FLIGHT_PER_SLOT * max(demand.slots(nodes), 1)
                if demand not in tasks:
                    tasks[demand] = ray.remote(max_retries=_RETRIES, **task_options(demand))(
                        _in_task
                    )
                # What was meant for nodes that are gone would wait for good.
                stranded = {each for each in tasks if each != demand and not each.slots(nodes)}
                for task in [task for task, (_, own) in running.items() if own in stranded]:
                    ray.cancel(task)
                    waiting.appendleft(running.pop(task)[0])
            while waiting and len(running) < limit:
                index = waiting.popleft()
                running[tasks[demand].remote(function, calls[index])] = index, demand
            for finished in ray.wait(list(running), timeout=_SECONDS_BETWEEN_LOOKS)[0]:
                yield running.pop(finished)[0], _result(finished, stage)
    finally:
        for task in running if ray.is_initialized() else ():
            ray.cancel(task)
