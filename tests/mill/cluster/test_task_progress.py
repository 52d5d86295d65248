import time

import pytest

from seqcore.base.work_done import current_listener
from seqmill.cluster import Cluster, ray_internals


@pytest.mark.parametrize("on_actors", [False, True])
def test_the_driver_learns_how_far_a_running_task_is(shared_ray, tmp_path, on_actors):
    def work(seen):
        while not seen.exists():
            current_listener()(7)
            time.sleep(0.05)
        return "done"

    def show(index, amount):
        shown.append((index, amount))
        (tmp_path / "seen").touch()

    shown = []
    with Cluster() as cluster:
        results = list(cluster.map(work, [(tmp_path / "seen",)], "clean", False, on_actors, show))
    assert results == [(0, "done")]
    assert all(index == 0 and amount and amount % 7 == 0 for index, amount in shown)
    assert ray_internals.values_under("seqmill/progress/", 1) == []
