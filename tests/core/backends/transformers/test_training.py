"""Published models in the one trainer: on several workers, resumed, and on a stand-in for a GPU."""

import json
import shutil
from functools import partial

import pytest
import torch

import families
import fine_tuning
import published_on_ranks as runs
from benchmarks.gpu_check.comparisons import CPU
from benchmarks.gpu_check.ranks import on_ranks
from on_ranks import STRATEGIES, series
from published_on_ranks import CASES, ROWS
from seqcore.training.worker_group import WorkerGroup
from stand_in import DEVICE, stand_in


@pytest.fixture(scope="module")
def parents(published):
    return {kind: published(kind) for kind, _ in CASES}


@pytest.fixture(scope="module")
def ranks(parents, tmp_path_factory):
    return on_ranks(partial(runs.everything, parents, tmp_path_factory.mktemp("ranks")), 2)[0]


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=str)
def test_two_workers_train_as_one_does_and_resume_exactly(ranks, parents, tmp_path, case):
    weights, losses, best = runs.run(parents, tmp_path, case, CPU)
    for strategy in STRATEGIES:
        found = ranks[case, strategy]
        assert found["plain"][1:] == (
            pytest.approx(losses, rel=1e-4),
            pytest.approx(best, rel=1e-3),
        )
        assert list(found["plain"][0]) == list(weights)
        torch.testing.assert_close(found["resumed"], found["unbroken"], atol=0, rtol=0)


def test_lora_keeps_a_bf16_models_frozen_weights_in_bf16(published, tmp_path):
    folder = shutil.copytree(published("llama"), tmp_path / "llama")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"dtype": "bfloat16"}))
    losses = []
    for dtype, precision in ((torch.float32, "fp32"), (torch.bfloat16, "bf16")):
        model = fine_tuning.start(
            folder, tmp_path / precision, "translate", ROWS, dtype=dtype, lora=4
        )
        kinds = {(each.requires_grad, each.dtype) for each in model.model.parameters()}
        assert kinds == {(True, torch.float32), (False, dtype)}
        trainer = families.trainer(model, ROWS, steps=2, log_every=1, precision=precision)
        assert {each.dtype for each in trainer.run().values()} == {torch.float32}
        losses.append(series(trainer))
    assert losses[1] == pytest.approx(losses[0], rel=0.02)
    assert model.model.safe_dtype(torch.float16) == torch.float32


@pytest.mark.parametrize(
    ("task", "kind"),
    [("translate", "nllb"), ("translate", "llama"), ("mlm", "bert"), ("tag", "xlm-roberta")],
)
def test_a_device_gives_the_cpus_losses_and_outputs(published, tmp_path, monkeypatch, task, kind):
    rows, how = ROWS if task == "translate" else families.ROWS[task], {"lora": 4, "dropout": 0.0}
    on_cpu, moved = (
        fine_tuning.start(published(kind), tmp_path / x, task, rows, **how) for x in "ab"
    )

    def run(model, device):
        trainer = families.trainer(model, rows, group=WorkerGroup(device), steps=2, log_every=1)
        trainer.run()
        model.model.eval()
        if task != "translate":
            return series(trainer), model.measure(rows), []
        [sums] = model.likelihoods(rows[0][:1], rows[1][:1])
        return series(trainer), sums, model.translate(rows[0][:3], beam=2, max_tokens=4)

    losses, sums, texts = run(on_cpu, families.CPU)
    # The stand-in sees no `torch.tensor`, and moving a weight to it would untie that weight.
    tensor = torch.tensor
    monkeypatch.setattr(torch, "tensor", lambda *x, device="cpu", **y: tensor(*x, **y).to(device))
    monkeypatch.setattr(torch.__future__, "_swap_module_params_on_conversion", True)
    with stand_in():
        moved.model.to(DEVICE)
        moved.device = DEVICE
        found = run(moved, DEVICE)
    assert found == (pytest.approx(losses, rel=1e-4), pytest.approx(sums, rel=1e-3), texts)
