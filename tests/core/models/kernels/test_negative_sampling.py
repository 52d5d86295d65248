import numpy as np
import pytest
import torch

from seqcore.models.config import ModelConfig
from seqcore.models.kernels import native
from seqcore.models.kernels.negative_sampling import (
    negative_sampling_loss,
    plain_negative_sampling_loss,
)
from seqcore.training.objectives.word_contexts import ContextSampler, context_batches

WORDS = 30


def blocks_of(tokens, context):
    """Text with repeated words, lines of one word and a last block that is not full."""
    random = np.random.default_rng(0)
    sampler = ContextSampler(ModelConfig(context=context), [1] * WORDS, 0)
    drawn = sampler.draw(random.integers(WORDS, size=tokens), random)
    return context_batches(drawn, np.arange(len(drawn.ids)), torch.device("cpu"))[0]


def loss_and_gradients(method, tables, blocks, is_skip_gram):
    leaves = [each.clone().requires_grad_() for each in tables]
    loss = method(*leaves, blocks, is_skip_gram, 5 / 16)
    return [each.double() for each in (loss, *torch.autograd.grad(0.3 * loss, leaves))]


@pytest.mark.parametrize("is_skip_gram", [False, True])
@pytest.mark.parametrize(
    ("tokens", "dim", "context", "scale"),
    [(0, 8, 2, 1), (300, 1, 1, 1), (300, 100, 5, 0.3), (99, 16, 20, 1), (99, 35, 3, 4)],
)
def test_the_loss_and_gradients_match_the_formula(is_skip_gram, tokens, dim, context, scale):
    assert native.library()
    torch.manual_seed(0)
    tables, blocks = torch.randn(2, WORDS, dim) * scale, blocks_of(tokens, context)
    found = loss_and_gradients(negative_sampling_loss, tables, blocks, is_skip_gram)
    exact = loss_and_gradients(plain_negative_sampling_loss, tables.double(), blocks, is_skip_gram)
    torch.testing.assert_close(found, exact, atol=2e-5 * scale**2 + 1e-5, rtol=2e-5)


@pytest.mark.parametrize("is_skip_gram", [False, True])
def test_any_number_of_threads_gives_the_same_bits(is_skip_gram, monkeypatch):
    tables, blocks, found = torch.randn(2, WORDS, 100), blocks_of(2000, 5), []
    for threads in (1, 2, 7):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        found.append(loss_and_gradients(negative_sampling_loss, tables, blocks, is_skip_gram))
    torch.testing.assert_close(found[1:], found[:1] * 2, atol=0, rtol=0)


def test_a_weight_that_is_not_finite_shows_in_the_loss():
    tables = torch.randn(2, WORDS, 8)
    tables[0, 9, 3] = torch.nan
    assert negative_sampling_loss(*tables, blocks_of(300, 2), False, 1.0).isnan()
