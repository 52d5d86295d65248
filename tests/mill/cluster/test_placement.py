import time
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqmill.cluster import Cluster
from seqmill.cluster.placement import Node, ResourceRequest
from seqmill.config.job_file import job_from_text, job_text, load_job
from seqmill.config.resources import Resources, StageResources
from workspace import Workspace, computed, numbered_pairs

CPU = Node("cpu", "", {"CPU": 16, "memory": 64e9})
A100 = Node("a100", "", {"CPU": 48, "GPU": 4, "memory": 200e9, "accelerator_type:A100": 1})
T4 = Node("t4", "", {"CPU": 4, "GPU": 1, "memory": 16e9, "accelerator_type:T4": 1})


@given(st.integers(1, 50), st.sampled_from([0, 0.1, 0.5, 1, 2]), st.integers(1, 70))
def test_slots_are_as_many_as_can_be_taken_one_by_one(cpus, gpus, memory):
    taken = 0
    for node in (CPU, A100, T4):
        left = [node.cpus, node.gpus * 10, node.resources["memory"] / 1e9]
        while (
            min(left := [a - b for a, b in zip(left, (cpus, gpus * 10, memory), strict=True)]) >= 0
        ):
            taken += 1
    assert ResourceRequest(cpus, gpus, memory).slots([CPU, A100, T4]) == taken


def test_data_tasks_use_gpu_nodes_only_when_they_fit_nowhere_else():
    nodes = [CPU, A100, T4]
    assert ResourceRequest().sparing_gpus(nodes).avoided == {"a100", "t4"}
    assert not ResourceRequest(memory_gb=100).sparing_gpus(nodes).avoided
    assert not ResourceRequest().sparing_gpus(nodes[1:]).avoided


def test_a_worker_gets_its_share_of_a_node_with_its_kind_of_gpu():
    nodes = [CPU, A100, T4]
    assert ResourceRequest(gpus=1, accelerator="A100").widened(nodes, 2).cpus == 12
    assert ResourceRequest(gpus=1).widened(nodes, 2).cpus == 4
    assert ResourceRequest().widened(nodes, 4).cpus == 16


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


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("resources.clean.cpus=3", "resources.clean needs 3 CPUs on one node, and Ray has 1 × (2"),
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


def test_every_recipe_comes_to_the_cluster_as_it_was(request, tmp_path):
    extra = Workspace(tmp_path).job('it\'s "$(a)".tsv', resources={"train": {"gpus": 1}})
    for path in (*request.config.rootpath.glob("jobs/*.toml"), extra.job_file):
        job = load_job(path)
        assert job_from_text(job_text(job), job.stated) == job
