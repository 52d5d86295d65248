"""Ray's own autoscaler, with the provider that starts each node on this machine."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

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
DRIVER = """
import logging
from seqcore.errors import ConfigError
from seqcore.training.config import TrainConfig
from seqmill.cluster import Cluster, capacity
from seqmill.cluster.resources import Resources, StageResources

def node():
    import ray, time
    time.sleep(3)  # So that the autoscaler sees tasks waiting, with only the GPU group to add.
    return ray.get_runtime_context().get_node_id()

logging.basicConfig(level="INFO")
capacity.GRACE_SECONDS = 12
with Cluster(Resources(vocab=StageResources(cpus=99)), TrainConfig()) as cluster:
    used = {each for _, each in cluster.map(node, [()] * 6, "clean")}
    print([(each.cpus, each.gpus) for each in capacity.alive_nodes() if each.id in used])
    print(cluster.place(TrainConfig()).each)
    try:
        list(cluster.map(node, [()], "vocab"))
    except ConfigError as error:
        print(error.key)
"""


def test_nodes_are_asked_for_and_what_none_can_give_is_refused(tmp_path):
    from ray.autoscaler._private.fake_multi_node import node_provider as provider

    head = provider.FAKE_HEAD_NODE_ID
    groups = {HEAD: {"CPU": 0}, "cpu": {"CPU": 2}, "gpu": {"CPU": 4, "GPU": 1}}
    config = {
        "cluster_name": "test",
        "max_workers": 2,
        "provider": {
            "type": "external",  # Ray's wheel lacks the defaults of "fake_multinode".
            "module": f"{provider.__name__}.FakeMultiNodeProvider",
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
    # With a file of this name, Ray does not ask cloud metadata addresses where it is.
    (tmp_path / "ray_bootstrap_config.yaml").write_text(json.dumps(config))
    (tmp_path / "driver.py").write_text(DRIVER)
    start = (
        f"RAY_NODE_TYPE_NAME={HEAD} RAY_CLOUD_INSTANCE_ID=$0 RAY_OVERRIDE_NODE_ID_FOR_TESTING=$0 "
        "ray start --head --num-cpus 0 --include-dashboard false --object-store-memory 83886080 "
        "--autoscaling-config ~/ray_bootstrap_config.yaml"
    )
    script = f"ip link set lo up && {start} >&2 && RAY_ADDRESS=127.0.0.1:6379 python driver.py"
    isolated = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child"]
    settings = {
        "HOME": str(tmp_path),
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "AUTOSCALER_UPDATE_INTERVAL_S": "1",
        "RAY_AUTH_MODE": "disabled",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_FAKE_CLUSTER": "1",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_enable_autoscaler_v2": "1",
    }
    done = subprocess.run(
        [*isolated, "--mount-proc", "sh", "-c", script, head],
        cwd=tmp_path,
        env=os.environ | settings,
        capture_output=True,
        text=True,
        timeout=400,
    )
    printed = [line for line in done.stdout.splitlines() if "autoscaler" not in line]
    assert printed == ["[(2, 0)]", "4 CPUs, 1 GPU", "resources.vocab"], done.stderr
    assert "The autoscaler is adding a node." in done.stderr
