"""What search does to the scores of the whole vocabulary, each (rows, vocabulary)."""

from ctypes import Structure, c_int64, c_void_p

import torch
from torch import Tensor

from seqcore.models.kernels import native

_MOST_BY_INSERTION = 64


class _Call(Structure):
    _fields_ = [
        *native.fields(c_void_p, "scores best"),
        *native.fields(c_int64, "rows vocabulary most"),
    ]


def _suits(scores: Tensor) -> bool:
    is_plain = scores.dtype == torch.float32 and scores.is_contiguous()
    return is_plain and not scores.requires_grad and native.serves(scores)


def log_softmax(logits: Tensor) -> Tensor:
    """Return log-probabilities in fp32. The logits may be overwritten."""
    if not _suits(logits):
        return logits.log_softmax(1, dtype=torch.float32)
    native.run("normalise_rows", _Call(None, None, *logits.shape), logits.dtype, scores=logits)
    return logits


def top_tokens(scores: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """Return each row's highest scores and their tokens, in any order. NaN has no fixed rank."""
    most = min(most, scores.shape[1])
    if not (_suits(scores) and 0 < most <= _MOST_BY_INSERTION):
        return scores.topk(most, dim=1, sorted=False)
    best = torch.empty(len(scores), most, dtype=torch.int64)
    native.run(
        "rank_rows", _Call(None, None, *scores.shape, most), scores.dtype, scores=scores, best=best
    )
    return scores.gather(1, best), best
