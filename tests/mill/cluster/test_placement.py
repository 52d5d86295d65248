from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqmill.cluster.placement import Node, ResourceRequest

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


def test_workers_without_a_gpu_use_gpu_nodes_only_when_they_fit_nowhere_else():
    nodes = [CPU, A100, T4]
    assert ResourceRequest().sparing_gpus(nodes).avoided == {"a100", "t4"}
    assert not ResourceRequest(memory_gb=100).sparing_gpus(nodes).avoided
    assert not ResourceRequest().sparing_gpus(nodes[1:]).avoided


def with_four_gpu_nodes(cpus, group=""):
    gpu_nodes = (Node(f"gpu{i}", "", {"CPU": 192, "GPU": 8}, group) for i in range(4))
    return [Node("head", "", {"CPU": cpus}, group), *gpu_nodes]


@pytest.mark.parametrize(
    ("cpus", "tasks", "slots"),
    [(2, 10**5, 770), (2, 3, 770), (2, 2, 2), (0, 1, 768), (767, 10**5, 1535), (768, 10**5, 768)],
)
def test_data_tasks_use_gpu_nodes_when_the_others_have_too_few_cpus(cpus, tasks, slots):
    nodes = with_four_gpu_nodes(cpus)
    assert ResourceRequest().for_data_tasks(nodes, tasks).slots(nodes) == slots


def test_data_tasks_make_an_autoscaler_neither_keep_nor_start_a_gpu_node():
    nodes = with_four_gpu_nodes(2, group="any")
    small, large = (ResourceRequest(cpus).for_data_tasks(nodes, 10**5) for cpus in (1, 96))
    assert (small.slots(nodes), small.label_selector["seqmill/gpu"]) == (2, "!true")
    assert large.slots([*nodes, replace(nodes[1], id="unstarted")]) == 8
    assert large.label_selector == {"ray.io/node-id": "in(gpu0,gpu1,gpu2,gpu3,head)"}


def test_a_worker_gets_its_share_of_a_node_with_its_kind_of_gpu():
    nodes = [CPU, A100, T4]
    assert ResourceRequest(gpus=1, accelerator="A100").widened(nodes, 2).cpus == 12
    assert ResourceRequest(gpus=1).widened(nodes, 2).cpus == 4
    assert ResourceRequest().widened(nodes, 4).cpus == 16
