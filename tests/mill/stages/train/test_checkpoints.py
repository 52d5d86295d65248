import os

import torch

from seqcore.training.checkpoint import CheckpointPart, Progress
from seqcore.training.config import TrainConfig
from seqcore.training.parts import WHOLE, Part
from seqcore.training.worker_group import WorkerGroup
from seqmill.stages.train.checkpoints import Checkpoints
from seqmill.store import open_store

ALONE = WorkerGroup(torch.device("cpu"))


def opened(folder, **settings):
    return Checkpoints(open_store(folder), "key", TrainConfig(**settings), ALONE)


def save(checkpoints, progress, part=WHOLE):
    weights = {"w": part.of(torch.full([4], progress.step))}
    checkpoints.save(CheckpointPart(progress, {"weights": weights}, part))


def saved_up_to(last, folder, **settings):
    checkpoints, average = opened(folder, **settings), settings.get("average", 1)
    for step in range(1, last + 1):
        to_average = list(range(1, step + 1))[-average:]
        save(checkpoints, Progress(step, to_average=to_average, patience_used=step // 2))
    return checkpoints, {int(path.name): path for path in folder.glob("checkpoints/key/*")}


def test_a_checkpoint_counts_only_with_all_parts_from_one_attempt(tmp_path):
    def names():
        return sorted(int(path.name[:10]) for path in tmp_path.glob("checkpoints/key/*"))

    first, second = (opened(tmp_path, keep_checkpoints=1) for _ in range(2))
    for step, part in [(1, 1), (1, 0), (2, 0), (2, 1), (3, 1)]:
        save(first, Progress(step), Part(part, 2))
    save(second, Progress(3), Part(0, 2))
    assert (second.latest().progress.step, names()) == (2, [2, 2, 3])
    save(second, Progress(3), Part(1, 2))
    second.prune(3)
    assert (second.latest().read("weights")["w"].tolist(), names()) == ([3] * 4, [3, 3])


def test_only_the_latest_stay_and_a_damaged_one_is_passed_over(tmp_path):
    checkpoints, kept = saved_up_to(6, tmp_path, keep_checkpoints=2)
    assert (sorted(kept), checkpoints.latest().progress.step) == ([5, 6], 6)
    weights = kept[6] / "weights.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1] + b"\x01")
    assert checkpoints.latest().progress.step == 5


def test_those_that_a_kept_checkpoint_would_average_stay_too(tmp_path):
    checkpoints, kept = saved_up_to(8, tmp_path, keep_checkpoints=2, average=3)
    assert sorted(kept) == [5, 6, 7, 8]
    assert checkpoints.load(5).read("weights")["w"].tolist() == [5] * 4
    os.truncate(kept[7] / "weights.safetensors", 10)
    assert checkpoints.latest() is None


def test_a_shorter_run_never_resumes_from_past_its_end(tmp_path):
    saved_up_to(6, tmp_path, keep_checkpoints=3)
    assert opened(tmp_path, steps=5).latest().progress.step == 5
    impatient = TrainConfig(patience=3)
    assert opened(tmp_path, patience=3).latest().progress.step == 5
    assert impatient.checkpoint_settings() == TrainConfig(patience=9).checkpoint_settings()
