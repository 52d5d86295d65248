"""Cross-entropy and its gradient from logits, without the copies that autograd would keep."""

from collections.abc import Callable
from ctypes import Structure, c_double, c_int64, c_void_p
from functools import cache

import torch
from torch import Tensor

from seqcore.models.kernels import native
from seqcore.tokenizers.special_tokens import PAD


def plain_softmax_loss(
    logits: Tensor, targets: Tensor, smoothing: float, consistency: float, pad: int = PAD
) -> tuple[Tensor, Tensor]:
    copies, _, vocabulary = logits.shape
    log_probs = logits.log_softmax(2, dtype=torch.promote_types(logits.dtype, torch.float32))
    probs = log_probs.exp()
    nll = -log_probs.gather(2, targets.clamp(min=0)[None, :, None].expand(copies, -1, 1)).mean(
        (0, 2)
    )
    loss = (1 - smoothing) * nll - smoothing * log_probs.mean((0, 2))
    is_target = torch.arange(vocabulary, device=targets.device) == targets[:, None]
    errors = torch.where(is_target, probs - (1 - smoothing), probs) - smoothing / vocabulary
    gradient = errors / copies
    if copies == 2:
        gaps = log_probs - log_probs.flip(0)
        divergences = (probs * gaps).sum(2, keepdim=True)
        loss = loss + consistency / 2 * divergences.sum((0, 2))
        gradient = gradient + consistency / 2 * (probs * (1 + gaps - divergences) - probs.flip(0))
    is_real = targets != pad
    sums = (torch.stack([loss, nll]) * is_real).sum(1)
    return sums, (gradient * is_real[:, None]).to(logits.dtype)


@cache
def _compiled() -> Callable[..., tuple[Tensor, Tensor]]:
    return torch.compile(plain_softmax_loss, dynamic=True)


class _SoftmaxLossArguments(Structure):
    _fields_ = [
        *native.fields(c_void_p, "logits targets losses"),
        *native.fields(c_int64, "copies tokens vocabulary ignored"),
        *native.fields(c_double, "smoothing consistency"),
    ]


def softmax_loss(
    logits: Tensor,
    targets: Tensor,
    smoothing: float,
    consistency: float,
    compiles: bool = False,
    pad: int = PAD,
) -> tuple[Tensor, Tensor]:
    """Return the sums (loss, negative log-likelihood), and the loss's gradient for the logits.

    logits: (copies, tokens, vocabulary), which may be overwritten. targets: (tokens,), with `pad`
    ignored. With two copies, a token's loss is their mean, plus `consistency` times the mean of
    their two KL divergences.
    """
    if not native.supports(logits):
        formula = _compiled() if compiles else plain_softmax_loss
        return formula(logits, targets, smoothing, consistency, pad)
    logits, targets = logits.contiguous(), targets.to(torch.int64).contiguous()
    losses = torch.empty(len(targets), 2, dtype=torch.float32)
    arguments = _SoftmaxLossArguments(None, None, None, *logits.shape, pad, smoothing, consistency)
    tensors = {"logits": logits, "targets": targets, "losses": losses}
    native.run("softmax_loss", arguments, logits.dtype, **tensors)
    return losses.sum(0), logits
