"""Running calls as Ray tasks, a bounded number at a time, on nodes that may come and go."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from seqcore.base.errors import SeqmillError
from seqcore.base.native_library import first_build_failure, report_build_failure
from seqmill.cluster.capacity import alive_nodes
from seqmill.cluster.placement import ResourceRequest
from seqmill.cluster.task_progress import ProgressBoard, posting
from seqmill.store import s3
from seqmill.store.cache import release_pins

T = TypeVar("T")
Call = tuple[Any, ...]

IN_FLIGHT_PER_SLOT = 4
RETRIES = 5  # How often a call is retried after its process or node dies.
POLL_SECONDS = 2
_WAIT_SECONDS = 0.1


class KeptDyingError(SeqmillError):
    """A call's process died each time that it was tried. `index` is its place among the calls."""

    def __init__(self, message: str, index: int | None = None) -> None:
        super().__init__(message)
        self.index = index


def in_worker(function: Callable[..., T], call: Call, progress_key: str) -> tuple[T, str | None]:
    """Return the result, and any warning about native code, which only the driver can show."""
    s3.expect_answers()
    try:
        with posting(progress_key):
            return function(*call), first_build_failure()
    finally:
        release_pins()


def ray_options(request: ResourceRequest) -> dict[str, Any]:
    return {
        "num_cpus": request.cpus,
        "num_gpus": request.gpus,
        "memory": request.bundle.get("memory"),
        "accelerator_type": request.accelerator,
        "label_selector": request.label_selector,
        # Without this, the work of a sweep's trial could use only that trial's own resources.
        "scheduling_strategy": "DEFAULT",
    }


def result_of(finished: Any, stage: str, index: int | None) -> Any:
    import ray

    try:
        result, build_failure = ray.get(finished)
    except ray.exceptions.RayTaskError as error:
        # Errors that are written for the user are raised without Ray's wrapping.
        raise error.cause if isinstance(error.cause, SeqmillError | OSError) else error from None
    except ray.exceptions.RayError as error:
        message = (
            f"A task of {stage} kept dying. If it ran out of memory, set resources.{stage}."
            "memory_gb or, unless it runs a model, lower data.chunk_lines. Finished work is kept."
        )
        raise KeptDyingError(f"{message}\n{error}", index) from None
    report_build_failure(build_failure)
    return result


def finished_among(tasks: list[Any]) -> list[Any]:
    """Wait briefly for an eighth of the tasks, and return those that have finished.

    Each `ray.wait` goes through the whole list, so one call for each task would cost the driver
    time in proportion to the tasks times the cluster's slots.
    """
    import ray

    return ray.wait(tasks, num_returns=math.ceil(len(tasks) / 8), timeout=_WAIT_SECONDS)[0]


def run_tasks(
    function: Callable[..., T],
    calls: Sequence[Call],
    stage: str,
    current_request: Callable[[], ResourceRequest],
    max_tasks: int | None,
    board: ProgressBoard,
) -> Iterator[tuple[int, T]]:
    """Yield each call's index and result, in the order in which they finish.

    `current_request` is polled for the resources of new tasks. It blocks until they fit on a node.
    """
    import ray

    waiting, polled_at = deque(range(len(calls))), -math.inf
    running: dict[Any, tuple[int, ResourceRequest]] = {}
    remotes: dict[ResourceRequest, Any] = {}
    try:
        while waiting or running:
            if time.monotonic() - polled_at > POLL_SECONDS:
                request, nodes, polled_at = current_request(), alive_nodes(), time.monotonic()
                slots = max(request.slots(nodes), 1)
                if request not in remotes:
                    remotes[request] = ray.remote(max_retries=RETRIES, **ray_options(request))(
                        in_worker
                    )
                # A task that fits on none of the remaining nodes would wait forever.
                stranded = {old for old in remotes if old != request and not old.slots(nodes)}
                for task in [task for task, (_, asked) in running.items() if asked in stranded]:
                    ray.cancel(task)
                    waiting.appendleft(running.pop(task)[0])
            while waiting and len(running) < (max_tasks or IN_FLIGHT_PER_SLOT * slots):
                index = waiting.popleft()
                task = remotes[request].remote(function, calls[index], board.key(index))
                running[task] = index, request
            board.read()
            for finished in finished_among(list(running)):
                index = running.pop(finished)[0]
                yield index, result_of(finished, stage, index)
    finally:
        for task in running if ray.is_initialized() else ():
            ray.cancel(task)
