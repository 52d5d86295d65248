import pytest
import torch

from seqcore.models.kernels import native
from seqcore.models.kernels.ranking import log_softmax, top_tokens

SIZES = [1, 5, 16, 37, 70, 1003]


@pytest.fixture(autouse=True)
def seeded():
    assert native.library() is not None
    torch.manual_seed(0)


@pytest.mark.parametrize("vocabulary", SIZES)
def test_log_softmax_is_the_plain_formula(vocabulary):
    logits = torch.randn(9, vocabulary) * torch.logspace(-1, 2, 9)[:, None] + 300
    logits[0, 1::2] = -torch.inf
    expected = logits.double().log_softmax(1).float()
    torch.testing.assert_close(log_softmax(logits), expected, atol=1e-5, rtol=1e-6)


@pytest.mark.parametrize("most", [1, 6, 100])
@pytest.mark.parametrize("vocabulary", SIZES)
def test_top_tokens_are_those_of_a_full_sort(vocabulary, most):
    scores = torch.randn(50, vocabulary)
    scores[0] = scores[0].sort().values
    scores[1] = scores[1].sort(descending=True).values
    scores[2, :-1] = -torch.inf
    scores[3] = scores[3].round()
    found, tokens = top_tokens(scores, most)
    expected = scores.sort(descending=True).values[:, :most]
    assert torch.equal(found.sort(descending=True).values, expected)
    assert torch.equal(found, scores.gather(1, tokens))
    assert all(len(set(row)) == len(row) for row in tokens.tolist())
