import pytest
import torch

from seqcore.training.config import TrainConfig
from seqcore.training.objectives.translation import TranslationObjective
from seqmill.stages.train.batch_sizes import small_batch_advice
from workspace import TINY_MODEL, Workspace, numbered_pairs


@pytest.mark.parametrize(
    ("tokens", "gpus", "parts"),
    [
        (2048, 8, ["only 256 tokens", "train.batch_tokens = 65536", "train.workers = 1."]),
        (25_000, 8, ["only 3,125 tokens", "train.workers = 3."]),
        (2048, 1, ["train.batch_tokens = 8192 and lower train.steps."]),
        (25_000, 4, []),
        (64, 0, []),
    ],
)
def test_batches_that_leave_gpus_idle_get_advice(tokens, gpus, parts):
    advice = small_batch_advice(TrainConfig(batch_tokens=tokens), gpus)
    assert bool(advice) == bool(parts)
    assert all(part in advice for part in parts)


def test_running_out_of_memory_halves_the_micro_batch_and_goes_on(
    tmp_path, without_ray, monkeypatch
):
    real_losses, room, calls = TranslationObjective.losses, [400], []

    def losses(self, batch):
        calls.append(len(batch.targets))
        if len(calls) > 12 and len(batch.targets) > room[0]:  # After the first checkpoint.
            raise torch.OutOfMemoryError("CUDA out of memory")
        return real_losses(self, batch)

    monkeypatch.setattr(TranslationObjective, "losses", losses)
    space = Workspace(tmp_path)
    space.write("a.tsv", numbered_pairs(900))
    train = TINY_MODEL["train"] | {"batch_tokens": 1024}
    space.job("a.tsv", model=TINY_MODEL["model"], train=train)
    outcome = space.command("run", space.job_file, "--until", "train")
    assert outcome.status == 0, outcome.err
    assert outcome.err.count("from the checkpoint of step 10") == 2
    assert [f"device_tokens = {n}." in outcome.err for n in (512, 256, 128)] == [True, True, False]

    room[0] = 0
    outcome = space.command("run", space.job_file, "--until", "train", "seed=2")
    assert (outcome.status, "even with 128 tokens at a time" in outcome.err) == (1, True)
