"""Clusters with and without Ray's own autoscaler, whose provider starts nodes on this machine."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from workspace import Workspace, numbered_pairs

pytestmark = pytest.mark.slow

COMMANDS = [
    "initialization",
    "setup",
    "head_setup",
    "worker_setup",
    "head_start_ray",
    "worker_start_ray",
]
HEAD = "ray.head.default"  # The provider expects this name.
SMALL = {"object_store_memory": 80 << 20}
# A GPU node stays on its way, as a pod with no machine does, until the driver lets it start.
PROVIDER = """
import pathlib, time
from ray.autoscaler._private.fake_multi_node.node_provider import FakeMultiNodeProvider

class Provider(FakeMultiNodeProvider):
    def create_node_with_resources_and_labels(self, config, tags, count, resources, labels):
        while resources.get("GPU") and not (pathlib.Path.home() / "gpu").exists():
            time.sleep(0.2)
        return super().create_node_with_resources_and_labels(config, tags, count, resources, labels)
"""
DRIVER = """
import logging, pathlib, time
from seqcore.base.errors import ConfigError
from seqcore.training.config import TrainConfig
from seqmill.cluster import Cluster, capacity, ray_internals
from seqmill.config.resources import Resources, StageResources

def node(seconds):
    import ray, time
    time.sleep(seconds)
    return ray.get_runtime_context().get_node_id()

def print_nodes_used(stage, tasks, seconds):
    used = {each for _, each in cluster.map(node, [(seconds,)] * tasks, stage)}
    print([(each.cpus, each.gpus) for each in capacity.alive_nodes() if each.id in used])

logging.basicConfig(level="INFO")
capacity.GRACE_SECONDS, capacity.OPTIONAL_NODE_SECONDS = 12, 6
resources = Resources(encode=StageResources(cpus=3), vocab=StageResources(cpus=99))
with Cluster(resources, TrainConfig()) as cluster:
    print_nodes_used("clean", 6, 3)  # The autoscaler sees tasks wait, with only GPUs to add.
    print(ray_internals.has_pending_nodes())
    print((placement := cluster.place(TrainConfig())).each)
    pathlib.Path("gpu").touch()
    while not placement.is_outdated(capacity.alive_nodes()):
        time.sleep(0.2)
    print(cluster.place(TrainConfig()).each)
    capacity.OPTIONAL_NODE_SECONDS = 1
    print_nodes_used("clean", 8, 0.2)
    print_nodes_used("encode", 1, 0)
    try:
        print_nodes_used("vocab", 1, 0)
    except ConfigError as error:
        print(error.key)
"""
# Each task waits for all the others, so they end only if they run at once.
BESIDE_A_GPU_NODE = """
import os, pathlib, time, ray
from seqmill.cluster import Cluster, ray_internals

def node_id():
    time.sleep(0.1)
    return ray.get_runtime_context().get_node_id()

def meet(folder, index):
    (folder / str(index)).touch()
    deadline = time.monotonic() + 60
    while len(os.listdir(folder)) < 3 and time.monotonic() < deadline:
        time.sleep(0.05)
    return len(os.listdir(folder))

(folder := pathlib.Path("met").absolute()).mkdir()
options = {"num_cpus": 3, "num_gpus": 1, "object_store_memory": 80 << 20}
with ray_internals.running_node("127.0.0.1", os.environ["RAY_ADDRESS"], **options):
    with Cluster() as cluster:
        print([met for _, met in cluster.map(meet, [(folder, i) for i in range(3)], "clean")])
        here = {node for _, node in cluster.map_here(node_id, [()] * 12, "clean")}
        print("here:", cluster.has_room_here("clean"), here == {node_id()})
"""


def on_a_new_cluster(folder, options, command, **environment):
    """Start a head as KubeRay does, and run the command beside it. Both end with the namespace."""
    from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID

    start = (
        f"RAY_NODE_TYPE_NAME={HEAD} RAY_CLOUD_INSTANCE_ID=$0 RAY_OVERRIDE_NODE_ID_FOR_TESTING=$0 "
        f"ray start --head --include-dashboard false --object-store-memory 83886080 {options}"
    )
    script = f"ip link set lo up && {start} >&2 && export RAY_ADDRESS=127.0.0.1:6379 && {command}"
    isolated = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child"]
    settings = {
        "HOME": str(folder),
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONPATH": f"{folder}:{os.environ.get('PYTHONPATH', folder)}",
        "AUTOSCALER_UPDATE_INTERVAL_S": "1",
        "RAY_AUTH_MODE": "disabled",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_enable_autoscaler_v2": "1",
    }
    # With a file of this name, Ray does not ask cloud metadata addresses where it is.
    if not (config := folder / "ray_bootstrap_config.yaml").exists():
        config.write_text("{}")
    return subprocess.run(
        [*isolated, "--mount-proc", "sh", "-c", script, FAKE_HEAD_NODE_ID],
        cwd=folder,
        env=os.environ | settings | environment,
        capture_output=True,
        text=True,
        timeout=400,
    )


def test_a_fixed_cluster_lends_a_gpu_nodes_cpus_and_refuses_what_it_lacks_at_once(tmp_path):
    space = Workspace(tmp_path)
    space.write("a.tsv", numbered_pairs(5))
    space.job("a.tsv", train={"workers": 64})
    space.write("driver.py", BESIDE_A_GPU_NODE)
    commands = "python driver.py && python -m seqmill run job.toml --store store"
    done = on_a_new_cluster(tmp_path, "--num-cpus 2", commands)
    assert "[3, 3, 3]\nhere: True True" in done.stdout, done.stderr
    assert (done.returncode, "train.workers is 64" in done.stderr) == (2, True), done.stderr
    assert "Waiting" not in done.stderr
    assert not (space.store / "clean").exists()


def test_nodes_are_asked_for_and_what_none_can_give_is_refused(tmp_path):
    from ray.autoscaler._private.fake_multi_node import node_provider as provider

    head = provider.FAKE_HEAD_NODE_ID
    groups = {HEAD: {"CPU": 0}, "cpu": {"CPU": 2}, "gpu": {"CPU": 4, "GPU": 1}}
    config = {
        "cluster_name": "test",
        "max_workers": 2,
        "provider": {
            "type": "external",  # Ray's wheel lacks the defaults of "fake_multinode".
            "module": "late_provider.Provider",
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
            "launch_multiple": True,
            "head_node_id": head,
        },
        "available_node_types": {
            name: {"resources": own | SMALL, "node_config": {}, "max_workers": int(name != HEAD)}
            for name, own in groups.items()
        },
        "head_node_type": HEAD,
        "auth": {},
        "upscaling_speed": 1.0,
        "idle_timeout_minutes": 5,
        "file_mounts": {},
        "cluster_synced_files": [],
        **{f"{when}_commands": [] for when in COMMANDS},
    }
    config["available_node_types"]["gpu"]["labels"] = {"seqmill/gpu": "true"}
    (tmp_path / "ray_bootstrap_config.yaml").write_text(json.dumps(config))
    (tmp_path / "late_provider.py").write_text(PROVIDER)
    (tmp_path / "driver.py").write_text(DRIVER)
    options = "--num-cpus 0 --autoscaling-config ~/ray_bootstrap_config.yaml"
    done = on_a_new_cluster(tmp_path, options, "python driver.py", RAY_FAKE_CLUSTER="1")
    printed = [line for line in done.stdout.splitlines() if "autoscaler" not in line]
    until_training = ["[(2, 0)]", "False", "2 CPUs", "4 CPUs, 1 GPU"]
    assert printed == [*until_training, "[(2, 0)]", "[(4, 1)]", "resources.vocab"], done.stderr
    assert "CPUs do the work until one does" in done.stderr
    assert "The autoscaler is adding a node." in done.stderr
