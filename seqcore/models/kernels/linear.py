"""Matrix products, by the library that is fastest on this processor."""

from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from seqcore.models.kernels import native

# Below this many multiplications, oneDNN's set-up for a call costs more than it saves.
_SMALLEST_FOR_ONEDNN = 2**22


@cache
def _mkl_is_slow() -> bool:
    """torch gives fp32 products to MKL, which leaves AVX-512 unused on AMD's processors."""
    features = torch.cpu.get_capabilities()
    is_amd = "AMD" in features.get("cpu_name", "")
    return is_amd and bool(features.get("avx512_f")) and torch.backends.mkldnn.is_available()


def _suits_onednn(x: Tensor, weight: Tensor) -> bool:
    return (
        not torch.compiler.is_compiling()
        and x.is_cpu
        and native.compute_dtype(x) == torch.float32
        and len(x) * weight.numel() >= _SMALLEST_FOR_ONEDNN
        and _mkl_is_slow()
    )


def _onednn(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if x.T.is_contiguous() and weight.T.is_contiguous() and len(weight) < len(x):
        return _onednn(weight, x).T  # oneDNN needs its first factor turned, so turn the smaller.
    result: Tensor = torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return result


class OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _onednn(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, *output_grads: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (grad,) = ctx.saved_tensors, output_grads
        bias_grad = grad.sum(0) if ctx.needs_input_grad[2] else None
        return _onednn(grad, weight.T), _onednn(grad.T, x.T), bias_grad


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return x (tokens, inputs) times the transpose of weight (outputs, inputs), plus bias."""
    if _suits_onednn(x, weight):
        result: Tensor = OneDnnLinear.apply(x, weight, bias)
        return result
    return F.linear(x, weight, bias)
