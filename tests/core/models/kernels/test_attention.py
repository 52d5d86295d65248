import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

import tiny
from seqcore.base.ragged import Ragged
from seqcore.models.kernels import native
from seqcore.models.kernels.attention import attention, plain_attention
from seqcore.training.packer import Packer

HEADS = 2


def packed(lengths, is_tight):
    rows = Ragged.from_lists([[5] * n for n in lengths])
    return Packer(tiny.CPU, is_padded=not is_tight).pack(rows)[0]


def formula(queries, keys, values, query_rows, key_rows, heads, is_causal):
    """One row and one head at a time."""
    output = torch.zeros_like(queries)
    for row in range(len(query_rows.indices)):
        query_indices, key_indices = (
            each.indices[row, : each.lengths[row]] for each in (query_rows, key_rows)
        )
        for head in torch.arange(queries.shape[1]).chunk(heads):
            scores = (
                queries[query_indices][:, head] @ keys[key_indices][:, head].T / len(head) ** 0.5
            )
            if is_causal:
                scores = scores + torch.full_like(scores, -torch.inf).triu(1)
            output[query_indices[:, None], head] = scores.softmax(1) @ values[key_indices][:, head]
    return output


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("method", [attention, plain_attention])
@given(
    lengths=st.lists(st.tuples(st.integers(1, 40), st.integers(1, 40)), min_size=1, max_size=4),
    width=st.sampled_from([16, 32, 48]),
    is_causal=st.booleans(),
    is_tight=st.booleans(),
)
@example(lengths=[(1, 37), (130, 200), (16, 16)], width=64, is_causal=False, is_tight=True)
def test_values_and_gradients_match_the_formula(dtype, method, lengths, width, is_causal, is_tight):
    assert native.library(), "the tests need g++"
    torch.manual_seed(0)
    query_lengths, key_lengths = np.array(lengths).T
    query_rows = packed(query_lengths, is_tight)
    key_rows = query_rows if is_causal else packed(key_lengths, is_tight)
    inputs = [
        torch.randn(len(each.ids), n * HEADS * width)
        for each, n in ((query_rows, 1), (key_rows, 2))
    ]
    direction = torch.randn_like(inputs[0]).to(dtype) * (query_rows.ids > 0)[:, None]

    def outcome(method, compute_in):
        queries, both = (each.to(dtype).to(compute_in).requires_grad_() for each in inputs)
        output = method(
            queries, *both.chunk(2, 1), query_rows.layout, key_rows.layout, HEADS, is_causal
        )
        grads = torch.autograd.grad(output, [queries, both], direction.to(compute_in))
        return [each.double() for each in (output[query_rows.ids > 0], *grads)]

    tolerance = 2e-5 if dtype == torch.float32 else 1e-2
    expected = outcome(formula, torch.float64)
    torch.testing.assert_close(outcome(method, dtype), expected, atol=tolerance, rtol=tolerance)


def test_a_row_that_is_not_finite_spoils_no_other():
    rows = packed([30, 3], is_tight=True)
    x = torch.randn(len(rows.ids), HEADS * 16)
    clean = attention(x, x, x, rows.layout, rows.layout, HEADS)
    x[:30] = torch.nan
    spoilt = attention(x, x, x, rows.layout, rows.layout, HEADS)
    assert spoilt[:30].isnan().all()
    assert torch.equal(spoilt[30:], clean[30:])
