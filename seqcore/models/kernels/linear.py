"""Matrix products by torch's default library, or by oneDNN where that is faster."""

from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from seqcore.models.kernels import native

# Below this many multiplications, oneDNN's set-up for a call costs more than it saves.
_MIN_PRODUCTS_FOR_ONEDNN = 2**22
# torch has no public fp32 product by oneDNN on strided tensors. Its private operator may change in
# any release, so it is used only on these, and later ones fall back to `F.linear`.
ONEDNN_TORCH_VERSIONS = ("2.11.", "2.12.", "2.13.")


@cache
def _prefers_onednn() -> bool:
    """Return whether this is an AMD processor with AVX-512, which torch's MKL leaves unused."""
    features = torch.cpu.get_capabilities()
    return (
        "AMD" in features.get("cpu_name", "")
        and bool(features.get("avx512_f"))
        and torch.backends.mkldnn.is_available()
        and torch.__version__.startswith(ONEDNN_TORCH_VERSIONS)
    )


def _suits_onednn(x: Tensor, weight: Tensor) -> bool:
    return (
        not torch.compiler.is_compiling()
        and x.is_cpu
        and native.compute_dtype(x) == torch.float32
        and len(x) * weight.numel() >= _MIN_PRODUCTS_FOR_ONEDNN
        and _prefers_onednn()
    )


def _onednn(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if x.T.is_contiguous() and weight.T.is_contiguous() and len(weight) < len(x):
        # oneDNN copies a transposed first factor, so make the smaller matrix the first.
        return _onednn(weight, x).T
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
        weight_grad = _onednn(grad.T, x.T) if ctx.needs_input_grad[1] else None
        return _onednn(grad, weight.T), weight_grad, bias_grad


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return x (tokens, inputs) times the transpose of weight (outputs, inputs), plus bias."""
    if _suits_onednn(x, weight):
        return OneDnnLinear.apply(x, weight, bias)
    return F.linear(x, weight, bias)
