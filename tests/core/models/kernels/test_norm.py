from itertools import product

import pytest
import torch
import torch.nn.functional as F

from seqcore.models.kernels.norm import add_norm, plain_add_norm

METHODS = [add_norm, plain_add_norm]


def dropout_factors(method, shape, rate, seed):
    torch.manual_seed(seed)
    ones = torch.ones(shape)
    return method(None, ones, ones[0], ones[0], rate, False)[0]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(1, 16), (37, 48)], ids=str)
def test_values_and_gradients_match_the_formula(dtype, method, shape):
    for rate, is_post, has_residual, used in product([0, 0.5], [False, True], [False, True], "01b"):
        factors = dropout_factors(method, shape, rate, seed=1)
        inputs = [torch.randn(shape) + 3, torch.randn(shape).to(dtype), *torch.randn(2, shape[1])]
        directions = torch.randn(2, *shape).to(dtype).double()
        found = []
        for is_formula in (False, True):
            leaves = [(x.double() if is_formula else x.clone()).requires_grad_() for x in inputs]
            residual, update, gain, bias = leaves
            if is_formula:
                total = update * factors + residual * has_residual
                normed = F.layer_norm(total, shape[1:], gain, bias)
                outputs = normed if is_post else total, normed
            else:
                torch.manual_seed(1)
                with torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
                    given = residual if has_residual else None
                    outputs = method(given, update, gain, bias, rate, is_post)
                assert [each.dtype for each in outputs] == [torch.float32, dtype]
            loss = sum((outputs[i] * directions[i]).sum() for i in (0, 1) if used in (str(i), "b"))
            grads = torch.autograd.grad(loss, leaves, materialize_grads=True)
            found.append([each.double() for each in (*outputs, *grads)])
        tolerance = 2e-5 if dtype == torch.float32 else 1e-2
        torch.testing.assert_close(*found, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_dropout_drops_its_share_independently_and_keeps_the_mean(method, rate):
    first, second = (dropout_factors(method, (40_001, 16), rate, seed) for seed in (1, 2))
    assert first.unique().tolist() == pytest.approx([0, 1 / (1 - rate)], rel=1e-3)
    assert (first == 0).float().mean(0).tolist() == pytest.approx([rate] * 16, abs=0.01)
    neighbours = torch.cat([first[1:], first[:-1], second[1:]], dim=1)
    assert (neighbours.T.corrcoef() - torch.eye(48)).abs().max() < 0.025
