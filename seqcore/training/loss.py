"""Cross-entropy through an output layer, summed so that splitting a batch changes nothing."""

import math
from typing import Any

import torch
from torch import Tensor

# Logits are the largest tensor of a step, so only this many exist at once. On a CPU they then
# stay in cache; a GPU needs larger pieces to be kept busy.
_LOGITS_AT_ONCE = {"cpu": 2**21, "cuda": 2**27}


class _OutputLoss(torch.autograd.Function):
    """Works out the gradients while each piece of the logits is at hand."""

    @staticmethod
    def forward(
        ctx: Any, hidden: Tensor, weight: Tensor, targets: Tensor, smoothing: float, learns: bool
    ) -> tuple[Tensor, Tensor]:
        device = hidden.device.type
        is_mixed = torch.is_autocast_enabled(device)
        dtype = torch.get_autocast_dtype(device) if is_mixed else hidden.dtype
        low_hidden, low_weight = hidden.to(dtype), weight.to(dtype)
        hidden_grad, weight_grad = torch.empty_like(hidden), torch.zeros_like(weight)
        nll, spread = weight.new_zeros(()), weight.new_zeros(())
        size = max(_LOGITS_AT_ONCE[device] // len(weight), 64)
        for start in range(0, len(hidden), size):
            piece, wanted = low_hidden[start : start + size], targets[start : start + size, None]
            log_probs = (piece @ low_weight.T).log_softmax(1, dtype=weight.dtype)
            nll -= log_probs.gather(1, wanted).sum()
            spread -= log_probs.sum() / len(weight)
            if learns:
                error = log_probs.exp_().sub_(smoothing / len(weight))
                error.scatter_add_(1, wanted, error.new_full(wanted.shape, smoothing - 1))
                error = error.to(dtype)
                hidden_grad[start : start + size] = error @ low_weight
                weight_grad += error.T @ piece
        ctx.save_for_backward(hidden_grad, weight_grad)
        ctx.mark_non_differentiable(nll)
        return (1 - smoothing) * nll + smoothing * spread, nll

    @staticmethod
    def backward(ctx: Any, *output_grads: Tensor) -> tuple[Tensor | None, ...]:
        hidden_grad, weight_grad = ctx.saved_tensors
        return hidden_grad * output_grads[0], weight_grad * output_grads[0], None, None, None


def output_loss(
    hidden: Tensor, weight: Tensor, targets: Tensor, smoothing: float = 0.0
) -> tuple[Tensor, Tensor]:
    """Return the label-smoothed loss and the plain negative log-likelihood, as sums in nats.

    hidden: (tokens, dim). weight: (vocabulary, dim). targets: (tokens,), with no padding.
    """
    return _OutputLoss.apply(hidden, weight, targets, smoothing, torch.is_grad_enabled())


def perplexity(mean_nll: float) -> float:
    # Capped where the result would leave a float's range.
    return math.exp(min(mean_nll, 700))
