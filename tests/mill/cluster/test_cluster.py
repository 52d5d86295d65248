import time
from itertools import pairwise

import pytest

from seqmill.cluster import Cluster, ray_internals
from seqmill.config.resources import Resources, StageResources
from workspace import computed, numbered_pairs


def test_tasks_get_what_their_stage_states_and_only_so_many_run(shared_ray):
    def held(seconds):
        import ray

        started = time.time()
        time.sleep(seconds)
        return started, time.time(), ray.get_runtime_context().get_assigned_resources()

    resources = Resources(max_tasks=1, vocab=StageResources(memory_gb=0.25))
    with Cluster(resources) as cluster:
        found = sorted(each for _, each in cluster.map(held, [(0.2,)] * 4, "vocab"))
    assert all(before[1] <= after[0] for before, after in pairwise(found))
    assert found[0][2] == {"CPU": 1, "memory": 0.25e9}


@pytest.mark.slow
def test_a_trainer_that_a_task_makes_has_no_callback_that_needs_the_dashboard(shared_ray):
    """A sweep's trials make theirs in workers. The callback would keep a stopped one's CPUs."""

    def callbacks():
        trainer = ray_internals.create_trainer(lambda: None)
        return [type(each).__name__ for each in trainer._create_default_callbacks()]

    with Cluster() as cluster:
        [(_, names)] = cluster.map(callbacks, [()], "clean")
    assert "BackendSetupCallback" in names
    assert "PlacementGroupCleanerCallback" not in names


def test_the_drivers_node_has_no_room_for_a_task_that_is_too_large(shared_ray):
    with Cluster(Resources(vocab=StageResources(cpus=3))) as cluster:
        assert (cluster.has_room_here("clean"), cluster.has_room_here("vocab")) == (True, False)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("resources.clean.cpus=3", "resources.clean needs 3 CPUs at once, and this machine has 2"),
        ("resources.train.accelerator=A100", "needs 1 CPU, 1 A100 GPU"),
        ("resources.train.memory_gb=1e6", "resources.train needs 1 CPU, 1,000,000.0 GB"),
        ("resources.train.gpus=2", "set train.workers"),
        ("resources.trian.cpus=2", "Did you mean resources.train?"),
    ],
)
def test_what_this_machine_cannot_give_is_refused_before_any_work(space, override, message):
    space.write("a.tsv", numbered_pairs(5))
    assert message in space.job("a.tsv").refusal(override, until=None)
    assert not (space.store / "clean").exists()


def test_other_resources_rerun_nothing(space):
    space.write("a.tsv", numbered_pairs(5))
    space.job("a.tsv").run(until="clean")
    assert not any(computed(space.run("resources.clean.cpus=2", until="clean")).values())
