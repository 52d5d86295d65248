import os

import torch

from seqcore.training.checkpoint import Checkpoint, Progress
from seqcore.training.config import TrainConfig
from seqmill.stages.train.checkpoints import Checkpoints
from seqmill.store import open_store


def saved_up_to(last, folder, **settings):
    config = TrainConfig(**settings)
    checkpoints = Checkpoints(open_store(folder), "key", config)
    for step in range(1, last + 1):
        progress = Progress(step, to_average=list(range(1, step + 1))[-config.average :])
        progress.patience_used = step // 2
        checkpoints.save(Checkpoint(progress, {"w": torch.full([4], step)}, {}, {}))
    return checkpoints, {int(path.name): path for path in folder.glob("checkpoints/key/*")}


def test_only_the_latest_stay_and_a_damaged_one_is_passed_over(tmp_path):
    checkpoints, kept = saved_up_to(6, tmp_path, keep_checkpoints=2)
    assert (sorted(kept), checkpoints.latest().path) == ([5, 6], kept[6])
    weights = kept[6] / "weights.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1] + b"\x01")
    assert checkpoints.latest().path == kept[5]


def test_those_that_a_kept_checkpoint_would_average_stay_too(tmp_path):
    checkpoints, kept = saved_up_to(8, tmp_path, keep_checkpoints=2, average=3)
    assert sorted(kept) == [5, 6, 7, 8]
    assert checkpoints.load_weights(5)["w"].tolist() == [5] * 4
    os.truncate(kept[7] / "weights.safetensors", 10)
    assert checkpoints.latest() is None


def test_a_shorter_run_never_resumes_from_past_its_end(tmp_path):
    _, kept = saved_up_to(6, tmp_path, keep_checkpoints=3)
    assert Checkpoints(open_store(tmp_path), "key", TrainConfig(steps=5)).latest().path == kept[5]
    impatient = TrainConfig(patience=3)
    assert Checkpoints(open_store(tmp_path), "key", impatient).latest().path == kept[5]
    assert impatient.checkpoint_settings() == TrainConfig(patience=9).checkpoint_settings()
