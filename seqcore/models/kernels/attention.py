"""Attention over packed tokens, where a layout says which tokens form each row."""

from ctypes import Structure, c_int64, c_void_p
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from seqcore.models.kernels import native
from seqcore.models.kernels.varlen import may_vary, varlen_attention

# torch prefers cuDNN on recent GPUs, and cuDNN makes a new plan for every shape that it meets.
_GPU_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


@dataclass(frozen=True)
class RowLayout:
    """Which tokens of a (tokens, dim) tensor form each row."""

    indices: Tensor  # (rows, longest). Past a row's length, they may point at any token.
    lengths: Tensor  # (rows,)
    is_grid: bool = False  # The indices count up from 0, so a reshape gives the rows.
    offsets: Tensor | None = None  # The rows' int32 edges, if they use variable-length attention.

    def __post_init__(self) -> None:
        if self.offsets is not None:
            may_vary(self.offsets)
            may_vary(self.indices)

    def select(self, rows: Tensor) -> "RowLayout":
        return RowLayout(self.indices[rows], self.lengths[rows])

    def is_real(self) -> Tensor:
        columns = torch.arange(self.indices.shape[1], device=self.indices.device)
        return columns < self.lengths[:, None]

    def to_rows(self, tokens: Tensor) -> Tensor:
        """Map (tokens, dim) to (rows, longest, dim)."""
        gathered = tokens if self.is_grid else tokens.index_select(0, self.indices.flatten())
        return gathered.view(*self.indices.shape, tokens.shape[1])

    def to_heads(self, tokens: Tensor, heads: int) -> Tensor:
        """Map (tokens, dim) to (rows, heads, longest, dim / heads)."""
        return self.to_rows(tokens).unflatten(2, (heads, -1)).transpose(1, 2)

    def to_tokens(self, rows: Tensor, count: int) -> Tensor:
        """Map (rows, longest, dim) to (count, dim)."""
        if self.is_grid:
            return rows.flatten(0, 1)
        real = (rows * self.is_real()[..., None]).flatten(0, 1)
        return real.new_zeros(count, real.shape[1]).index_add(0, self.indices.flatten(), real)


def masked_attention(
    q: Tensor, k: Tensor, v: Tensor, is_visible: Tensor | None, is_causal: bool = False
) -> Tensor:
    """Run torch's fused attention on (rows, heads, tokens, dim / heads)."""
    if q.is_cpu:
        return F.scaled_dot_product_attention(q, k, v, is_visible, is_causal=is_causal)
    with sdpa_kernel(_GPU_KERNELS):
        return F.scaled_dot_product_attention(q, k, v, is_visible, is_causal=is_causal)


def plain_attention(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    query_layout: RowLayout,
    key_layout: RowLayout,
    heads: int,
    is_causal: bool,
) -> Tensor:
    q = query_layout.to_heads(queries, heads)
    k, v = key_layout.to_heads(keys, heads), key_layout.to_heads(values, heads)
    # Padding comes after a row's tokens, where a causal mask already hides it.
    visible = None if is_causal else key_layout.is_real()[:, None, None]
    if q.is_cpu and q.dtype.itemsize == 2:
        # On a CPU, the 16-bit backward pass is several times slower than fp32.
        with torch.autocast("cpu", enabled=False):
            output = masked_attention(q.float(), k.float(), v.float(), visible, is_causal)
    else:
        output = masked_attention(q, k, v, visible, is_causal)
    return query_layout.to_tokens(output.to(queries.dtype).transpose(1, 2).flatten(2), len(queries))


class _RowArguments(Structure):
    _fields_ = [*native.fields(c_void_p, "indices lengths"), ("longest", c_int64)]


class _AttentionArguments(Structure):
    _fields_ = [
        *native.fields(c_void_p, "queries keys values"),
        *native.fields(c_int64, "query_stride key_stride value_stride"),
        *native.fields(_RowArguments, "query_layout key_layout"),
        *native.fields(c_int64, "rows heads width is_causal"),
        *native.fields(c_void_p, "output query_grad key_grad value_grad"),
    ]


class _NativeAttention(torch.autograd.Function):
    """Saves no attention weights, since recomputing them is faster than reading them back."""

    @staticmethod
    def forward(
        ctx: Any, layouts: tuple[RowLayout, RowLayout], heads: int, is_causal: bool, *inputs: Tensor
    ) -> Tensor:
        """`inputs` are the queries, keys and values. `layouts` are those of queries and keys."""
        queries = inputs[0]
        ctx.save_for_backward(*inputs)
        # The arguments point into these tensors, so `ctx` keeps them alive.
        ctx.rows = [(x.indices.long().contiguous(), x.lengths.long().contiguous()) for x in layouts]
        ctx.arguments = _AttentionArguments(
            *(each.data_ptr() for each in inputs),
            *(each.stride(0) for each in inputs),
            *(_RowArguments(ix.data_ptr(), n.data_ptr(), ix.shape[1]) for ix, n in ctx.rows),
            *(len(layouts[0].indices), heads, queries.shape[1] // heads, is_causal),
        )
        output = queries.new_zeros(queries.shape)
        native.run("attend", ctx.arguments, queries.dtype, output=output)
        return output

    @staticmethod
    def backward(ctx: Any, *output_grads: Tensor) -> tuple[Tensor | None, ...]:
        inputs = ctx.saved_tensors  # Activation checkpointing makes them anew, at other addresses.
        grads = [each.new_zeros(each.shape) for each in inputs]
        names = "queries", "keys", "values", "query_grad", "key_grad", "value_grad"
        named = dict(zip(names, [*inputs, *grads], strict=True))
        output_grad = output_grads[0].contiguous()
        native.run("attend", ctx.arguments, grads[0].dtype, output=output_grad, **named)
        return None, None, None, *grads


def attention(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    query_layout: RowLayout,
    key_layout: RowLayout,
    heads: int,
    is_causal: bool = False,
) -> Tensor:
    """Attend from each row of `query_layout` to the same row of `key_layout`.

    queries, keys, values and the result are (tokens, dim) of one dtype. The inputs may be slices of
    wider tensors. Gradients are right only if no two rows share a token.
    """
    if query_layout.offsets is not None and key_layout.offsets is not None:
        offsets = query_layout.offsets, key_layout.offsets
        longest = query_layout.indices.shape[1], key_layout.indices.shape[1]
        return varlen_attention(queries, keys, values, offsets, longest, heads, is_causal)
    are_alike = all(x.dtype == queries.dtype and x.stride(1) == 1 for x in (queries, keys, values))
    if are_alike and native.supports(queries, queries.shape[1] // heads):
        layouts = query_layout, key_layout
        return _NativeAttention.apply(layouts, heads, is_causal, queries, keys, values)
    return plain_attention(queries, keys, values, query_layout, key_layout, heads, is_causal)
