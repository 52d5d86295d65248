import os

import pytest
import ray

from seqcore.base.errors import MicroBatchError
from seqcore.training.config import TrainConfig
from seqmill.cluster import Cluster, cluster, training
from seqmill.cluster.placement import Node, Placement, ResourceRequest
from workspace import wait_until


@pytest.mark.parametrize(
    ("settings", "gpus", "is_crowded", "expected"),
    [
        ({}, 4, False, (8, 1, True)),
        ({}, 4, True, (3, 1, False)),
        ({"workers": 2}, 4, False, (2, 1, True)),
        ({"device": "cpu"}, 4, False, (1, 0, True)),
        ({}, 0, False, (1, 0, True)),
    ],
)
def test_auto_takes_every_gpu_or_on_a_busy_cluster_the_free_ones(
    monkeypatch, settings, gpus, is_crowded, expected
):
    def nodes(*counts):
        return [Node(str(i), "", {"CPU": 16, "GPU": n}) for i, n in enumerate(counts)]

    monkeypatch.setattr(cluster, "alive_nodes", lambda: nodes(gpus, gpus))
    monkeypatch.setattr(cluster, "free_nodes", lambda: nodes(3, 0))
    monkeypatch.setattr(Cluster, "connect", lambda _: None)
    placement = Cluster().place(TrainConfig(**settings), is_crowded)
    assert (placement.workers, placement.each.gpus, placement.may_narrow) == expected


@pytest.mark.slow
def test_workers_keep_their_priority_and_report_running_out_of_memory(
    shared_ray, tmp_path, monkeypatch
):
    def work(group, send):
        send((os.nice(0), os.environ["GOMP_SPINCOUNT"]))
        raise MicroBatchError(512)

    monkeypatch.delenv("OMP_WAIT_POLICY")
    found = []
    with pytest.raises(MicroBatchError, match="512"):
        training.run_on_workers(
            work, Placement(1, ResourceRequest()), False, tmp_path, found.append
        )
    assert found == [(os.nice(0), "2000")]


@pytest.mark.slow
def test_workers_that_never_start_leave_no_reservation(shared_ray, tmp_path, monkeypatch):
    """Ray Train's controller hears no abort while it waits for room, so it is killed."""

    def reservations():
        return [x for x in ray.util.placement_group_table().values() if x["state"] != "REMOVED"]

    monkeypatch.setattr(Placement, "is_outdated", lambda *_: bool(reservations()))
    monkeypatch.setattr(training, "_SECONDS_TO_STOP", 1)
    wait_until(lambda: not reservations(), 30)
    busy = ray.remote(num_cpus=1)(type("Busy", (), {"ready": lambda _: True})).remote()
    ray.get(busy.ready.remote())
    with pytest.raises(training.NodesChangedError):
        training.run_on_workers(print, Placement(2, ResourceRequest()), False, tmp_path, print)
    ray.kill(busy)
    wait_until(lambda: not reservations(), 20)
