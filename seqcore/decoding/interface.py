"""What a model must offer to be searched, and the rules that every search obeys."""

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
        """source: (batch, time), padded at the end."""

    def advance(self, state: S, tokens: Tensor) -> tuple[Tensor, S]:
        """Feed one token to each row. Return next-token log-probabilities (rows, vocabulary)."""


def constrain(
    log_probs: Tensor, written: int, limits: Tensor, banned: Sequence[int], may_be_empty: bool
) -> None:
    """Rule out, in place, what may not follow `written` tokens. limits: (rows,).

    A row that is at its limit must end.
    """
    log_probs[:, [PAD, BOS, *banned]] = -torch.inf
    if written == 0 and not may_be_empty:
        log_probs[:, EOS] = -torch.inf
    full = (limits <= written).nonzero()[:, 0]
    ending = log_probs[full, EOS]
    log_probs[full] = -torch.inf
    log_probs[full, EOS] = ending
