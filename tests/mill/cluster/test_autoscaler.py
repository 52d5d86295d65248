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

def node():
    import ray, time
    time.sleep(3)  # So that the autoscaler sees tasks waiting, with only the GPU group to add.
    return ray.get_runtime_context().get_node_id()

logging.basicConfig(level="INFO")
capacity.GRACE_SECONDS, capacity.OPTIONAL_GPU_SECONDS = 12, 6
with Cluster(Resources(vocab=StageResources(cpus=99)), TrainConfig()) as cluster:
    used = {each for _, each in cluster.map(node, [()] * 6, "clean")}
    print([(each.cpus, each.gpus) for each in capacity.alive_nodes() if each.id in used])
    print(ray_internals.has_pending_nodes())
    print((placement := cluster.place(TrainConfig())).each)
    pathlib.Path("gpu").touch()
    while not placement.is_outdated(capacity.alive_nodes()):
        time.sleep(0.2)
    print(cluster.place(TrainConfig()).each)
    try:
        list(cluster.map(node, [()], "vocab"))
    except ConfigError as error:
        print(error.key)
"""


def on_a_new_cluster(folder, options, command, **environment):
    """Start a head as KubeRay does, and run the command beside it. Both end with the namespace."""
    from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID

    start = (
        f"RAY_NODE_TYPE_NAME={HEAD} RAY_CLOUD_INSTANCE_ID=$0 RAY_OVERRIDE_NODE_ID_FOR_TESTING=$0 "
        f"ray start --head --include-dashboard false --object-store-memory 83886080 {options}"
    )
    script = f"ip link set lo up && {start} >&2 && RAY_ADDRESS=127.0.0.1:6379 {command}"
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


def test_a_fixed_cluster_with_groups_refuses_what_it_lacks_before_any_work(tmp_path):
    space = Workspace(tmp_path)
    space.write("a.tsv", numbered_pairs(5))
    space.job("a.tsv", train={"workers": 64})
    done = on_a_new_cluster(
        tmp_path, "--num-cpus 2", "python -m seqmill run job.toml --store store"
    )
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
    expected = ["[(2, 0)]", "False", "2 CPUs", "4 CPUs, 1 GPU", "resources.vocab"]
    assert printed == expected, done.stderr
    assert "CPUs do the work until one does" in done.stderr
    assert "The autoscaler is adding a node." in done.stderr
