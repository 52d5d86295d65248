import time

import pytest

from seqcore.base.errors import ConfigError
from seqcore.base.work_done import current_listener
from seqmill.cluster import Cluster, ray_internals
from seqmill.config.resources import Resources, StageResources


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


def test_one_machine_that_is_too_small_is_not_called_a_cluster(shared_ray):
    refusal = pytest.raises(ConfigError, match="needs 9 CPUs at once, and this machine has 2 CPUs")
    with Cluster(Resources(clean=StageResources(cpus=9))) as cluster, refusal:
        list(cluster.map(print, [()], "clean"))
