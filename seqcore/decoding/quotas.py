"""Keeps any search from writing certain tokens more often than its source has them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Generic

import torch
from torch import Tensor

from seqcore.decoding.interface import S, SizedDecoder
from seqcore.models.devices import to_device


@dataclass(frozen=True)
class QuotaState(Generic[S]):
    inner: S
    tokens: Tensor  # The target's ids that have a quota.
    left: Tensor  # (rows, tokens): how often each may still be written.

    def select(self, rows: Tensor) -> "QuotaState[S]":
        return QuotaState(self.inner.select(rows), self.tokens, self.left[rows])


@dataclass(frozen=True)
class QuotaDecoder(Generic[S]):
    decoder: SizedDecoder[S]
    copied: Mapping[int, int]  # The source's id for each of the target's ids that has a quota.

    def search_bytes(self, source_tokens: int, output_tokens: int) -> int:
        return self.decoder.search_bytes(source_tokens, output_tokens)

    def start(self, source: Tensor) -> QuotaState[S]:
        written, read = (
            to_device(list(x), source.device) for x in (self.copied, self.copied.values())
        )
        return QuotaState(self.decoder.start(source), written, (source[..., None] == read).sum(1))

    def advance(self, state: QuotaState[S], tokens: Tensor) -> tuple[Tensor, QuotaState[S]]:
        log_probs, inner = self.decoder.advance(state.inner, tokens)
        left = state.left - (tokens[:, None] == state.tokens).long()
        log_probs[:, state.tokens] = log_probs[:, state.tokens].masked_fill(left <= 0, -torch.inf)
        return log_probs, QuotaState(inner, state.tokens, left)
