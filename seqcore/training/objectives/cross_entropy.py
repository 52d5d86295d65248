"""Cross-entropy through an output layer, summed so that splitting a batch changes nothing."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from seqcore.models.interfaces import TokenPredictor
from seqcore.models.kernels.linear import linear
from seqcore.models.kernels.native import compute_dtype
from seqcore.models.kernels.softmax import softmax_loss
from seqcore.tokenizers.special_tokens import PAD

# Logits are a step's largest tensor, so only about this many exist at once. On a CPU they then stay
# in the cache, while a GPU needs more at a time to keep busy.
_CPU_LOGITS, _GPU_LOGITS = 2**22, 2**27
# Each block passes over the whole output layer, so a large vocabulary needs larger blocks to pay
# for that: this many tokens, as long as their logits stay within the second limit.
_MIN_TOKENS, _MAX_LOGITS = 1024, 2**25
_TOKEN_MULTIPLE = 64


@dataclass(frozen=True)
class LossOptions:
    smoothing: float = 0.0
    consistency: float = 0.0
    compiles: bool = False
    pad: int = PAD  # The target of a token that has none.

    @property
    def copies(self) -> int:
        """The passes over each row. A consistency loss compares two, with different dropout."""
        return 2 if self.consistency else 1

    def loss(self, logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Return the two sums, and the gradient of the first, which may overwrite the logits."""
        return softmax_loss(
            logits, targets, self.smoothing, self.consistency, self.compiles, self.pad
        )


def _block_tokens(hidden: Tensor, vocabulary: int) -> int:
    least = min(_MIN_TOKENS * vocabulary, _MAX_LOGITS)
    logits = max(_CPU_LOGITS if hidden.is_cpu else _GPU_LOGITS, least)
    return max(logits // vocabulary // len(hidden) // _TOKEN_MULTIPLE, 1) * _TOKEN_MULTIPLE


class _OutputLoss(torch.autograd.Function):
    """Computes the gradients in the forward pass, one block of logits at a time."""

    @staticmethod
    def forward(
        ctx: Any,
        hidden: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        targets: Tensor,
        options: LossOptions,
        needs_grad: bool,
    ) -> tuple[Tensor, Tensor]:
        dtype = compute_dtype(hidden)
        cast_hidden, cast_weight = hidden.to(dtype), weight.to(dtype)
        hidden_grad, weight_grad = torch.empty_like(hidden), torch.zeros_like(weight)
        bias_grad = None if bias is None else torch.zeros_like(bias)
        sums = weight.new_zeros(2)
        size = _block_tokens(hidden, len(weight))
        for start in range(0, len(targets), size):
            tokens = slice(start, start + size)
            states = cast_hidden[:, tokens].flatten(0, 1)
            logits = linear(states, cast_weight, bias).unflatten(0, (len(hidden), -1))
            block_sums, logits_grad = options.loss(logits, targets[tokens])
            sums += block_sums
            if needs_grad:
                logits_grad = logits_grad.flatten(0, 1)
                states_grad = linear(logits_grad, cast_weight.T)
                hidden_grad[:, tokens] = states_grad.unflatten(0, (len(hidden), -1))
                weight_grad += linear(logits_grad.T, states.T)
                if bias_grad is not None:
                    bias_grad += logits_grad.sum(0)
        ctx.save_for_backward(hidden_grad, weight_grad, bias_grad)
        loss, nll = sums[0].clone(), sums[1].clone()
        ctx.mark_non_differentiable(nll)
        return loss, nll

    @staticmethod
    def backward(ctx: Any, *output_grads: Tensor) -> tuple[Tensor | None, ...]:
        grads = (None if each is None else each * output_grads[0] for each in ctx.saved_tensors)
        return *grads, None, None, None


class _LogitsLoss(torch.autograd.Function):
    """Keeps only the gradient, which may take the logits' place. Nothing else may read them."""

    @staticmethod
    def forward(
        ctx: Any, logits: Tensor, targets: Tensor, options: LossOptions
    ) -> tuple[Tensor, Tensor]:
        sums, gradient = options.loss(logits.detach(), targets)
        ctx.save_for_backward(gradient)
        loss, nll = sums[0].clone(), sums[1].clone()
        ctx.mark_non_differentiable(nll)
        return loss, nll

    @staticmethod
    def backward(ctx: Any, *output_grads: Tensor) -> tuple[Tensor | None, ...]:
        return ctx.saved_tensors[0].mul_(output_grads[0]), None, None


def output_loss(
    hidden: Tensor,
    weight: Tensor,
    targets: Tensor,
    options: LossOptions,
    bias: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Return the loss and the plain negative log-likelihood, as sums in nats.

    hidden: (copies, tokens, dim). weight: (vocabulary, dim). targets: (tokens,), <pad> or real.
    """
    return _OutputLoss.apply(hidden, weight, bias, targets, options, torch.is_grad_enabled())


def token_losses(
    network: TokenPredictor, states: Tensor, targets: Tensor, options: LossOptions
) -> dict[str, Tensor]:
    """Return the sums of "loss" and "nll", for a network's states (copies, tokens, width)."""
    if layer := network.output_layer:
        loss, nll = output_loss(states, layer[0], targets, options, layer[1])
    else:
        loss, nll = _LogitsLoss.apply(states, targets, options)
    return {"loss": loss, "nll": nll}
