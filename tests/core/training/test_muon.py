import pytest
import torch

from seqcore.training.muon import Muon, orthogonalise
from seqcore.training.worker_group import WorkerGroup


@pytest.mark.parametrize("shape", [(3, 8, 24), (3, 24, 8)], ids=str)
def test_singular_vectors_stay_and_singular_values_come_near_one(shape):
    torch.manual_seed(0)
    matrices = torch.randn(shape) * 100
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    values = left.mT @ orthogonalise(matrices, torch.float32) @ right.mT
    assert (values - torch.eye(8)).abs().max() < 0.35
    assert (values * (1 - torch.eye(8))).abs().max() < 1e-3


def test_steps_match_torchs_muon_and_a_skipped_step_leaves_no_trace():
    torch.manual_seed(0)
    start = [torch.randn(shape) for shape in [(8, 24), (24, 8), (8, 24)]]
    ours, references = ([each.clone().requires_grad_() for each in start] for _ in range(2))
    muon = Muon({x: x.shape for x in ours}, 0.1, torch.float32, WorkerGroup(torch.device("cpu")))
    for group in muon.param_groups:
        group["lr"] = 0.1
    peer = torch.optim.Muon(references, lr=0.1, weight_decay=0.1, adjust_lr_fn="match_rms_adamw")
    for _ in range(4):
        for matrix in ours:
            matrix.grad = torch.full_like(matrix, torch.nan)
        muon.found_inf = torch.tensor(1.0)
        muon.step()
        for matrix, reference in zip(ours, references, strict=True):
            matrix.grad = reference.grad = torch.randn_like(matrix)
        muon.found_inf = torch.tensor(0.0)
        muon.step()
        peer.step()
    for matrix, reference, first in zip(ours, references, start, strict=True):
        assert (matrix - reference).norm() < 0.02 * (
            reference - first
        ).norm()  # torch's Muon computes in bf16.
