"""Runs jobs' tasks in the test's own process, for tests that need many tasks and nothing of Ray."""

import pickle
from contextlib import contextmanager
from unittest.mock import patch

from seqmill.cluster import Cluster
from seqmill.cluster.placement import Placement, ResourceRequest
from seqmill.engine import exchange


def run_task(function, call):
    """Pickle the arguments and the result as Ray does, so a task shares nothing with the driver."""
    return pickle.loads(pickle.dumps(function(*pickle.loads(pickle.dumps(call)))))


@contextmanager
def tasks_in_process(fan_in=exchange.FAN_IN, run=run_task):
    """Within the block, every command and `Cluster` runs its tasks here, the last one first."""

    def map_here(_, function, calls, stage, use_gpu=False, on_actors=False, show=None):
        return ((index, run(function, calls[index])) for index in reversed(range(len(calls))))

    with (
        patch.multiple(Cluster, connect=lambda _: None, map=map_here),
        patch("ray.get_gpu_ids", list),
        # Any other call to Ray would join whichever cluster last ran on this machine.
        patch("ray.init", side_effect=AssertionError("A task in this process has called Ray.")),
        patch.object(exchange, "FAN_IN", fan_in),
    ):
        yield


@contextmanager
def training_in_process():
    """Within `tasks_in_process`, train networks here too: on one worker, as the task "train"."""
    import torch

    from seqcore.training.worker_group import WorkerGroup

    def run_on_one_worker(work, placement, needs_cuda, scratch, receive):
        def train():
            work(WorkerGroup(torch.device("cpu")), receive)

        list(Cluster().map(train, [()], "train"))

    with (
        patch.object(Cluster, "place", lambda *_: Placement(1, ResourceRequest())),
        patch("seqmill.cluster.training.run_on_workers", run_on_one_worker),
    ):
        yield
