"""The check of memory, for a model of 8 billion weights on clusters of several shapes."""

import pytest
from transformers import LlamaConfig

from seqcore.base.errors import InputError
from seqmill.cluster.placement import Node
from seqmill.config.job_file import load_job
from seqmill.workflows.model_memory import Room
from workspace import Workspace


def nodes(count, gpus=0, kind=None, memory_gb=200):
    resources = {"CPU": 8, "GPU": gpus, "memory": memory_gb * 1e9}
    resources |= {f"accelerator_type:{kind}": 1} if kind else {}
    return [Node(str(index), "", resources) for index in range(count)]


@pytest.mark.parametrize(
    ("cluster", "overrides", "message"),
    [
        (nodes(1, 1, "H100"), "", r"8,030 million weights.*128.5 GB.*only 94.0 GB. Set model.lora"),
        (nodes(1, 2, "H100"), "", None),
        (nodes(1, 2, "H100"), "train.strategy=replicate", "to train"),
        (nodes(1, 1, "L4"), "model.lora=16", None),
        (nodes(8, 1, "T4"), "model.lora=16", "16.1 GB of memory on one worker"),
        (nodes(1, 1, "NEW"), "", None),
        (nodes(4, memory_gb=64), "", "to train"),
        (nodes(4, memory_gb=64), "train.workers=4", None),
    ],
)
def test_a_cluster_must_hold_the_weights_and_the_optimizer(tmp_path, cluster, overrides, message):
    shape = {"vocab_size": 128256, "intermediate_size": 14336, "num_key_value_heads": 8}
    LlamaConfig(**shape, dtype="bfloat16").save_pretrained(tmp_path)
    job = load_job(
        Workspace(tmp_path).job("a.tsv", model={"from": "."}).job_file, overrides.split()
    )
    room = Room.of(cluster, may_use_gpu=True)
    if message:
        with pytest.raises(InputError, match=message):
            room.require_to_train(tmp_path, job)
    else:
        assert room.require_to_train(tmp_path, job) is None
