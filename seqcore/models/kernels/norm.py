"""The fused end of a sublayer: dropout, the residual sum and layer norm."""

import math
from ctypes import Structure, c_double, c_int64, c_void_p
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from seqcore.models.kernels import EPSILON, native


def dropout(x: Tensor, rate: float) -> Tensor:
    if not rate or not x.is_cpu or torch.compiler.is_compiling():
        return F.dropout(x, rate)
    # torch's CPU dropout draws a whole random number per element; 16 bits each are enough.
    bits = torch.empty(math.ceil(x.numel() / 4), dtype=torch.int64).random_(-(2**63), None)
    dropped = min(round(rate * 2**16), 2**16 - 1)
    keep = bits.view(torch.int16)[: x.numel()].view(x.shape) >= dropped - 2**15
    return x * keep.to(x.dtype).mul_(2**16 / (2**16 - dropped))


def plain_add_norm(
    residual: Tensor | None,
    update: Tensor,
    gain: Tensor,
    bias: Tensor,
    rate: float,
    is_post_norm: bool,
    epsilon: float = EPSILON,
) -> tuple[Tensor, Tensor]:
    total = dropout(update, rate).to(gain.dtype)
    total = total if residual is None else residual + total
    normed = F.layer_norm(total, gain.shape, gain, bias, epsilon)
    return normed if is_post_norm else total, normed.to(native.compute_dtype(normed))


class _AddNormArguments(Structure):
    _fields_ = [
        *native.fields(c_int64, "tokens dim seed dropped is_post_norm"),
        ("epsilon", c_double),
        *native.fields(c_void_p, "gain bias residual update sum next_residual normed"),
        *native.fields(c_void_p, "next_residual_grad normed_grad sum_grad parameter_grads"),
        ("update_grad", c_void_p),
    ]


class _NativeAddNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        residual: Tensor | None,
        update: Tensor,
        gain: Tensor,
        bias: Tensor,
        rate: float,
        is_post_norm: bool,
        epsilon: float,
    ) -> tuple[Tensor, Tensor]:
        seed = int(torch.randint(2**62, ())) if rate else 0
        dropped = int(rate * 2**32)
        ctx.arguments = _AddNormArguments(*update.shape, seed, dropped, is_post_norm, epsilon)
        total, normed = gain.new_empty(update.shape), torch.empty_like(update)
        next_residual = torch.empty_like(total) if is_post_norm else total
        inputs = {"gain": gain, "bias": bias, "residual": residual, "update": update}
        outputs = {"sum": total, "next_residual": next_residual, "normed": normed}
        native.run("add_norm", ctx.arguments, update.dtype, **inputs, **outputs)
        ctx.save_for_backward(total, gain)
        ctx.set_materialize_grads(False)
        ctx.dtype = update.dtype
        return next_residual, normed

    @staticmethod
    def backward(ctx: Any, *output_grads: Tensor | None) -> tuple[Tensor | None, ...]:
        (total, gain), (next_grad, normed_grad) = ctx.saved_tensors, output_grads
        if normed_grad is None:
            normed_grad = torch.zeros_like(total, dtype=ctx.dtype)
        sum_grad, update_grad = torch.empty_like(total), torch.empty_like(total, dtype=ctx.dtype)
        parameter_grads = gain.new_zeros(torch.get_num_threads(), 2, len(gain))
        native.run(
            "add_norm",
            ctx.arguments,
            ctx.dtype,
            # Sharding and activation checkpointing move these two after the forward pass.
            gain=gain,
            sum=total,
            next_residual_grad=next_grad if next_grad is None else next_grad.contiguous(),
            normed_grad=normed_grad.contiguous(),
            sum_grad=sum_grad,
            parameter_grads=parameter_grads,
            update_grad=update_grad,
        )
        residual_grad = sum_grad if ctx.needs_input_grad[0] else None
        return residual_grad, update_grad, *parameter_grads.sum(0).unbind(), None, None, None


def add_norm(
    residual: Tensor | None,
    update: Tensor,
    gain: Tensor,
    bias: Tensor,
    rate: float,
    is_post_norm: bool,
    epsilon: float = EPSILON,
) -> tuple[Tensor, Tensor]:
    """Return the next residual stream, and the normed sum in the dtype of matrix products.

    The next stream is the normed sum (post-norm) or the raw sum (pre-norm), in the parameters'
    dtype. residual, update and both results are (tokens, dim).
    """
    if gain.dtype == torch.float32 and native.supports(update, len(gain)):
        residual = None if residual is None else residual.contiguous()
        update = update.to(native.compute_dtype(update)).contiguous()
        return _NativeAddNorm.apply(residual, update, gain, bias, rate, is_post_norm, epsilon)
    return plain_add_norm(residual, update, gain, bias, rate, is_post_norm, epsilon)
