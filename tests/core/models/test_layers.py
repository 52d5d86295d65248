import pytest
import torch
import torch.nn.functional as F

from seqcore.models.layers import KeysValues, attend, dropout


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("time", [5, 70])
def test_attention_and_its_gradients_match_torch(causal, time):
    torch.manual_seed(0)
    inputs = [torch.randn(2, 3, time, 4, dtype=torch.float64, requires_grad=True) for _ in range(3)]
    visible = None if causal else (torch.arange(time) < torch.tensor([[time], [2]]))[:, None, None]
    ours = attend(inputs[0], KeysValues(*inputs[1:]), visible, causal)
    theirs = F.scaled_dot_product_attention(*inputs, visible, is_causal=causal)
    torch.testing.assert_close(ours, theirs)
    gradients = (torch.autograd.grad(each.square().sum(), inputs) for each in (ours, theirs))
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_dropout_drops_its_share_of_every_position_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    x = torch.ones(100_001, 4, requires_grad=True)
    dropped = dropout(x, rate, training=True)
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([rate] * 4, abs=0.01)
    assert dropped.max().item() == pytest.approx(1 / (1 - rate), rel=1e-3)
    torch.testing.assert_close(torch.autograd.grad(dropped.sum(), x)[0], dropped)
    assert torch.equal(dropout(x, rate, training=False), x)
