"""Flash attention's operators for a CPU, so that torch's own `varlen_attn` runs without a GPU.

They keep to the real kernels' contract, and write NaN wherever those would write nothing.
"""

from contextlib import contextmanager
from itertools import pairwise

import torch


def _attend(q, k, v, q_edges, k_edges, max_q, max_k, is_causal, left):
    assert q_edges.dtype == k_edges.dtype == torch.int32
    assert q.dtype == k.dtype == v.dtype
    assert q.stride(2) == k.stride(2) == v.stride(2) == 1
    output = torch.full(q.shape, torch.nan)
    rows = (pairwise(each.tolist()) for each in (q_edges, k_edges))
    for (q0, q1), (k0, k1) in zip(*rows, strict=True):
        assert 0 <= q1 - q0 <= max_q
        assert 0 <= k1 - k0 <= max_k
        scores = torch.einsum("qhd,khd->hqk", q[q0:q1].float(), k[k0:k1].float())
        if is_causal:  # The last query is at the last key.
            distances = torch.arange(k1 - (q1 - q0), k1)[:, None] - torch.arange(k0, k1)
            is_hidden = (distances < 0) | (distances > (left if left >= 0 else k1))
            scores = scores.masked_fill(is_hidden, -torch.inf)
        weights = (scores / q.shape[2] ** 0.5).softmax(2)
        yield slice(q0, q1), slice(k0, k1), weights, output


def _forward(q, k, v, q_edges, k_edges, max_q, max_k, dropout, is_causal, debug, **options):
    is_causal |= options["window_size_right"] == 0
    how = q_edges, k_edges, max_q, max_k, is_causal, options["window_size_left"]
    with torch.autocast("cpu", enabled=False):
        for queries, keys, weights, output in _attend(q, k, v, *how):
            output[queries] = torch.einsum("hqk,khd->qhd", weights, v[keys].float())
    unused = (torch.zeros(2) for _ in range(3))
    return output.to(q.dtype), torch.zeros(q.shape[1], len(q)), *unused


def _backward(grad, q, k, v, out, lse, q_edges, k_edges, max_q, max_k, p, is_causal, *_, **options):
    is_causal |= options["window_size_right"] == 0
    how = q_edges, k_edges, max_q, max_k, is_causal, options["window_size_left"]
    dq, dk, dv = (torch.full_like(each, torch.nan) for each in (q, k, v))
    with torch.autocast("cpu", enabled=False):
        for queries, keys, weights, _ in _attend(q, k, v, *how):
            incoming = grad[queries].float()
            dv[keys] = torch.einsum("hqk,qhd->khd", weights, incoming)
            spread = torch.einsum("qhd,khd->hqk", incoming, v[keys].float())
            scores = weights * (spread - (spread * weights).sum(2, True)) / q.shape[2] ** 0.5
            dq[queries] = torch.einsum("hqk,khd->qhd", scores, k[keys].float())
            dk[keys] = torch.einsum("hqk,qhd->khd", scores, q[queries].float())
    return dq, dk, dv


@contextmanager
def flash_on_cpu(forward=_forward):
    library = torch.library.Library("aten", "IMPL")
    library.impl("_flash_attention_forward", forward, "CPU")
    library.impl("_flash_attention_backward", _backward, "CPU")
    try:
        yield
    finally:
        library._destroy()
