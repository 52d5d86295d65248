"""The interface that a model implements to be searched, and the rules that all searches obey.

A search keeps its prefixes on the host. So it reads from the device once a step, for the scores.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from seqcore.models.devices import to_device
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


class SizedDecoder(Decoder[S], Protocol):
    def search_bytes(self, source_tokens: int, output_tokens: int) -> int:
        """Estimate the memory that one hypothesis takes."""


@contextmanager
def without_gradients() -> Iterator[None]:
    """Use inference mode, except under autocast, which would then cast each weight every step."""
    is_cast = torch.is_autocast_enabled("cuda") or torch.is_autocast_enabled("cpu")
    with torch.no_grad() if is_cast else torch.inference_mode():
        yield


class ForbiddenTokens:
    """The tokens that an output may not have. Masking them needs no read from the device."""

    def __init__(self, banned: Sequence[int], may_be_empty: bool, device: torch.device) -> None:
        self._never, self._may_be_empty = to_device([PAD, BOS, *banned], device), may_be_empty

    def mask(self, log_probs: Tensor, length: int, limits: np.ndarray) -> None:
        """Set to -inf, in place, the tokens that may not follow an output of `length` tokens.

        log_probs: (rows, vocabulary). limits: (rows,). A row that is at its limit may only end.
        """
        log_probs.index_fill_(1, self._never, -torch.inf)
        if length == 0 and not self._may_be_empty:
            log_probs[:, EOS].fill_(-torch.inf)
        if len(at_limit := np.flatnonzero(limits <= length)):
            log_probs[:, EOS + 1 :].index_fill_(
                0, to_device(at_limit, log_probs.device), -torch.inf
            )
