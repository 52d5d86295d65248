import pytest
import torch
import torch.nn.functional as F

from seqcore.training.loss import output_loss


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
@pytest.mark.parametrize(("tokens", "vocabulary"), [(7, 11), (150, 40_000)])
def test_loss_and_gradients_match_cross_entropy(smoothing, tokens, vocabulary):
    torch.manual_seed(0)
    hidden = torch.randn(tokens, 8, dtype=torch.float64, requires_grad=True)
    weight = torch.randn(vocabulary, 8, dtype=torch.float64, requires_grad=True)
    targets = torch.randint(vocabulary, (tokens,))
    loss, nll = output_loss(hidden, weight, targets, smoothing)
    logits = hidden @ weight.T
    expected = F.cross_entropy(logits, targets, reduction="sum", label_smoothing=smoothing)
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(nll, F.cross_entropy(logits, targets, reduction="sum"))
    torch.testing.assert_close(
        *(torch.autograd.grad(3 * each, [hidden, weight]) for each in (loss, expected))
    )
