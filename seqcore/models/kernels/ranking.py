"""Log-softmax and top-k over scores (rows, vocabulary), for each step of a search."""

from ctypes import Structure, c_int64, c_void_p

import torch
from torch import Tensor

from seqcore.models.kernels import native

_MAX_K_FOR_INSERTION_SORT = 64


class _RankingArguments(Structure):
    _fields_ = [
        *native.fields(c_void_p, "scores best"),
        *native.fields(c_int64, "rows vocabulary k"),
    ]


def _has_fast_path(scores: Tensor) -> bool:
    is_plain = scores.dtype == torch.float32 and scores.is_contiguous()
    return is_plain and not scores.requires_grad and native.supports(scores)


def log_softmax(logits: Tensor) -> Tensor:
    """Return log-probabilities in fp32. The logits may be overwritten."""
    if not _has_fast_path(logits):
        return logits.log_softmax(1, dtype=torch.float32)
    arguments = _RankingArguments(None, None, *logits.shape)
    native.run("normalise_rows", arguments, logits.dtype, scores=logits)
    return logits


def top_tokens(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Return each row's k highest scores and their tokens, unordered. NaN has no fixed rank."""
    k = min(k, scores.shape[1])
    if not (_has_fast_path(scores) and 0 < k <= _MAX_K_FOR_INSERTION_SORT):
        return scores.topk(k, dim=1, sorted=False)
    best = torch.empty(len(scores), k, dtype=torch.int64)
    arguments = _RankingArguments(None, None, *scores.shape, k)
    native.run("rank_rows", arguments, scores.dtype, scores=scores, best=best)
    return scores.gather(1, best), best
