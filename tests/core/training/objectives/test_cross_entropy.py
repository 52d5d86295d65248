import pytest
import torch
import torch.nn.functional as F

from seqcore.models.kernels.softmax import softmax_loss
from seqcore.tokenizers.special_tokens import PAD
from seqcore.training.objectives.cross_entropy import LossOptions, output_loss

# float64 takes the plain path, and the others the kernel.
TOLERANCES = {torch.float64: 1e-9, torch.float32: 1e-5, torch.bfloat16: 2e-2}


def formula(logits, targets, options):
    def cross_entropy(smoothing):
        settings = {"reduction": "sum", "ignore_index": PAD, "label_smoothing": smoothing}
        return sum(F.cross_entropy(copy, targets, **settings) for copy in logits) / len(logits)

    p, q = logits[0, targets != PAD].log_softmax(1), logits[-1, targets != PAD].log_softmax(1)
    both_ways = sum(F.kl_div(a, b, reduction="sum", log_target=True) for a, b in ((p, q), (q, p)))
    return cross_entropy(options.smoothing) + options.consistency * both_ways / 2, cross_entropy(
        0.0
    )


@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
@pytest.mark.parametrize(
    "options", [LossOptions(), LossOptions(0.1), LossOptions(0.1, 1.5)], ids=str
)
@pytest.mark.parametrize(("tokens", "vocabulary"), [(7, 11), (40, 32), (150, 40_003)])
def test_loss_and_gradients_match_torchs_cross_entropy_and_divergence(
    dtype, options, tokens, vocabulary
):
    torch.manual_seed(0)
    stored = torch.promote_types(dtype, torch.float32)
    hidden = torch.randn(options.copies, tokens, 8, dtype=stored, requires_grad=True)
    weight = (torch.randn(vocabulary, 8, dtype=stored) / 4).requires_grad_()
    targets = torch.randint(vocabulary, (tokens,))
    targets[:2] = torch.tensor([PAD, vocabulary - 1])
    with torch.autocast("cpu", enabled=dtype == torch.bfloat16):
        ours = output_loss(hidden, weight, targets, options)
    reference = formula(hidden.double() @ weight.double().T, targets, options)
    found, expected = (
        [*each, *torch.autograd.grad(3 * each[0], [hidden, weight])] for each in (ours, reference)
    )
    for value, expected_value in zip(found, expected, strict=True):
        assert (value - expected_value).abs().max() <= TOLERANCES[
            dtype
        ] * expected_value.abs().max()


@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
def test_large_logits_stay_finite_and_bad_ones_show(dtype):
    def loss(*logits):
        return softmax_loss(torch.tensor([[logits]], dtype=dtype), torch.tensor([1]), 0, 0)[0][0]

    assert loss(512, 256, -512) == 256
    assert not loss(torch.nan, 1, 2).isfinite()
    assert not loss(torch.inf, 1, 2).isfinite()
