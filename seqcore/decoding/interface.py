"""The interface that a model implements to be searched, and the rules that all searches obey."""

from collections.abc import Sequence
from typing import Protocol, Self, TypeVar

import torch
from torch import Tensor

from seqcore.tokenizers.special_tokens import BOS, EOS, PAD


class State(Protocol):
    def select(self, rows: Tensor) -> Self:
        """Return the state of these rows, in this order. A row may repeat or be left out."""


S = TypeVar("S", bound=State)


class Decoder(Protocol[S]):
    def start(self, source: Tensor) -> S:
        """Return the state before any output, for source ids (rows, time), padded at the end."""

    def advance(self, state: S, tokens: Tensor) -> tuple[Tensor, S]:
        """Feed one token to each row. Return next-token log-probabilities (rows, vocabulary)."""


def mask_forbidden(
    log_probs: Tensor, length: int, limits: Tensor, banned: Sequence[int], may_be_empty: bool
) -> None:
    """Set to -inf, in place, the tokens that may not follow an output of `length` tokens.

    log_probs: (rows, vocabulary). limits: (rows,). A row that is at its limit may only end.
    """
    log_probs[:, [PAD, BOS, *banned]] = -torch.inf
    if length == 0 and not may_be_empty:
        log_probs[:, EOS] = -torch.inf
    at_limit = (limits <= length).nonzero()[:, 0]
    eos_log_probs = log_probs[at_limit, EOS]
    log_probs[at_limit] = -torch.inf
    log_probs[at_limit, EOS] = eos_log_probs
