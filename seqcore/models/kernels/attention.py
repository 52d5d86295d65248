"""Attention over rows of tokens that lie anywhere in a (tokens, dim) tensor."""

from ctypes import Structure, c_int64, c_void_p
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from seqcore.models.kernels import native


@dataclass(frozen=True)
class Layout:
    """Which tokens make each row."""

    places: Tensor  # (rows, longest). Past a row's length, any token will do.
    lengths: Tensor  # (rows,)
    is_grid: bool = False  # The places count up from 0, so a reshape finds the rows.

    def select(self, rows: Tensor) -> "Layout":
        return Layout(self.places[rows], self.lengths[rows])

    def is_real(self) -> Tensor:
        columns = torch.arange(self.places.shape[1], device=self.places.device)
        return columns < self.lengths[:, None]

    def to_rows(self, tokens: Tensor) -> Tensor:
        """(tokens, dim) to (rows, longest, dim)."""
        found = tokens if self.is_grid else tokens.index_select(0, self.places.flatten())
        return found.view(*self.places.shape, tokens.shape[1])

    def to_tokens(self, rows: Tensor, count: int) -> Tensor:
        if self.is_grid:
            return rows.flatten(0, 1)
        real = (rows * self.is_real()[..., None]).flatten(0, 1)
        return real.new_zeros(count, real.shape[1]).index_add(0, self.places.flatten(), real)


def plain_attention(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    asking: Layout,
    seen: Layout,
    heads: int,
    is_causal: bool,
) -> Tensor:
    q, k, v = (
        layout.to_rows(tokens).unflatten(2, (heads, -1)).transpose(1, 2)
        for tokens, layout in ((queries, asking), (keys, seen), (values, seen))
    )
    # Padding comes after a row's tokens, where a causal mask already hides it.
    visible = None if is_causal else seen.is_real()[:, None, None]
    if q.is_cpu and q.dtype.itemsize == 2:
        with torch.autocast("cpu", enabled=False):  # The 16-bit backward is several times slower.
            q, k, v = q.float(), k.float(), v.float()
            mixed = F.scaled_dot_product_attention(q, k, v, visible, is_causal=is_causal)
    else:
        mixed = F.scaled_dot_product_attention(q, k, v, visible, is_causal=is_causal)
    return asking.to_tokens(mixed.to(queries.dtype).transpose(1, 2).flatten(2), len(queries))


class _Rows(Structure):
    _fields_ = [*native.fields(c_void_p, "places lengths"), ("longest", c_int64)]


class _Call(Structure):
    _fields_ = [
        *native.fields(c_void_p, "queries keys values"),
        *native.fields(c_int64, "query_stride key_stride value_stride"),
        *native.fields(_Rows, "asking seen"),
        *native.fields(c_int64, "rows heads width is_causal"),
        *native.fields(c_void_p, "mixed query_grad key_grad value_grad"),
    ]


class _NativeAttention(torch.autograd.Function):
    """Saves no weights. The backward pass works them out again, which is faster than reading."""

    @staticmethod
    def forward(
        ctx: Any, asking: Layout, seen: Layout, heads: int, is_causal: bool, *inputs: Tensor
    ) -> Tensor:
        queries = inputs[0]
        asking, seen = (
            Layout(each.places.long().contiguous(), each.lengths.long().contiguous())
            for each in (asking, seen)
        )
        ctx.save_for_backward(*inputs)
        ctx.layouts = asking, seen  # The call below points into them.
        ctx.call = _Call(
            *(each.data_ptr() for each in inputs),
            *(each.stride(0) for each in inputs),
            *(
                _Rows(each.places.data_ptr(), each.lengths.data_ptr(), each.places.shape[1])
                for each in ctx.layouts
            ),
            *(len(asking.places), heads, queries.shape[1] // heads, is_causal),
        )
        mixed = queries.new_zeros(queries.shape)
        native.run("attend", ctx.call, queries.dtype, mixed=mixed)
        return mixed

    @staticmethod
    def backward(ctx: Any, *output_grads: Tensor) -> tuple[Tensor | None, ...]:
        grads = [each.new_zeros(each.shape) for each in ctx.saved_tensors]
        named = dict(zip(("query_grad", "key_grad", "value_grad"), grads, strict=True))
        native.run("attend", ctx.call, grads[0].dtype, mixed=output_grads[0].contiguous(), **named)
        return None, None, None, None, *grads


def attention(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    asking: Layout,
    seen: Layout,
    heads: int,
    is_causal: bool = False,
) -> Tensor:
    """Let each row of `asking` look at the same row of `seen`. All tensors are (tokens, dim).

    They share a type, and may be slices of wider ones. For gradients, no two rows share a token.
    """
    are_alike = all(x.dtype == queries.dtype and x.stride(1) == 1 for x in (queries, keys, values))
    if are_alike and native.serves(queries, queries.shape[1] // heads):
        mixed: Tensor = _NativeAttention.apply(
            asking, seen, heads, is_causal, queries, keys, values
        )
        return mixed
    return plain_attention(queries, keys, values, asking, seen, heads, is_causal)
